import { deepStrictEqual, ok } from 'node:assert';
import { explainer } from '../../../policies/explain/reasons.ts';
import { statusOf } from '../../../policies/explain/status.ts';
import { survey } from '../../../policies/explain/survey.ts';
import { idOf } from '../engine.ts';
import { objection } from './objection.ts';
import { isTrue, surgeOf } from './reasons.ts';
import { DrawnStory } from './story.ts';
import { sum } from './usage.ts';
import { Waiting } from './waiting.ts';

const MOST_ROUNDS = 30;
const label = ({ id, flavor }) => (flavor ? `${id} on ${flavor}` : id);

/** What each queue uses, where that is not 0. */
const usageIn = (view) =>
  Object.fromEntries(
    statusOf(view).queues.flatMap(({ name, resources }) =>
      resources
        .filter(({ used }) => used !== '0')
        .map(({ resource, flavor, used }) => [
          `${name} ${resource.slice(-3)}${flavor ? `@${flavor}` : ''}`,
          Number(used),
        ]),
    ),
  );

/** A story in which the model judges every decision before it is carried out, and the engine's state after every step. */
export class JudgedStory extends DrawnStory {
  /** The rest of the group that is being released. */
  expected = [];
  hadClaim = new Set();

  /** `exact` also judges the order, and `just` the choice of victims. `count` hears of what was judged. */
  constructor(history, { exact = false, just = false, count = () => {} }) {
    super(undefined);
    Object.assign(this, { exact, just, count });
    this.start(history);
  }

  /** A claim leaves no mark on a pod, so who holds one is the only thing that the model is told by the engine. */
  claims(pods) {
    const { members } = this.view.groups;
    return pods.flatMap((pod) => {
      const { purpose, flavor } = members.get(this.pods.get(pod.id).metadata.uid)?.reservation ?? {};
      return purpose === 'preemption' ? { ...pod, flavor } : [];
    });
  }

  run(step) {
    super.run(step);
    if (this.exact) this.expectNobodyLeftWaiting();
    const pods = this.modelled();
    this.expectUsage(pods);
    this.expectTrueReasons(pods);
    this.expectNoLostWakeUp();
  }

  expectUsage(pods) {
    const fresh = this.listed();
    while (fresh.advance(this.now) <= this.now);
    deepStrictEqual(usageIn(this.view), usageIn(fresh.view()), 'a fresh engine disagrees on usage');
    const usage = this.usage(pods);
    const total = (queue, slot) =>
      usage.uses({ ...queue, children: [] }, slot) + sum(queue.children.map((child) => total(child, slot)));
    const rows = this.queues.flatMap((queue) =>
      queue.slots.map((slot) => [`${queue.name} ${slot}`, total(queue, slot)]),
    );
    deepStrictEqual(
      usageIn(this.view),
      Object.fromEntries(rows.filter(([, used]) => used > 0)),
      'the model disagrees on usage',
    );
  }

  expectTrueReasons(pods) {
    const { now, hadClaim } = this;
    const facts = {
      pods,
      usage: this.usage(pods),
      claims: this.claims(pods),
      hadClaim,
      budgetsKnown: this.budgets.known,
      now,
    };
    const explain = explainer(this.view, now);
    for (const pod of pods.filter(({ state }) => state === 'waiting')) {
      const wait = explain(this.pods.get(pod.id).metadata.uid);
      ok(isTrue(wait?.reason, pod, facts), `a false reason: ${pod.id} ${JSON.stringify(wait)}`);
      this.count(wait.reason);
    }
    // The survey explains like pods once.
    for (const { podSet, wait } of [...survey(this.view, now)].flatMap(({ parts }) => parts))
      deepStrictEqual(wait, explain(podSet.members.first.pod.uid), 'the survey gives another reason');
  }

  /** The same policy starts new books, and so makes the engine look at everything again. */
  expectNoLostWakeUp() {
    const done = () => [this.writes.length, this.evictions.length, this.claims(this.modelled()).map(label)];
    const before = done();
    this.apply({ kind: 'policy', policy: this.policy }).settle();
    deepStrictEqual(done(), before, 'a lost wake-up');
  }

  next(queueName) {
    const pods = this.modelled();
    const usage = this.usage(pods);
    return new Waiting(usage, usage.path(queueName).at(-1), pods, this.now).next()?.pods.map(label) ?? [];
  }

  expectNobodyLeftWaiting() {
    const roots = this.queues.filter(({ parent }) => !parent);
    const left = [...this.expected, ...roots.flatMap(({ name }) => this.next(name))];
    ok(left.length === 0, `left waiting: ${left}`);
  }

  /** Owners replace their victims until a round, longer than any backoff or grace period, passes with no eviction. */
  expectToComeToRest() {
    let known;
    for (let round = 0; known !== this.evictions.length; round++) {
      ok(round < MOST_ROUNDS, 'evictions never stop');
      known = this.evictions.length;
      this.replaceVictims();
      this.wait('45m');
    }
    ok(this.restart().evictions.length === known, 'overlooked: only a restart found a victim');
  }

  /** Victims are judged against the claims that stood just before the engine chose them. */
  newEngine() {
    const engine = super.newEngine();
    const { groups } = engine.view();
    const reserve = groups.reserve.bind(groups);
    groups.reserve = (member, reservation, now) => {
      if (reservation?.purpose === 'preemption') this.hadClaim.add(this.work.get(idOf(member.pod)).group);
      reserve(member, reservation, now);
    };
    const decide = engine.decide.bind(engine);
    engine.decide = (...args) => {
      this.claimsBefore = this.claims(this.modelled());
      const decided = decide(...args);
      this.decisions = decided.decisions;
      return decided;
    };
    return engine;
  }

  write(decision) {
    if (decision.kind === 'release') this.judgeRelease(decision);
    if (decision.kind === 'evict') this.judgeEviction(decision);
    return super.write(decision);
  }

  judgeRelease(decision) {
    const pods = this.modelled();
    const pod = { ...pods.find(({ id }) => id === idOf(decision.pod)), flavor: decision.flavor?.name };
    const usage = this.usage(pods);
    ok(pod.allowed && !usage.path(pod.queue)[0].paused, `through a closed door: ${pod.id}`);
    const lacks = usage.lacks([pod], surgeOf(pod, usage));
    ok(lacks.length === 0, `over quota: ${label(pod)} lacks ${lacks}`);
    this.count(usage.lacks([pod]).length > 0 ? 'surged' : usage.beyondQuota([pod]).length > 0 ? 'borrowed' : 'owned');
    if (pod.flavor) this.count('flavored');
    if (pod.reserve) this.count('reserved');
    if (!this.exact) return;
    if (this.expected.length === 0) this.expected = this.next(pod.queue);
    ok(this.expected.includes(label(pod)), `out of order: ${label(pod)}, not ${this.expected.join() || 'nobody'}`);
    this.expected = this.expected.filter((other) => other !== label(pod));
  }

  judgeEviction(decision) {
    const all = this.modelled();
    const find = (id) => all.find((pod) => pod.id === id);
    const victims = decision.victims.map(({ pods, rule }) => ({ rule, members: pods.map((pod) => find(idOf(pod))) }));
    const guarded = victims.flatMap(({ members }) => members).filter(({ guarded }) => guarded).length;
    ok(this.budgets.known && guarded <= this.budgets.allowed, 'against a disruption budget');
    for (const { rule } of victims) this.count(rule);
    // Where one call made several decisions, the model cannot tell what each of them saw.
    const [held, kept] = [this.claimsBefore, this.claims(all)];
    const pods = kept.filter((claim) => !held.some(({ id }) => id === claim.id));
    const keyOf = (uid) => this.view.groups.members.get(uid)?.pod.group.key;
    const isPreemptor = ({ id }) => keyOf(this.pods.get(id).metadata.uid) === keyOf(decision.evictedFor);
    const alone = this.decisions.length === 1 && pods.length > 0 && pods.every(isPreemptor);
    if (this.just && alone && held.every((claim) => kept.some(({ id }) => id === claim.id))) {
      if (pods.length <= pods[0].size) this.judgeVictims(victims, pods, all, held);
    }
  }

  judgeVictims(victims, pods, all, held) {
    const before = this.usage(all)
      .plus(held)
      .without(({ state }) => state === 'leaving');
    const after = (taken) => before.without((pod) => taken.some(({ members }) => members.includes(pod)));
    const objections = (taken) => taken.flatMap((one) => objection(one, pods, before, after(taken), this.now) ?? []);
    const named = (taken) => `${taken.flatMap(({ members }) => members.map(label))} for ${pods.map(label)}`;
    ok(objections(victims).length === 0, `no rule allows it: ${named(victims)}: ${objections(victims)}`);
    ok(after(victims).lacks(pods).length === 0, `evicted in vain: ${named(victims)}`);
    const others = all.filter(({ id }) => !held.some((claim) => claim.id === id));
    const waiting = new Waiting(before, before.path(pods[0].queue).at(-1), others, this.now);
    // What is kept for others is the order's business, which the exact mode judges.
    if (waiting.owed.some(({ queue }) => queue !== pods[0].queue) || waiting.turns.length > 0) return;
    for (const victim of victims) {
      const rest = victims.filter((other) => other !== victim);
      ok(
        after(rest).lacks(pods).length > 0 || objections(rest).length > 0,
        `could have been spared: ${named([victim])}`,
      );
      this.count('needed');
    }
  }
}
