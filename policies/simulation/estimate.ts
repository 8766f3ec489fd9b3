import { ensure } from '../collections.ts';
import { byAge } from '../groups/member.ts';
import type { Decision, Failure } from '../engine/decision.ts';
import type { Input } from '../engine/input.ts';
import { DAY_MS } from '../order/history.ts';
import type { PodRecord } from '../pods/record.ts';
import { Timers } from '../timers.ts';
import { VirtualCluster } from './cluster.ts';
import { rootOf } from './estimable.ts';

export type Estimate =
  /** With `needsAutoscaler`, the time holds only if the autoscaler provides nodes at once, to it or to work ahead of it. */
  | { readonly startsBy: number; readonly needsAutoscaler?: true }
  /** The work of its tree that would never end, that of its own queue first. With none, something else keeps it waiting. */
  | { readonly startsBy?: undefined; readonly unlimited: readonly PodRecord[] };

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
    for (const [uid, { pod, endsAt }] of this.engine.view().roster.members) {
      if (!pod.outcome)
        this.ends.set(uid, Math.min(pod.deletedAt ?? Infinity, pod.gated || pod.requeues ? Infinity : endsAt));
    }
  }

  step(to: number): void {
    this.now = Math.max(this.now, to);
    for (let uid; (uid = this.ends.takeDue(this.now));) {
      const pod = this.engine.view().roster.members.get(uid)?.pod;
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

  #follow(decision: Decision): void {
    if (decision.kind !== 'release') return;
    const { uid } = decision.pod;
    this.starts.set(uid, this.now);
    const root = rootOf(this.engine.view(), decision.pod);
    const asks = decision.flavor?.provisioning !== undefined && !decision.wouldWait;
    if (asks) ensure(this.#firstAsked, root, () => this.now);
    if (asks || this.now > (this.#firstAsked.get(root) ?? Infinity)) this.needAutoscaler.add(uid);
    if (!decision.pod.requeues) this.ends.set(uid, this.engine.view().roster.members.get(uid)?.endsAt ?? Infinity);
  }
}

function unlimitedBeside(uid: string, { engine }: Future): PodRecord[] {
  const view = engine.view();
  const { members } = view.roster;
  const queueOf = (id: string): ReturnType<typeof view.queueOf> => {
    const member = members.get(id);
    const group = member && view.roster.groupOf(member);
    return group && view.queueOf(group, member.pod.gated ? undefined : member.pod.chargedTo);
  };
  const own = queueOf(uid);
  const distance = (id: string): number => {
    const queue = queueOf(id);
    if (!own || !queue) return Infinity;
    // Queues with placement share the nodes with every other.
    return queue === own ? 0 : queue.root === own.root ? 1 : own.policy.placement ? 2 : Infinity;
  };
  return [...members.values()]
    .filter(({ pod }) => !pod.gated && !pod.outcome && distance(pod.uid) < Infinity)
    .sort((a, b) => distance(a.pod.uid) - distance(b.pod.uid) || byAge(a, b))
    .map(({ pod }) => pod);
}

/**
 * When each of these waiting pods starts, if all work ahead of it runs to its limit and nothing new arrives. The engine
 * itself plays that future, so every rule counts. `inputs` are all that an engine needs to know of the cluster.
 */
export function estimate(inputs: Iterable<Input>, uids: readonly string[], now: number): Map<string, Estimate> {
  const future = new Future(inputs, now);
  const left = new Set(uids);
  // A wait for a timer, such as `preemption.after`, may outlast the last end.
  for (let next = now, horizon = now + DAY_MS; left.size > 0 && next <= horizon;) {
    future.step(next);
    for (const uid of left) {
      if (!future.starts.has(uid)) break;
      left.delete(uid);
    }
    if (future.ends.next() < Infinity) horizon = future.ends.next() + DAY_MS;
    next = Math.min(future.wakeAt, future.ends.next());
  }
  const byQueue = new Map<string, PodRecord[]>();
  return new Map(
    uids.map((uid): [string, Estimate] => {
      const startsBy = future.starts.get(uid);
      const { namespace, queue } = future.engine.view().roster.members.get(uid)?.pod ?? {};
      const unlimited = (): PodRecord[] => ensure(byQueue, `${namespace}/${queue}`, () => unlimitedBeside(uid, future));
      if (startsBy !== undefined && future.needAutoscaler.has(uid)) return [uid, { startsBy, needsAutoscaler: true }];
      return [uid, startsBy === undefined ? { unlimited: unlimited() } : { startsBy }];
    }),
  );
}
