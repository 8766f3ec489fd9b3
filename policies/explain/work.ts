import { Workloads } from '../groups/workloads.ts';
import { compareText } from '../collections.ts';
import { addTo, NOTHING, type Amounts } from '../pods/amounts.ts';
import type { PodRecord } from '../pods/record.ts';
import { endOf } from '../pods/run-limit.ts';
import { workloadOf, type WorkloadName } from '../pods/workload.ts';
import { kindNamed } from '../workloads/kinds.ts';
import type { WorkloadRecord } from '../workloads/record.ts';
import type { BrokenEntry } from './recovery.ts';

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
  /** When it was submitted. For a service or a sweep, when its oldest pod was created. */
  readonly since: number;
  /** The waiting pod that is first in line. */
  readonly next: { readonly pod: PodRecord; readonly turn: Turn } | undefined;
  /** What is the matter with it, if no pod of it waits: it has none, or its gang is broken. */
  readonly trouble: Turn | undefined;
  /** When the first of its pods reaches its run limit, or its broken gang is interrupted. */
  readonly endsAt: number | undefined;
}

const placeOf = (next: WorkItem['next']): number => next?.turn.place ?? Number.MAX_SAFE_INTEGER;

export const isWaiting = ({ waiting, running }: WorkItem): boolean => waiting.length > 0 || running.length === 0;

/** By queue: what waits in order of turn, and then what only runs, oldest first. */
const byTurn = (a: WorkItem, b: WorkItem): number =>
  compareText(a.queue, b.queue) ||
  Number(!isWaiting(a)) - Number(!isWaiting(b)) ||
  placeOf(a.next) - placeOf(b.next) ||
  (b.next?.pod.priority ?? 0) - (a.next?.pod.priority ?? 0) ||
  a.since - b.since ||
  compareText(a.name, b.name);

/** What a reader knows beyond the pods themselves. */
export interface WorkContext {
  turnOf(pod: PodRecord): Turn;
  /** The queue that it waits in or is charged to, where that is not the one that its label names. */
  queueOf?(pod: PodRecord): string | undefined;
  readonly workloads?: Iterable<WorkloadRecord>;
  /** As the status lists them. */
  readonly recovering?: readonly BrokenEntry[] | undefined;
}

function itemOf(
  pods: readonly [PodRecord, ...PodRecord[]],
  queue: string,
  context: WorkContext,
  workloads: Workloads<never>,
): WorkItem {
  const [first] = pods;
  const waiting = pods.filter(({ gated }) => gated);
  const requests = new Map<string, bigint>();
  const submittedAt = first.workloadRef && workloads.peek(first.workloadRef).submittedAt(first.group.kind === 'lone');
  let [since, next]: [number, WorkItem['next']] = [submittedAt ?? Infinity, undefined];
  for (const pod of pods) {
    addTo(requests, pod.requests);
    since = Math.min(since, pod.queuedAt);
    const own = pod.gated ? { pod, turn: context.turnOf(pod) } : undefined;
    if (own && (!next || placeOf(own) < placeOf(next))) next = own;
  }
  const [{ namespace, user }, running] = [first, pods.filter(({ gated }) => !gated)];
  const trouble = context.recovering?.find(({ groupId }) => running.some((pod) => pod.groupId === groupId));
  const brokenUntil = trouble?.until === undefined ? Infinity : Date.parse(trouble.until);
  const end = running.reduce((first, pod) => Math.min(first, endOf(pod)), brokenUntil);
  const endsAt = end < Infinity ? end : undefined;
  return { ...workloadOf(first), namespace, queue, user, waiting, running, requests, since, next, trouble, endsAt };
}

export function turnWithoutPods({ interruptedBy }: WorkloadRecord): Turn {
  if (!interruptedBy)
    return {
      reason: 'NoPods',
      figures: 'it has no pod at present',
      remedy: 'Its controller makes them. If this lasts, see its Events.',
    };
  const figures = `podgate has suspended it under the rule ${interruptedBy}`;
  return {
    reason: 'Interrupted',
    figures,
    remedy: 'It is resumed once its old pods are gone, and then waits with its age.',
  };
}

/** Between its old pods and its new ones, interrupted work has only its workload to show. */
function itemWithoutPods(record: WorkloadRecord): WorkItem[] {
  const { ref, parent, queue = '', user, state, hasStatus, interruptedBy, submittedAt: since } = record;
  const isRun =
    kindNamed(ref.kind)?.runs === 'toCompletion' && (!parent || kindNamed(parent.kind)?.runs === 'onSchedule');
  // Only a workload whose pods are queued has a user.
  const isExpected = isRun && state === 'active' && hasStatus && (queue !== '' || user !== undefined);
  if (!(interruptedBy ?? isExpected)) return [];
  const { kind, name, namespace } = ref;
  const pods = { waiting: [], running: [], requests: NOTHING, next: undefined, endsAt: undefined };
  return [{ kind, name, namespace, queue, user: user ?? '', since, trouble: turnWithoutPods(record), ...pods }];
}

/** One item a workload. A gated pod that is being deleted will never run, and is left out. */
export function workOf(pods: Iterable<PodRecord>, context: WorkContext): WorkItem[] {
  const [records, workloads] = [[...(context.workloads ?? [])], new Workloads<never>()];
  for (const record of records) workloads.apply({ kind: 'workload', ref: record.ref, record });
  const items = new Map<string, { queue: string; members: [PodRecord, ...PodRecord[]] }>();
  const withPods = new Map<string | undefined, PodRecord['workloadRef']>();
  for (const stored of pods) {
    const pod = stored.workloadRef && stored.gated ? workloads.peek(stored.workloadRef).termsFor(stored) : stored;
    // One whose pods have finished by themselves is about to be over.
    if (pod.deletedAt === undefined || !(pod.outcome ?? pod.gated)) withPods.set(pod.workloadRef?.key, pod.workloadRef);
    if (pod.outcome || (pod.gated && pod.deletedAt !== undefined)) continue;
    const { kind, name } = workloadOf(pod);
    const queue = context.queueOf?.(pod) ?? pod.queue;
    const key = `${pod.namespace}/${queue}/${kind}/${name}`;
    const known = items.get(key);
    if (known) known.members.push(pod);
    else items.set(key, { queue, members: [pod] });
  }
  const shown = new Set(
    [...withPods.values()].flatMap((ref) => (ref ? workloads.peek(ref).lineage : [])).map(({ ref }) => ref.key),
  );
  return [
    ...[...items.values()].map(({ queue, members }) => itemOf(members, queue, context, workloads)),
    ...records.flatMap((record) => (shown.has(record.ref.key) ? [] : itemWithoutPods(record))),
  ].sort(byTurn);
}
