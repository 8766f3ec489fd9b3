import { ensure } from '../collections.ts';
import { lengthened } from '../groups/backoff.ts';
import type { GroupBackoff } from '../groups/group.ts';
import type { PodRecord } from '../pods/record.ts';
import { Timers } from '../timers.ts';

const BACKOFF = { base: 60_000, max: 600_000 };

/** The cause may be the pod's own, so it teaches nothing about another namespace's. */
const sortOf = ({ namespace, requests }: PodRecord): string => `${namespace} ${[...requests].join()}`;

/** The nodes that kube-scheduler or their kubelets have refused to pods of one sort. Such pods stay off them for a while. */
export class AvoidedNodes {
  readonly timers = new Timers<string>();
  readonly #bySort = new Map<string, Map<string, GroupBackoff>>();
  readonly #changed = new Set<string>();
  #now = 0;

  by(pod: PodRecord): string[] {
    const nodes = this.#bySort.size > 0 ? this.#bySort.get(sortOf(pod)) : undefined;
    return nodes ? [...nodes].flatMap(([node, { until }]) => (this.#now < until ? node : [])).sort() : [];
  }

  /** The pods that were on their way there make it no worse. */
  learn(pod: PodRecord, node: string, now: number): void {
    const nodes = ensure(this.#bySort, sortOf(pod), () => new Map<string, GroupBackoff>());
    if (now < (nodes.get(node)?.until ?? 0)) return;
    nodes.set(node, lengthened(nodes.get(node), BACKOFF, now));
    this.#changed.add(sortOf(pod));
  }

  /** A test for the pods whose nodes have changed since the last call, if there are any. */
  takeChanged(now: number): ((pod: PodRecord) => boolean) | undefined {
    this.#now = now;
    for (const sort of this.timers.due(now)) this.#changed.add(sort);
    if (this.#changed.size === 0) return undefined;
    const changed = new Set(this.#changed);
    this.#changed.clear();
    for (const sort of changed) {
      const nodes = this.#bySort.get(sort) ?? new Map<string, GroupBackoff>();
      for (const [node, { until }] of nodes) if (until + BACKOFF.max <= now) nodes.delete(node);
      if (nodes.size === 0) this.#bySort.delete(sort);
      this.timers.set(
        sort,
        Math.min(...[...nodes.values()].map(({ until }) => (until > now ? until : until + BACKOFF.max))),
      );
    }
    return (pod) => changed.has(sortOf(pod));
  }
}
