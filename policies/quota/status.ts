import { max } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { Engine } from './engine.ts';
import { isAlive } from './member.ts';
import type { Queue } from './queue.ts';
import { tally } from './collections.ts';
import { REASONS, type Reason } from './reason-traits.ts';
import type { Wait } from './reasons.ts';
import { compareWaiting, type Waiting } from './survey.ts';

/** Amounts are quantities. A parent's are the totals of its subtree. */
export interface ResourceStatus {
  readonly resource: string;
  readonly flavor?: string | undefined;
  readonly quota: string;
  readonly used: string;
  readonly borrowed: string;
}

/** Gated members of one group that wait for one reason. */
export interface LineEntry extends Wait {
  readonly groupId?: string | undefined;
  /** From 1. */
  readonly place: number;
  readonly pods: number;
  readonly since: string;
  readonly priority: number;
}

export interface QueueStatus {
  readonly name: string;
  readonly parent?: string | undefined;
  readonly resources: ResourceStatus[];
  readonly paused: boolean;
  /** Its own pods, not its children's. */
  running: number;
  waiting: number;
  oldestSince?: string | undefined;
  reasons: { readonly reason: Reason; readonly pods: number }[];
  /** The head of its line. */
  line: LineEntry[];
}

/** What every user of the cluster may know. It names no pod. */
export interface Status {
  readonly version: 1;
  readonly policyProblem?: string | undefined;
  /** Live pods whose queue is not in the policy. */
  readonly strayPods?: number;
  /** How many queues did not fit in the ConfigMap. */
  readonly omittedQueues?: number;
  readonly queues: QueueStatus[];
}

/** What the pods at and below a queue are charged in the slot of that index, and what quota they have. No claim counts. */
export function totalsOf(queue: Queue, index: number): { quota: bigint; used: bigint } {
  const account = queue.ledger[index];
  if (!account) return { quota: 0n, used: 0n };
  let [quota, used] = [account.bounds.quota, account.used];
  for (const { claimed } of queue.tree.claimants) used -= claimed.get(account) ?? 0n;
  for (const child of queue.children) {
    const below = totalsOf(child, index);
    const { used: booked = 0n, keeps = 0n } = child.ledger[index] ?? {};
    quota += below.quota;
    used += below.used - max(0n, booked - keeps);
  }
  return { quota, used };
}

function resourcesOf(queue: Queue): ResourceStatus[] {
  return queue.ledger.flatMap((account, index) => {
    const { resource, flavor } = account.slot;
    const { quota, used } = totalsOf(queue, index);
    if (!isCharged(queue, index) && quota === 0n) return [];
    return {
      resource,
      flavor,
      quota: formatQuantity(quota, resource),
      used: formatQuantity(used, resource),
      borrowed: formatQuantity(max(0n, used - quota), resource),
    };
  });
}

const isCharged = ({ accounts, ledger, children }: Queue, index: number): boolean =>
  children.length > 0 ? children.some((child) => isCharged(child, index)) : accounts.some((a) => a === ledger[index]);

const LINE = { aQueue: 20, inAll: 200 };

function entryOf({ group, cohort, wait }: Waiting, index: number): LineEntry {
  const { members, sample } = cohort;
  const since = new Date(members[0]?.pod.queuedAt ?? 0).toISOString();
  // A refusal is in another's words, which often name the pod.
  const figures =
    wait.reason === 'ReleaseRefused' ? "the API server refused the release; the pod's Event says why" : wait.figures;
  const groupId = group.id ?? members[0]?.groupId;
  return { groupId, place: index + 1, pods: members.length, since, priority: sample.priority, ...wait, figures };
}

interface LineSummary {
  readonly reasons: Map<Reason, number>;
  readonly head: Waiting[];
  oldest: number;
}

/** Each queue's waiting line, summed up one wait at a time, so that a long backlog can be taken in parts. */
export class Lines {
  readonly byQueue = new Map<string, LineSummary>();

  constructor(waits: Iterable<Waiting> = []) {
    for (const waiting of waits) this.add(waiting);
  }

  add(waiting: Waiting): void {
    const name = waiting.group.queue?.policy.name;
    if (name === undefined) return;
    const line = this.byQueue.get(name) ?? { reasons: new Map<Reason, number>(), head: [], oldest: Infinity };
    this.byQueue.set(name, line);
    const { head } = line;
    const { members } = waiting.cohort;
    tally(line.reasons, waiting.wait.reason, members.length);
    line.oldest = Math.min(line.oldest, members[0]?.pod.queuedAt ?? Infinity);
    const last = head.at(LINE.aQueue - 1);
    if (last && compareWaiting(waiting, last) >= 0) return;
    head.splice(head.findLastIndex((other) => compareWaiting(other, waiting) <= 0) + 1, 0, waiting);
    head.length = Math.min(head.length, LINE.aQueue);
  }
}

function describeLine(status: QueueStatus, { reasons, head, oldest }: LineSummary, length: number): void {
  status.reasons = REASONS.flatMap((reason) => (reasons.has(reason) ? { reason, pods: reasons.get(reason) ?? 0 } : []));
  status.oldestSince = oldest < Infinity ? new Date(oldest).toISOString() : undefined;
  const current = head.filter(({ group, cohort }) => group.cohorts.includes(cohort));
  status.line = current.slice(0, length).map(entryOf);
}

export function statusOf({ books, roster }: Engine, { byQueue } = new Lines()): Status {
  const queues = new Map<Queue | undefined, QueueStatus>();
  for (const [name, queue] of books.queues) {
    const parent = queue.parent?.policy.name;
    queues.set(queue, {
      name,
      parent,
      resources: resourcesOf(queue),
      paused: queue.policy.paused,
      running: 0,
      waiting: 0,
      reasons: [],
      line: [],
    });
  }
  let strayPods = 0;
  for (const { queue, cohorts } of roster.groups.values()) {
    const status = queues.get(queue);
    for (const { state, members } of cohorts) {
      if (!queue && isAlive(state)) strayPods += members.length;
      if (!status) continue;
      if (state === 'running' || state === 'leaving') status.running += members.length;
      if (state === 'waiting' || state === 'held') status.waiting += members.length;
    }
  }
  const length = Math.min(LINE.aQueue, Math.floor(LINE.inAll / byQueue.size));
  for (const status of queues.values()) {
    const line = byQueue.get(status.name);
    if (line && status.waiting > 0) describeLine(status, line, length);
  }
  return { version: 1, strayPods, queues: [...queues.values()] };
}
