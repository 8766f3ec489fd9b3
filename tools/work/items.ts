import { compareText, ensure, firstBy } from '../../policies/collections.ts';
import { Workloads } from '../../policies/groups/workloads.ts';
import { addTo, NOTHING, raiseTo, type Amounts } from '../../policies/pods/amounts.ts';
import { countOf, type PodRecord } from '../../policies/pods/record.ts';
import { workloadOf, type WorkloadName, type WorkloadRef } from '../../policies/pods/workload.ts';
import { kindNamed } from '../../policies/workloads/kinds.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';
import type { Answer, AnswerReader } from './answers.ts';
import { parkedPodsOf } from '../../policies/workloads/stand-ins.ts';

/** The pods of one workload in one queue that have not finished. */
export interface WorkItem extends WorkloadName {
  readonly namespace: string;
  readonly queue: string;
  /** Empty if its pods have no stamp. */
  readonly user: string;
  /** For parked work, stand-ins. */
  readonly waiting: readonly PodRecord[];
  /** Released, whether or not they have started. */
  readonly running: readonly PodRecord[];
  /** Of all those pods together, or what they reserve if that is more. */
  readonly requests: Amounts;
  /** The same of those that are released. */
  readonly held: Amounts;
  /** When it was submitted. For a service or a sweep, when its oldest pod was created. */
  readonly since: number;
  readonly priority: number | undefined;
  /** The waiting pod that is first in line. */
  readonly next: { readonly pod: PodRecord; readonly answer: Answer } | undefined;
  /** What is the matter with it besides: it has no pod, or a released one does not run. */
  readonly trouble: Answer | undefined;
  /** When the first of its pods reaches its run limit, or its broken gang is interrupted. */
  readonly endsAt: number | undefined;
}

/** The worst is first. */
const TROUBLES = ['Recovering', 'NodeNotReady', 'PinLost', 'Unschedulable', 'OtherGate', 'Released', 'Starting'];

const placeOf = (next: WorkItem['next']): number =>
  next?.answer.place ?? 0.5 + (next?.answer.placeAfter ?? Number.MAX_SAFE_INTEGER);

export const isWaiting = ({ waiting, running }: WorkItem): boolean => waiting.length > 0 || running.length === 0;

export const isParked = ({ waiting }: WorkItem): boolean => waiting.some(({ standIn }) => standIn);

/** By queue: what waits in order of turn, and then what only runs, oldest first. */
const byTurn = (a: WorkItem, b: WorkItem): number =>
  compareText(a.queue, b.queue) ||
  Number(!isWaiting(a)) - Number(!isWaiting(b)) ||
  placeOf(a.next) - placeOf(b.next) ||
  (a.next && b.next ? (b.priority ?? 0) - (a.priority ?? 0) : 0) ||
  a.since - b.since ||
  compareText(a.name, b.name);

/** A group is charged what its pods request, or what one of them reserves if that is more. */
function chargeFor(pods: readonly PodRecord[]): Amounts {
  const reserving = new Set(pods.flatMap(({ group, reserve }) => (reserve.size > 0 ? group.key : [])));
  const total = new Map<string, bigint>();
  const none = (): [sum: Map<string, bigint>, reserve: Map<string, bigint>] => [new Map(), new Map()];
  const groups = new Map<string, ReturnType<typeof none>>();
  for (const pod of pods) {
    const { group, requests, reserve } = pod;
    const own = reserving.has(group.key) ? ensure(groups, group.key, none) : undefined;
    addTo(own?.[0] ?? total, requests, BigInt(countOf(pod)));
    if (own) raiseTo(own[1], reserve);
  }
  for (const [sum, reserve] of groups.values()) addTo(total, raiseTo(sum, reserve));
  return total;
}

/** Nothing, if they all run. A pod that is on its way out is no trouble while others stay. */
function troubleOf(released: readonly PodRecord[], reader: AnswerReader): Answer | undefined {
  const answers = released.map((pod) => reader.of(pod));
  const troubled = answers.filter(({ reason }) => TROUBLES.includes(reason));
  const worst = firstBy(troubled, (a, b) => TROUBLES.indexOf(a.reason) - TROUBLES.indexOf(b.reason));
  if (!worst) return answers.some(({ reason }) => reason === 'Running') ? undefined : answers[0];
  const { length } = troubled.filter(({ reason }) => reason === worst.reason);
  if (length === released.length) return worst;
  return { ...worst, figures: `${length} of ${released.length} pods: ${worst.figures}` };
}

function itemOf(
  pods: readonly [PodRecord, ...PodRecord[]],
  queue: string,
  reader: AnswerReader,
  workloads: Workloads<never>,
): WorkItem {
  const [first] = pods;
  const workload = first.workloadRef && workloads.peek(first.workloadRef);
  const waiting = pods.filter(({ gated }) => gated);
  const running = pods.filter(({ gated }) => !gated);
  const nexts = waiting.map((pod) => ({ pod, answer: reader.of(pod) }));
  const next = firstBy(nexts, (a, b) => placeOf(a) - placeOf(b));
  const submittedAt = workload?.submittedAt(first.group.kind === 'lone') ?? Infinity;
  const end = running.reduce((least, pod) => Math.min(least, reader.endOf(pod)), Infinity);
  const sample = next?.pod ?? first;
  return {
    ...workloadOf(first),
    namespace: first.namespace,
    queue,
    user: first.user,
    waiting,
    running,
    next,
    requests: chargeFor(pods),
    held: chargeFor(running),
    trouble: troubleOf(running, reader),
    since: pods.reduce((least, { queuedAt }) => Math.min(least, queuedAt), submittedAt),
    priority: (workload?.termsFor(sample) ?? sample).priority,
    endsAt: end < Infinity ? end : undefined,
  };
}

export function answerWithoutPods({ interruptedBy }: WorkloadRecord): Answer {
  if (!interruptedBy) {
    const remedy = 'Its controller makes them. If this lasts, see its Events.';
    return { reason: 'NoPods', figures: 'it has no pod at present', remedy };
  }
  const remedy = 'It is resumed once its old pods are gone, and then waits with its age.';
  return { reason: 'Interrupted', figures: `podgate has suspended it under the rule ${interruptedBy}`, remedy };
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
  const pods = { waiting: [], running: [], requests: NOTHING, held: NOTHING, next: undefined, endsAt: undefined };
  const trouble = answerWithoutPods(record);
  return [{ kind, name, namespace, queue, user: user ?? '', since, priority: undefined, trouble, ...pods }];
}

/** One item a workload. A gated pod that is being deleted will never run, and is left out. */
export function workOf(
  pods: Iterable<PodRecord>,
  reader: AnswerReader,
  records: readonly WorkloadRecord[] = [],
): WorkItem[] {
  const workloads = new Workloads<never>();
  for (const record of records) workloads.apply({ kind: 'workload', ref: record.ref, record });
  const items = new Map<string, { queue: string; members: [PodRecord, ...PodRecord[]] }>();
  const withPods = new Map<string, WorkloadRef>();
  for (const pod of [...pods, ...records.flatMap((record) => parkedPodsOf(record))]) {
    const { workloadRef: ref, outcome, gated, deletedAt } = pod;
    // One whose pods have finished by themselves is about to be over.
    if (ref && (deletedAt === undefined || !(outcome ?? gated))) withPods.set(ref.key, ref);
    if (outcome || (gated && deletedAt !== undefined)) continue;
    const { kind, name } = workloadOf(pod);
    const queue = reader.queueOf(pod);
    const key = `${pod.namespace}/${queue}/${kind}/${name}`;
    const known = items.get(key);
    if (known) known.members.push(pod);
    else items.set(key, { queue, members: [pod] });
  }
  const lineages = [...withPods.values()].flatMap((ref) => workloads.peek(ref).lineage);
  const shown = new Set(lineages.map(({ ref }) => ref.key));
  return [
    ...[...items.values()].map(({ queue, members }) => itemOf(members, queue, reader, workloads)),
    ...records.flatMap((record) => (shown.has(record.ref.key) ? [] : itemWithoutPods(record))),
  ].sort(byTurn);
}
