import { compareText } from '../collections.ts';
import { addTo, type Amounts } from '../pods/amounts.ts';
import type { PodRecord } from '../pods/record.ts';
import { workloadOf, type WorkloadName } from '../pods/workload.ts';

/** Why a gated pod waits, and where. */
export interface Turn {
  readonly reason: string;
  readonly figures: string;
  readonly remedy: string;
  /** From 1, in its queue's line. Work that cannot ask for quota yet has none. */
  readonly place?: number | undefined;
}

/** The pods of one workload in one queue that have not finished. */
export interface WorkItem extends WorkloadName {
  readonly namespace: string;
  readonly queue: string;
  /** Empty if its pods have no stamp. */
  readonly user: string;
  readonly waiting: readonly PodRecord[];
  /** Released, whether or not they have started. */
  readonly running: readonly PodRecord[];
  /** Of all those pods together. */
  readonly requests: Amounts;
  /** When its oldest pod was created. */
  readonly since: number;
  /** The waiting pod that is first in line. */
  readonly next: { readonly pod: PodRecord; readonly turn: Turn } | undefined;
}

const placeOf = (next: WorkItem['next']): number => next?.turn.place ?? Number.MAX_SAFE_INTEGER;

/** By queue: what waits in order of turn, and then what only runs, oldest first. */
const byTurn = (a: WorkItem, b: WorkItem): number =>
  compareText(a.queue, b.queue) ||
  Number(!a.next) - Number(!b.next) ||
  placeOf(a.next) - placeOf(b.next) ||
  (b.next?.pod.priority ?? 0) - (a.next?.pod.priority ?? 0) ||
  a.since - b.since ||
  compareText(a.name, b.name);

/** What a reader knows beyond the pods themselves. */
export interface WorkContext {
  turnOf(pod: PodRecord): Turn;
  /** The queue that it waits in or is charged to, where that is not the one that its label names. */
  queueOf?(pod: PodRecord): string | undefined;
}

function itemOf(pods: readonly [PodRecord, ...PodRecord[]], queue: string, context: WorkContext): WorkItem {
  const [first] = pods;
  const waiting = pods.filter(({ gated }) => gated);
  const requests = new Map<string, bigint>();
  let [since, next]: [number, WorkItem['next']] = [Infinity, undefined];
  for (const pod of pods) {
    addTo(requests, pod.requests);
    since = Math.min(since, pod.queuedAt);
    const own = pod.gated ? { pod, turn: context.turnOf(pod) } : undefined;
    if (own && (!next || placeOf(own) < placeOf(next))) next = own;
  }
  const [{ namespace, user }, running] = [first, pods.filter(({ gated }) => !gated)];
  return { ...workloadOf(first), namespace, queue, user, waiting, running, requests, since, next };
}

/** One item a workload. A gated pod that is being deleted will never run, and is left out. */
export function workOf(pods: Iterable<PodRecord>, context: WorkContext): WorkItem[] {
  const items = new Map<string, { queue: string; members: [PodRecord, ...PodRecord[]] }>();
  for (const pod of pods) {
    if (pod.outcome || (pod.gated && pod.deletedAt !== undefined)) continue;
    const { kind, name } = workloadOf(pod);
    const queue = context.queueOf?.(pod) ?? pod.queue;
    const key = `${pod.namespace}/${queue}/${kind}/${name}`;
    const known = items.get(key);
    if (known) known.members.push(pod);
    else items.set(key, { queue, members: [pod] });
  }
  return [...items.values()].map(({ queue, members }) => itemOf(members, queue, context)).sort(byTurn);
}
