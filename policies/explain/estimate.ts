import { ensure, largest } from '../collections.ts';
import { byAge } from '../groups/member.ts';
import type { Decision, Failure } from '../engine/decision.ts';
import type { Input } from '../engine/input.ts';
import type { View } from '../engine/view.ts';
import { DAY_MS } from '../order/accounts.ts';
import type { PodRecord } from '../pods/record.ts';
import { Timers } from '../timers.ts';
import { VirtualCluster } from '../engine/virtual-cluster.ts';
import type { Queue } from '../quota/queue.ts';
import { formatWorkload, workloadOf } from '../pods/workload.ts';
import { GATE } from '../keys.ts';

export type Estimate =
  | { readonly startsBy: number }
  /** `unlimited` has a pod each of some workloads that would never end, those of its own queue first. */
  | {
      readonly startsBy?: undefined;
      readonly noEstimate: string;
      readonly unlimited?: readonly Pick<PodRecord, 'uid' | 'queue' | 'name'>[];
    };

const NEEDS_AUTOSCALER = { noEstimate: 'it depends on when the autoscaler provides nodes' };
const NEEDS_DEVICES = { noEstimate: 'it depends on devices on nodes, which an estimate does not count' };
const MOST_UNLIMITED = 3;
/** Before the UID of a pod, it makes that of its replacement. */
const AGAIN = 'again ';

/** Where a pod waits or is charged. */
const queueOf = (view: View, pod: PodRecord): Queue | undefined =>
  view.cache.queueFor(view.namespace(pod.namespace), pod.queue, pod.gated ? undefined : pod);

/** A cluster in which every pod runs to its limit, and no new one comes. */
class Future extends VirtualCluster {
  readonly starts = new Map<string, number>();
  readonly needAutoscaler = new Set<string>();
  /** By the root of a tree, when its first pod that needs the autoscaler starts. */
  readonly #firstAsked = new Map<unknown, number>();
  readonly ends = new Timers<string>();

  constructor(inputs: Iterable<Input>, now: number) {
    super(now, (decision) => this.#follow(decision));
    for (const input of inputs) this.apply(input);
    for (const [uid, { pod, endsAt }] of this.engine.view().groups.members) {
      if (!pod.outcome)
        this.ends.set(uid, Math.min(pod.deletedAt ?? Infinity, pod.gated || pod.requeues ? Infinity : endsAt));
    }
  }

  step(to: number): void {
    this.now = Math.max(this.now, to);
    for (const uid of this.ends.due(this.now)) {
      const pod = this.engine.view().groups.members.get(uid)?.pod;
      if (pod) this.apply({ kind: 'pod', pod: { ...pod, outcome: 'outOfTime' } }).apply({ kind: 'podGone', uid });
    }
    this.settle();
  }

  /** Work that requeues keeps its place, so nothing behind it can count on its limit. */
  protected override write(decision: Decision): Failure | undefined {
    const [victim] = decision.kind === 'evict' ? decision.victims : [];
    return victim?.rule === 'runLimit'
      ? { kind: 'refused', message: '', uid: victim.pods[0]?.uid }
      : super.write(decision);
  }

  /** Work that makes way for a window comes back, ahead of the work that is younger. */
  #putBack(pod: PodRecord): void {
    const uid = AGAIN + pod.uid;
    const group = pod.group.kind === 'lone' ? { ...pod.group, key: uid } : pod.group;
    const unreleased = { gated: true, gates: [GATE], scheduled: false, node: undefined, expectedOn: undefined };
    const unstamped = { chargedTo: undefined, admittedAt: undefined, startedAt: undefined, avoids: undefined };
    this.ends.set(pod.uid, Infinity);
    if (!pod.uid.startsWith(AGAIN))
      this.apply({ kind: 'pod', pod: { ...pod, ...unreleased, ...unstamped, uid, group } });
  }

  #follow(decision: Decision): void {
    for (const { rule, pods } of decision.kind === 'evict' ? decision.victims : [])
      if (rule === 'window') for (const pod of pods) this.#putBack(pod);
    if (decision.kind !== 'release') return;
    const { uid } = decision.pod;
    if (!uid.startsWith(AGAIN)) this.starts.set(uid, this.now);
    const root = queueOf(this.engine.view(), decision.pod)?.root;
    const asks = decision.flavor?.provisioning !== undefined && !decision.wouldWait;
    if (asks) ensure(this.#firstAsked, root, () => this.now);
    if (asks || this.now > (this.#firstAsked.get(root) ?? Infinity)) this.needAutoscaler.add(uid);
    if (!decision.pod.requeues) this.ends.set(uid, this.engine.view().groups.members.get(uid)?.endsAt ?? Infinity);
  }
}

/** Why the work of a queue would never start. `endless` is what still runs at the end of the future, oldest first. */
function blockedIn(own: Queue | undefined, endless: readonly PodRecord[], view: View): Estimate {
  // Queues with placement share the nodes with every other.
  const circles = [
    (queue: Queue | undefined): boolean => queue === own,
    (queue: Queue | undefined): boolean => queue?.root === own?.root,
    (): boolean => own?.policy.placement === true,
  ];
  const workloads = new Map<string, PodRecord>();
  for (const isNear of circles) {
    for (const pod of endless) {
      if (workloads.size < MOST_UNLIMITED && isNear(queueOf(view, pod)))
        ensure(workloads, `${pod.namespace}/${formatWorkload(workloadOf(pod))}`, () => pod);
    }
  }
  if (workloads.size === 0) return { noEstimate: 'it would still wait after all the work ahead of it has ended' };
  const unlimited = [...workloads.values()].map(({ uid, queue, name }) => ({ uid, queue, name }));
  return { noEstimate: 'work ahead of it has no run limit', unlimited };
}

/** When the windows that are known have ended, and the budgets have started again. */
export const lastDateIn = ({ calendar, history }: View, now: number): number =>
  largest(
    [...(calendar?.spans ?? []), ...[...history.spending.meters.values()].map(({ period }) => period), { until: now }],
    ({ until }) => until,
  );

/**
 * By UID, when each waiting pod starts, if all work ahead of it runs to its limit and nothing new arrives. The engine
 * itself plays that future, so every rule counts. `inputs` are all that an engine needs to know of the cluster.
 */
export function estimate(inputs: Iterable<Input>, now: number): Map<string, Estimate> {
  const future = new Future(inputs, now);
  const { members } = future.engine.view().groups;
  const waiting = [...members.values()].flatMap(({ pod }) => (pod.gated ? pod : []));
  const hasDevices = [...members.values()].some(({ pod }) => pod.devices && !pod.outcome);
  // A wait for a timer, such as `preemption.after`, may outlast the last end.
  const lastDate = lastDateIn(future.engine.view(), now);
  for (let next = now, horizon = lastDate + DAY_MS; future.starts.size < waiting.length && next <= horizon;) {
    future.step(next);
    if (future.ends.next() < Infinity) horizon = Math.max(lastDate, future.ends.next()) + DAY_MS;
    next = Math.min(future.wakeAt, future.ends.next());
  }
  const view = future.engine.view();
  const running = [...members.values()].filter(({ pod }) => !pod.gated && !pod.outcome);
  const endless = running.sort(byAge).map(({ pod }) => pod);
  const blocked = new Map<Queue | undefined, Estimate>();
  const estimateOf = (pod: PodRecord): Estimate => {
    const startsBy = future.starts.get(pod.uid);
    const queue = queueOf(view, pod);
    if (hasDevices && queue?.policy.placement) return NEEDS_DEVICES;
    if (startsBy === undefined) return ensure(blocked, queue, () => blockedIn(queue, endless, view));
    return future.needAutoscaler.has(pod.uid) ? NEEDS_AUTOSCALER : { startsBy };
  };
  return new Map(waiting.map((pod) => [pod.uid, estimateOf(pod)]));
}
