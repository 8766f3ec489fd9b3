import { victimPatch } from '../../policies/pods/interruption.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { applyPatch, isGated, isOver, policyOf, stamp } from './engine.ts';
import { childJobOf, controlledBy, manifestOf, specOf, templateOf } from './workload-manifests.ts';
import { WorkloadStory } from './workload-story.ts';

export const TRACKING = 'batch.kubernetes.io/job-tracking';
/** How long a pod tolerates a node that is unreachable, and outlasts one that is deleted. */
const [TOLERATED_MS, ORPHANED_MS] = [300_000, 60_000];
const OUT_OF_TIME = { phase: 'Failed', reason: 'DeadlineExceeded' };
const UNSCHEDULABLE = { phase: 'Pending', conditions: [{ type: 'PodScheduled', reason: 'Unschedulable' }] };

export const isLive = (pod) => !isOver(pod) && !pod.metadata.deletionTimestamp;
export const isMadeByJob = ({ kind }) => kind === 'Job' || kind === 'JobSet';
const isSuspended = ({ manifest: { spec } }) => Boolean(spec.suspend ?? spec.runPolicy?.suspend);

/** A story in which workloads' controllers, kube-scheduler and kubelets act as time passes. */
export class ControlledStory extends WorkloadStory {
  /** What was submitted, by name. `losses` counts the pods that its controller has held against it. */
  work = new Map();
  /** How long a controller takes to make a pod again, in milliseconds. */
  lag = 2000;
  /** The nodes to which kube-scheduler binds nothing. */
  refusing = new Set();
  podsANode = Infinity;
  #origins = new WeakMap();
  #lostSince = new WeakMap();
  #serial = 0;
  #nextAt = Infinity;

  constructor(policy) {
    super(policy);
    Object.assign(this, { binds: false, gracePeriod: 30_000 });
  }

  /** Submits a workload of `size` pods, a second after the last. Unless `gang` is false, several pods are a gang. */
  start(kind, id, size, requests, { gang = size > 1, ...terms } = {}) {
    const name = id.split('/')[1];
    const work = { kind, id, name, uid: `${name}-${++this.#serial}`, size, gang, requests, terms };
    this.wait('1s').work.set(name, work);
    Object.assign(work, { losses: 0, restarts: 0, done: new Set(), dueAt: this.now });
    return this.store((work.manifest = manifestOf(work, this.now))).proceed();
  }

  patch(name, patch) {
    return this.store(this.work.get(name).manifest, patch).proceed();
  }

  annotate(name, key, value) {
    return this.patch(name, { metadata: { annotations: { [`podgate.dev/${key}`]: String(value) } } });
  }

  resize(name, size) {
    const work = Object.assign(this.work.get(name), { size });
    if (work.kind === 'LeaderWorkerSet') this.#restartWhole(work);
    return this.patch(name, { spec: specOf(work) });
  }

  /** Does what `podgate evict` does to a Job's pods, but for the evictions after the first `most`. */
  evict(name, most = Infinity) {
    const pods = this.podsOf(name).filter((pod) => isLive(pod) && !isGated(pod));
    for (const pod of pods) {
      applyPatch(pod, victimPatch(recordOf(pod), 'operator', 'by-hand'));
      this.show(pod.metadata.uid, pod).settle();
    }
    for (const pod of pods.slice(0, most)) this.startDeleting(pod).settle();
    return this.proceed();
  }

  cancel(name) {
    return this.unstore(this.work.get(name).manifest).proceed();
  }

  /** Ends one running pod of a workload. */
  end(name, phase = 'Failed', which = 0) {
    const running = this.podsOf(name).filter((pod) => isLive(pod) && pod.status.phase === 'Running');
    return this.finish(this.idOf(running[which % running.length]), phase).proceed();
  }

  /** Deletes one pod of a workload, as a rollout or a drain does. */
  drain(name, which = 0) {
    return this.startDeleting(this.podsOf(name).filter(isLive).at(which)).proceed();
  }

  idOf({ metadata: { labels, name } }) {
    return `${labels['podgate.dev/queue']}/${name}`;
  }

  workOf(pod) {
    return this.#origins.get(pod)?.work;
  }

  podsOf(name) {
    return [...this.pods.values()].filter((pod) => this.workOf(pod) === this.work.get(name));
  }

  hasEnded({ manifest }) {
    return !this.workloads.has(manifest.metadata.uid) || manifest.status.conditions !== undefined;
  }

  isActive(work) {
    return !this.hasEnded(work) && !isSuspended(work);
  }

  /** The live pods of each workload that has any, such as `{ train: '3 running, 1 waiting' }`. */
  get state() {
    const stateOf = (pod) => (isGated(pod) ? 'waiting' : pod.spec.nodeName ? 'running' : 'unbound');
    const rows = [...this.work.keys()].map((name) => {
      const states = this.podsOf(name).filter(isLive).map(stateOf);
      const counts = ['running', 'unbound', 'waiting'].map((one) => [states.filter((s) => s === one).length, one]);
      return [name, counts.flatMap((row) => (row[0] > 0 ? row.join(' ') : [])).join(', ')];
    });
    return Object.fromEntries(rows.filter(([, text]) => text));
  }

  /** The different values of a stamp on a workload's live pods. */
  stamps(name, key) {
    return [...new Set(this.podsOf(name).flatMap((pod) => (isLive(pod) ? stamp(pod, key) : [])))];
  }

  whyOf(name) {
    return this.why(this.idOf(this.podsOf(name).find((pod) => isLive(pod) && isGated(pod))));
  }

  runUntil(end) {
    for (this.proceed(); Math.min(this.wakeAt, this.#nextAt) <= end; this.proceed())
      this.now = Math.max(this.now, Math.min(this.wakeAt, this.#nextAt));
    this.now = Math.max(this.now, end);
    return this;
  }

  /** Lets everyone do what is due now. */
  proceed() {
    do {
      this.settle().#nextAt = Infinity;
    } while (
      [...this.work.values()].some((work) => this.#reconcile(work)) ||
      [...this.pods.values()].some((pod) => this.#run(pod))
    );
    return this;
  }

  #isDue(at) {
    if (at > this.now) this.#nextAt = Math.min(this.#nextAt, at);
    return at <= this.now;
  }

  // Each of these makes at most one change, and returns something if it did.

  #run(pod) {
    const { metadata, spec, status } = pod;
    const isCutOff = spec.nodeName && this.nodes.size > 0 && !this.isReady(spec.nodeName) && !isOver(pod);
    if (isCutOff) return this.#abandon(pod);
    this.#lostSince.delete(pod);
    if (this.#isDue(Date.parse(metadata.deletionTimestamp ?? '') || Infinity)) return this.delete(this.idOf(pod));
    if (!isLive(pod) || isGated(pod)) return undefined;
    if (!spec.nodeName) return this.#bind(pod);
    if (!this.#isDue(Date.parse(status.startTime) + 1000 * (spec.activeDeadlineSeconds ?? Infinity))) return undefined;
    return this.show(metadata.uid, Object.assign(pod, { status: { ...status, ...OUT_OF_TIME } }));
  }

  #abandon(pod) {
    if (!this.#lostSince.has(pod)) this.#lostSince.set(pod, this.now);
    const since = this.#lostSince.get(pod);
    if (this.nodes.has(pod.spec.nodeName))
      return isLive(pod) && this.#isDue(since + TOLERATED_MS) && this.startDeleting(pod);
    return this.#isDue(since + ORPHANED_MS) && this.delete(this.idOf(pod));
  }

  /** A pod with no pin goes to the emptiest node. Of its room, only `podsANode` is checked. */
  #bind(pod) {
    const load = (name) => [...this.pods.values()].filter((one) => isLive(one) && one.spec.nodeName === name).length;
    const names = stamp(pod, 'node') ? [stamp(pod, 'node')] : [...this.nodes.keys()];
    const open = names.filter((name) => this.isReady(name) && !this.refusing.has(name) && load(name) < this.podsANode);
    const [node] = names.length === 0 ? ['node'] : open.sort((a, b) => load(a) - load(b));
    if (!node && pod.status.conditions) return undefined;
    pod.spec.nodeName = node;
    pod.status = node ? { phase: 'Running', startTime: new Date(this.now).toISOString() } : { ...UNSCHEDULABLE };
    return this.show(pod.metadata.uid, pod);
  }

  #reconcile(work) {
    const pods = this.podsOf(work.name);
    const isActive = this.isActive(work);
    const isWanted = ({ slot }) => isActive && slot < work.size && !work.done.has(slot);
    const surplus = pods.find((pod) => isLive(pod) && !isWanted(this.#origins.get(pod)));
    if (surplus) return this.#discard(surplus);
    const orphan = !this.workloads.has(work.uid) && pods.find(({ metadata }) => !metadata.deletionTimestamp);
    if (orphan) return this.#discard(orphan);
    if (work.job && !this.workloads.has(work.uid)) return this.#restartWhole(work);
    if (!isActive) return void (work.dueAt = undefined);
    const isTracked = ({ metadata }) => !isMadeByJob(work) || metadata.finalizers?.includes(TRACKING);
    const lost = pods.find((pod) => !isLive(pod) && isTracked(pod) && !this.#origins.get(pod).isNoted);
    return lost ? this.#note(work, lost) : this.#replace(work, pods);
  }

  #discard(pod) {
    this.#origins.get(pod).isNoted = true;
    delete pod.metadata.finalizers;
    return this.startDeleting(pod);
  }

  /** A Job counts only the pods that have its finalizer. Any other controller counts those that it sees end on a node. */
  #note(work, pod) {
    const origin = Object.assign(this.#origins.get(pod), { isNoted: true });
    delete pod.metadata.finalizers;
    this.show(pod.metadata.uid, pod);
    if (pod.status.phase === 'Succeeded') return this.#succeed(work, origin.slot);
    if (pod.spec.nodeName || isMadeByJob(work)) this.countLoss(work, pod);
    if (work.kind === 'JobSet' || work.kind === 'LeaderWorkerSet') return this.#restartWhole(work);
    return isMadeByJob(work) || this.#discard(pod);
  }

  countLoss(work) {
    work.losses++;
  }

  #succeed(work, slot) {
    const succeeded = work.done.add(slot).size;
    if (isMadeByJob(work)) this.store(work.job ?? work.manifest, { status: { succeeded } });
    const type = { Job: 'Complete', JobSet: 'Completed' }[work.kind] ?? 'Succeeded';
    return succeeded < work.size || this.store(work.manifest, { status: { conditions: [{ type, status: 'True' }] } });
  }

  #restartWhole(work) {
    for (const pod of this.podsOf(work.name)) this.#discard(pod);
    if (work.job) this.unstore(work.job);
    return Object.assign(work, { job: undefined, restarts: work.restarts + 1, done: new Set(), isRestarting: true });
  }

  /** A Job replaces a pod that is terminating. The others reuse its name, and so wait until it is gone. */
  #replace(work, pods) {
    if ((work.isRestarting &&= pods.length > 0)) return undefined;
    const taken = pods.filter((pod) => isLive(pod) || !isMadeByJob(work)).map((pod) => this.#origins.get(pod).slot);
    const free = [...Array(work.size).keys()].filter((slot) => !taken.includes(slot) && !work.done.has(slot));
    work.dueAt = free.length > 0 ? (work.dueAt ?? this.now + this.lag) : undefined;
    if (!this.#isDue(work.dueAt ?? Infinity)) return undefined;
    if (work.kind === 'JobSet' && !work.job) this.store((work.job = childJobOf(work, this.now)));
    const pod = { ...templateOf(work), status: { phase: 'Pending' } };
    Object.assign(pod.metadata, {
      namespace: 'team',
      name: `${work.name}-${free[0]}${isMadeByJob(work) ? `-${++this.#serial}` : ''}`,
      ownerReferences: controlledBy(work.job ?? work.manifest),
      ...(isMadeByJob(work) && { finalizers: [TRACKING] }),
    });
    this.#origins.set(pod, { work, slot: free[0] });
    if (free.length === 1) work.dueAt = undefined;
    return this.create(this.idOf(pod), pod);
  }
}

export const controlled = (...parts) => new ControlledStory(policyOf(...parts));
