import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import { ControlledStory, isLive, isMadeByJob, TRACKING } from '../controllers.ts';
import { idOf, isGated, isOver, policyOf, queue, stamp } from '../engine.ts';
import { causeOn } from '../workload-story.ts';
import { REQUEST_LIFETIME_MS } from '../../../policies/limits.ts';

export const NODES = ['a', 'b', 'c', 'd'];

const [RECOVERY_MS, REPLACEMENT_GRACE_MS, TERMINATING_GRACE_MS] = [120_000, 60_000, 300_000];
/** For a write that is repeated, and an eviction that is tried again. */
const SLACK_MS = 25_000;
/** A group that has had no pod for this long gets a new id. */
const REMEMBERED_MS = 900_000;

const isService = ({ kind }) => kind === 'StatefulSet' || kind === 'LeaderWorkerSet';
/** Whether its pods start together, as one pod does. */
const isUnit = ({ gang, size }) => gang || size === 1;
const needs = ({ size, done }) => size - done.size;
const annotation = ({ manifest }, key) => manifest.metadata.annotations[`podgate.dev/${key}`];
const priorityOf = (work) => Number(annotation(work, 'priority') ?? work.terms.priority);

/** Holds the engine to what interrupted work is promised. It reads pods, workloads, reasons and the status. Each pod has one GPU. */
export class InterruptedStory extends ControlledStory {
  /** By workload: since when it holds quota and cannot run, the quota that is kept for it, and its group's id. */
  #brokenSince = new Map();
  #kept = new Map();
  #ids = new Map();
  #interrupted = new Set();
  /** The workloads that have had victims, whose quota is theirs from then on. */
  #claimants = new Set();
  /** When a write was last lost. */
  #lostAt = -Infinity;
  #changedAt = -Infinity;

  constructor({ quota, placement, preempts, lag, gracePeriod }, count) {
    const more = { placement, preemption: { lowerPriority: preempts }, recovery: { after: '2m' } };
    super(policyOf(queue('q', { gpu: quota }, more)));
    Object.assign(this, { quota, placement, preempts, lag, gracePeriod, count });
  }

  isHeld(work) {
    return annotation(work, 'hold') === 'true';
  }

  goesOn(work) {
    return this.isActive(work) || (!this.hasEnded(work) && causeOn(work.manifest) !== undefined);
  }

  runs(pod) {
    return isLive(pod) && this.isReady(pod.spec.nodeName);
  }

  #released({ name }) {
    return this.podsOf(name).filter((pod) => isLive(pod) && !isGated(pod));
  }

  #waiting({ name }) {
    return this.podsOf(name).filter((pod) => isLive(pod) && isGated(pod));
  }

  #charged(pods = [...this.pods.values()]) {
    const isPast = ({ metadata }) => Date.parse(metadata.deletionTimestamp) + TERMINATING_GRACE_MS <= this.now;
    return pods.filter((pod) => !isGated(pod) && !isOver(pod) && !isPast(pod)).length;
  }

  get #isCalm() {
    return this.now > this.#lostAt + SLACK_MS;
  }

  /** A release that is not sent again keeps its quota, and its reason, for as long as its last try could land. */
  get #mayStillLand() {
    const isRecent = this.now <= this.#lostAt + REQUEST_LIFETIME_MS + SLACK_MS;
    return isRecent && [...this.view.members.values()].some(({ release }) => release);
  }

  restart() {
    // The base class starts its engines so, before these fields exist.
    if (!this.count) return super.restart();
    this.count('restart');
    for (const memory of [this.#brokenSince, this.#kept]) memory.clear();
    // The id of a lone pod that is gone is stored nowhere.
    for (const work of this.#ids.keys()) if (!work.gang) this.#ids.delete(work);
    return super.restart();
  }

  failover() {
    this.count('failover');
    return super.failover();
  }

  countLoss(work, pod) {
    const wasStopped = causeOn(pod) && !isOver(pod);
    // Someone else may delete a pod that is stamped, while its workload is still to be suspended.
    const isExcused = isService(work) || (!isMadeByJob(work) && !this.#isCalm);
    ok(!wasStopped || isExcused, `${work.name} counted an interrupted pod`);
    super.countLoss(work, pod);
    if (isOver(pod) && pod.status.reason) return;
    if (!causeOn(pod) && !isGated(pod) && (work.gang || isService(work))) this.#keep(work, pod);
  }

  show(uid, pod) {
    this.#changedAt = this.now;
    return super.show(uid, pod);
  }

  end(name, phase, which) {
    const kept = this.#kept.get(this.work.get(name));
    if (kept && phase === 'Succeeded') kept.pods--;
    return super.end(name, phase, which);
  }

  evict(name, most) {
    this.#kept.delete(this.work.get(name));
    return super.evict(name, most);
  }

  resize(name, size) {
    for (const memory of [this.#kept, this.#ids]) memory.delete(this.work.get(name));
    return super.resize(name, size);
  }

  /** What a workload had when it lost a member by itself is kept for it, at least from then on. */
  #keep(work, pod) {
    const pods = new Set([pod, ...this.#released(work)]).size;
    if (pods === needs(work) && work.isWhole) this.#kept.set(work, { pods, until: this.now + REPLACEMENT_GRACE_MS });
  }

  write(decision) {
    const pod = decision.kind === 'release' && this.pods.get(idOf(decision.pod));
    const isFirst = pod && this.#released(this.workOf(pod)).length === 0;
    const failure = super.write(decision);
    if (failure?.kind === 'unknown') this.#lostAt = this.now;
    if (failure) this.count('lostWrite');
    else if (pod) this.#judgeRelease(this.workOf(pod), pod, isFirst);
    else if (decision.kind !== 'evict') this.count(decision.kind);
    if (decision.kind === 'evict') this.#noteEviction(decision, failure);
    if (decision.kind === 'fail' && !failure) this.#judgeFailure(this.work.get(decision.workload.ref.name));
    return failure;
  }

  #noteEviction({ victims, evictedFor }, failure) {
    for (const victim of victims) this.#noteVictim(victim, failure);
    for (const pod of this.pods.values()) if (pod.metadata.uid === evictedFor) this.#claimants.add(this.workOf(pod));
  }

  #noteVictim({ pods, rule }, failure) {
    if (!failure) this.count(rule);
    for (const work of pods.flatMap((pod) => this.workOf(this.pods.get(idOf(pod)) ?? {}) ?? [])) {
      ok(!isService(work) || rule !== 'recovery', `the service ${work.name} was interrupted to recover`);
      this.#kept.delete(work);
      if (rule === 'pinLost') work.hasLostPin = true;
      else if (!failure && isUnit(work)) this.#interrupted.add(work);
      if (!failure && rule === 'lowerPriority' && isUnit(work)) work.mayHaveShare = false;
    }
  }

  #judgeFailure(work) {
    ok(
      work.terms.maxRuntime && !work.terms.atLimit && (isUnit(work) || work.kind !== 'Job'),
      `${work.name} was failed for no limit`,
    );
    strictEqual(this.workloadWrites.filter((write) => write === `fail ${work.name}`).length, 1, 'it fails once');
  }

  #judgeRelease(work, pod, isFirst) {
    ok(this.#charged() <= this.quota, 'over quota');
    ok(!this.isHeld(work) || !this.#isCalm, `${work.name} was released on hold`);
    const id = stamp(pod, 'group-id');
    if (this.#interrupted.has(work) && this.#ids.has(work)) {
      strictEqual(id, this.#ids.get(work), `the id of ${work.name}`);
      this.count('cameBack');
    }
    if (isFirst && this.#isCalm && !this.#claimants.delete(work) && !work.mayHaveShare) {
      ok(this.#aheadOf(work).length === 0, `${work.name} passed interrupted work`);
      this.#judgeKept(work);
    }
    if (this.#released(work).length >= needs(work)) this.#kept.delete(work);
    if (work.gang || !isService(work)) this.#ids.set(work, id);
    this.#interrupted.delete(work);
    work.mayHaveShare = true;
  }

  /** The interrupted workloads that are back in line, ahead of this one, and need no more than it does. */
  #aheadOf(work) {
    const all = [...this.work.values()];
    return all.slice(0, all.indexOf(work)).filter((older) => {
      const isBack = this.#interrupted.has(older) && this.#waiting(older).length >= needs(older);
      // One whose pin was lost stays off that node.
      const isFree = this.isActive(older) && !this.isHeld(older) && !isService(older) && !older.hasLostPin;
      const mayBackfill = work.terms.maxRuntime && !older.terms.maxRuntime;
      return (
        isBack &&
        isFree &&
        !mayBackfill &&
        priorityOf(older) === priorityOf(work) &&
        needs(older) <= (work.gang ? needs(work) : 1)
      );
    });
  }

  #judgeKept(work) {
    let kept = 0;
    for (const [other, { pods, until }] of this.#kept) {
      if (other !== work && this.now < until && this.goesOn(other))
        kept += Math.max(0, Math.min(pods, needs(other)) - this.#charged(this.podsOf(other.name)));
    }
    // A replacement that may preempt gives up a share whose node is lost.
    if (!this.placement || NODES.every((name) => this.isReady(name)))
      ok(this.#charged() + kept <= this.quota, `${work.name} took a restart's quota`);
  }

  proceed() {
    for (const work of this.#ids.keys()) {
      if (this.podsOf(work.name).some(isLive)) work.seenAt = this.now;
      else if (this.now >= work.seenAt + REMEMBERED_MS) this.#ids.delete(work);
    }
    super.proceed();
    const used = Number(this.used('q', 'nvidia.com/gpu'));
    let mayBeKept = 0;
    for (const work of this.work.values()) {
      // A lone pod's share is for the next pod of its Job, and lapses unused if a JobSet makes that Job again.
      if (this.goesOn(work)) mayBeKept += work.size * (!work.gang && work.restarts > 0 ? 2 : 1);
      else for (const memory of [this.#kept, this.#interrupted]) memory.delete(work);
      this.#judgeWaits(work, this.quota - used);
      this.#judgeWholeness(work);
    }
    const idle = used - this.#charged();
    const inUse = [...this.work.values()].filter((work) => this.goesOn(work)).flatMap((work) => this.#released(work));
    ok(idle >= 0 && idle <= mayBeKept - inUse.length, `${idle} GPUs are kept for nobody`);
    const isStill =
      this.#isCalm && this.terminating().length === 0 && this.now > this.#changedAt + REPLACEMENT_GRACE_MS;
    ok(idle === 0 || !isStill || this.#mayStillLand, `${idle} GPUs are kept beyond the grace`);
    if (idle > 0) this.count('kept');
    return this;
  }

  #judgeWaits(work, free) {
    const waiting = this.#waiting(work);
    const reasons = new Set(waiting.map((pod) => this.why(this.idOf(pod))?.reason));
    if (reasons.has('AwaitingVictims')) this.#claimants.add(work);
    if (!this.#isCalm || reasons.size === 0) return;
    for (const reason of reasons) this.count(reason);
    if (this.#aheadOf(work).length > 0) this.count('behindInterrupted');
    ok(!reasons.has(undefined), `${work.name} waits with no reason`);
    const isInDoubt = reasons.has('Releasing') && this.#mayStillLand;
    ok(
      reasons.has('Held') === this.isHeld(work) || (isInDoubt && this.isHeld(work)),
      `${work.name} is told ${[...reasons]} of its hold`,
    );
    ok(!reasons.has('Incomplete') || waiting.length < needs(work), `${work.name} is complete`);
    const fits = waiting.length <= free && this.terminating().length === 0;
    ok(!reasons.has('QuotaFull') || !fits, `${work.name} fits its quota`);
  }

  /** First members that get no node are a matter for `startTimeout`. */
  #judgeWholeness(work) {
    const released = this.#released(work);
    work.isWhole = released.length >= needs(work);
    const isBehind = (pod) =>
      released.some((other) => other.spec.nodeName && stamp(other, 'admitted-at') < stamp(pod, 'admitted-at'));
    const able = released.filter((pod) => (pod.spec.nodeName ? this.runs(pod) : !isBehind(pod))).length;
    const isBroken = work.gang && work.size > 1 && !isService(work) && released.length > 0 && able < needs(work);
    if (!isBroken || !this.#isCalm) return void this.#brokenSince.delete(work);
    if (!this.#brokenSince.has(work)) this.#brokenSince.set(work, this.now);
    ok(this.now <= this.#brokenSince.get(work) + RECOVERY_MS + SLACK_MS, `${work.name} stays broken`);
  }

  /** Returns the workloads that hold quota. While any work is left, there must be some. */
  expectRest(active) {
    const holders = () => active.filter((work) => this.#released(work).length > 0);
    // Work that is requeued has no pods for a while.
    for (let tries = 0; tries < 20 && holders().length === 0 && active.some((work) => this.goesOn(work)); tries++)
      this.wait('10s');
    ok(holders().length > 0 || !active.some((work) => this.goesOn(work)), 'work could run, and none does');
    for (const work of active) {
      for (const pod of this.podsOf(work.name).filter(isLive)) {
        ok(!isMadeByJob(work) || pod.metadata.finalizers.includes(TRACKING), `a pod of ${work.name} is not tracked`);
        ok(!causeOn(pod), `a pod of ${work.name} is left stamped`);
      }
      const isOverdue = this.podsOf(work.name).some((pod) => pod.status.reason === 'DeadlineExceeded');
      ok(!isOverdue || !isUnit(work) || work.terms.atLimit || this.hasEnded(work), `${work.name} outlives its limit`);
    }
    return holders();
  }

  expectNothingLeft() {
    strictEqual(this.used('q', 'nvidia.com/gpu'), '0');
    const { members, byKey: groups, workloads } = this.view.groups;
    const left = [...members.values()].map(({ pod }) => pod.name);
    deepStrictEqual([left, [...groups.keys()], [...workloads.inUse.keys()]], [[], [], []], 'what is still remembered');
  }
}
