import { ensure, largest, tally } from '../../policies/collections.ts';
import { withQueues, type Flavor, type Policy } from '../../policies/config/policy.ts';
import { GATE } from '../../policies/keys.ts';
import { isDevice, type NodeRecord } from '../../policies/nodes/records.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import { needsOf, type Needs } from '../../policies/pods/needs.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { limitOf } from '../../policies/pods/run-limit.ts';
import type { Decision } from '../../policies/engine/decision.ts';
import { explainer } from '../../policies/explain/reasons.ts';
import { Timers } from '../../policies/timers.ts';
import { changesFor, VirtualCluster } from '../../policies/engine/virtual-cluster.ts';
import { leafOf, type Job } from './job.ts';
import { topologyOf } from './topology.ts';
import { withPercentages } from '../../policies/config/percentages.ts';
import { DAY_MS } from '../../policies/order/accounts.ts';
import { wait, type Wait } from '../../policies/published/reasons.ts';

/** One try at a job. An eviction ends it, and the next starts the work from zero. */
export interface Attempt {
  readonly job: Job;
  readonly queue: string;
  readonly queuedAt: number;
  releasedAt: number | undefined;
  endedAt: number | undefined;
  evicted: boolean;
  /** It was ended by its run limit, with work left to do. */
  outOfTime: boolean;
  /** Why it still waited when nothing was left to happen. */
  stuck: Wait | undefined;
}

export interface Replay {
  /** With its percentages worked out, and no window open. */
  readonly policy: Policy;
  /** In the order in which they were queued. */
  readonly attempts: readonly Attempt[];
  /** The first submission, and the last submission or end. */
  readonly start: number;
  readonly end: number;
}

interface Live {
  readonly attempt: Attempt;
  readonly uids: readonly string[];
}

const NAMESPACE = 'trace';
const TEMPLATE = recordOf({
  metadata: { namespace: NAMESPACE, annotations: {} },
  spec: { containers: [], schedulingGates: [{ name: GATE }] },
});
const STEPS_A_REPORT = 1024;
/** Every budget has started again by then, and every schedule of a month or less has come round. */
const A_MONTH_MS = 32 * DAY_MS;
/** A job starts from zero each time, so one that is longer than the time between two windows never ends. */
const MOST_WINDOWS = 50;
const NEVER_ENDS = wait(
  'Window',
  `windows interrupted it ${MOST_WINDOWS} times`,
  'Make it shorter than the time between two.',
);

const attemptAt = (job: Job, queue: string, queuedAt: number): Attempt => ({
  job,
  queue,
  queuedAt,
  releasedAt: undefined,
  endedAt: undefined,
  evicted: false,
  outOfTime: false,
  stuck: undefined,
});

/** A row has no namespace, so every queue is opened to all of them. */
const openToAll = (policy: Policy): Policy => ({
  ...withQueues(policy, (queue, parent) => ({ ...queue, parent, namespaces: ['*'] })),
  aliases: new Map(),
});

/** What each job in a queue with placement needs of the nodes. Throws for a topology that the policy lacks. */
export function needsOfJobs(policy: Policy, jobs: readonly Job[]): Map<Job, Needs | undefined> {
  const shared = new Map<Amounts, Map<string, Needs | null>>();
  const needs = new Map<Job, Needs | undefined>();
  for (const job of jobs) {
    const queue = policy.queues.get(leafOf(job, policy));
    if (!queue?.placement) continue;
    const alike = ensure(shared, job.requests, () => new Map<string, Needs | null>());
    const work = (): Needs | null => {
      // Clusters that taint their GPU nodes give this toleration to each pod that asks for a GPU.
      const tolerations = [...job.requests.keys()].filter(isDevice).map((key) => ({ key, operator: 'Exists' }));
      const annotations = topologyOf(job, queue, policy);
      return needsOf({ metadata: { annotations }, spec: { containers: [], tolerations } }) ?? null;
    };
    needs.set(job, ensure(alike, `${queue.name} ${job.topology ?? ''}`, work) ?? undefined);
  }
  return needs;
}

/** Plays the owners of a trace's jobs: it submits them, ends them when their time is up, and submits victims again. */
class Owners {
  readonly attempts: Attempt[] = [];
  lastEnd = -Infinity;
  readonly #cluster: VirtualCluster;
  /** By group key. */
  readonly #live = new Map<string, Live>();
  readonly #finishes = new Timers<string>();
  readonly #windowsMet = new Map<Job, number>();

  constructor(
    policy: Policy,
    now: number,
    nodes: readonly NodeRecord[] | undefined,
    private readonly needs: ReadonlyMap<Job, Needs | undefined>,
  ) {
    this.#cluster = new VirtualCluster(now, (decision) => this.#follow(decision));
    this.#cluster.withNodes(nodes && changesFor(nodes)).apply({ kind: 'policy', policy: openToAll(policy) });
  }

  /** Whether anything is left to happen. Windows and budgets would wake the engine for ever. */
  isBusy(lastDate: number): boolean {
    const isWaiting = this.#live.size > 0 && this.nextAt <= Math.max(lastDate, this.lastEnd) + A_MONTH_MS;
    return isWaiting || this.#finishes.next() < Infinity;
  }

  offered(resource: string, flavor: Flavor | undefined): bigint {
    return this.#cluster.engine.view().offered(resource, flavor);
  }

  get nextAt(): number {
    return Math.min(this.#cluster.wakeAt, this.#finishes.next());
  }

  /** A victim is made again by the same `owner`, and so keeps its place. */
  submit(job: Job, queue: string, now: number, owner?: PodRecord['owner']): void {
    this.#cluster.now = now;
    // The engine breaks a tie in age by key, so keys sort in the order of submission.
    const serial = String(this.attempts.length).padStart(10, '0');
    owner ??= { apiVersion: '', kind: '', name: '', uid: serial };
    const { size: groupSize, priority, requests, limit: maxRuntime, user = '' } = job;
    const group: PodRecord['group'] = groupSize > 1 ? { kind: 'owned', key: owner.uid } : { kind: 'lone', key: serial };
    const terms = { queue, group, owner, groupSize, priority, requests, needs: this.needs.get(job), maxRuntime, user };
    const uids: string[] = [];
    for (let i = 0; i < groupSize; i++) {
      const uid = groupSize > 1 ? `${serial}-${String(i).padStart(6, '0')}` : serial;
      uids.push(uid);
      const pod = { ...TEMPLATE, uid, name: uid, ...terms, queuedAt: now };
      this.#cluster.apply({ kind: 'pod', pod });
    }
    const attempt = attemptAt(job, queue, now);
    this.attempts.push(attempt);
    this.#live.set(group.key, { attempt, uids });
  }

  /** Ends the jobs that are due, and carries out what the engine decides until it has no more to say. */
  settle(now: number): void {
    this.#cluster.now = now;
    for (const key of this.#finishes.due(now)) this.#end(key, now);
    this.#cluster.settle();
  }

  explainTheRest(now: number): void {
    const explain = explainer(this.#cluster.engine.view(), now);
    for (const { attempt, uids } of this.#live.values()) attempt.stuck = explain(uids[0] ?? '');
  }

  #follow(decision: Decision): void {
    const { now } = this.#cluster;
    if (decision.kind === 'release') {
      const { key } = decision.pod.group;
      const attempt = this.#live.get(key)?.attempt;
      if (attempt) {
        const limit = limitOf(decision.pod, decision.maxRuntime);
        attempt.releasedAt = now;
        attempt.outOfTime = attempt.job.duration > limit;
        this.#finishes.set(key, now + Math.min(attempt.job.duration, limit));
      }
    }
    for (const { pods, rule } of decision.kind === 'evict' ? decision.victims : []) {
      const [pod] = pods;
      const attempt = pod && this.#end(pod.group.key, now);
      if (!attempt) continue;
      attempt.evicted = true;
      attempt.outOfTime = false;
      if (rule === 'window') tally(this.#windowsMet, attempt.job, 1);
      if (this.#windowsMet.get(attempt.job) !== MOST_WINDOWS) this.submit(attempt.job, attempt.queue, now, pod.owner);
      else this.attempts.push({ ...attemptAt(attempt.job, attempt.queue, now), stuck: NEVER_ENDS });
    }
  }

  #end(key: string, now: number): Attempt | undefined {
    const live = this.#live.get(key);
    if (!live) return undefined;
    this.#live.delete(key);
    this.#finishes.set(key, Infinity);
    for (const uid of live.uids) this.#cluster.apply({ kind: 'podGone', uid });
    live.attempt.endedAt = this.lastEnd = now;
    return live.attempt;
  }
}

/**
 * Runs the jobs through the engine in virtual time. `onProgress` is told, now and then, how many were submitted. With no
 * `nodes`, quota alone decides.
 */
export function replay(
  policy: Policy,
  jobs: readonly Job[],
  onProgress?: (submitted: number) => void,
  nodes?: readonly NodeRecord[],
): Replay {
  const arrivals = jobs.map((job) => ({ job, queue: leafOf(job, policy) })).sort((a, b) => a.job.submit - b.job.submit);
  const start = arrivals[0]?.job.submit ?? 0;
  const owners = new Owners(policy, start, nodes, needsOfJobs(policy, nodes ? jobs : []));
  const ends = policy.windows.flatMap(({ starts, lasts }) => (typeof starts === 'number' ? starts + lasts : []));
  const lastDate = largest([...ends, arrivals.at(-1)?.job.submit ?? 0], Number);
  let now = start;
  let submitted = 0;
  for (let step = 1; submitted < arrivals.length || owners.isBusy(lastDate); step++) {
    const next = arrivals[submitted];
    // What ends at an instant makes room before what is submitted then.
    if (next && next.job.submit < owners.nextAt) {
      owners.submit(next.job, next.queue, (now = next.job.submit));
      submitted++;
    } else now = owners.nextAt;
    owners.settle(now);
    if (step % STEPS_A_REPORT === 0) onProgress?.(submitted);
  }
  owners.explainTheRest(now);
  return {
    policy: nodes ? withPercentages(policy, (resource, flavor) => owners.offered(resource, flavor)) : policy,
    attempts: owners.attempts,
    start,
    end: Math.max(owners.lastEnd, arrivals.at(-1)?.job.submit ?? 0),
  };
}
