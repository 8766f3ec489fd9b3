import type { Policy, QueuePolicy } from '../config/policy.ts';
import { GATE } from '../keys.ts';
import { recordOf, type PodRecord } from '../pods/record.ts';
import type { Decision, ReleaseDecision } from '../quota/decision.ts';
import { Engine } from '../quota/engine.ts';
import { explain, type Wait } from '../quota/reasons.ts';
import { Timers } from '../quota/timers.ts';
import { leafOf, type Job } from './job.ts';

/** One try at a job. An eviction ends it, and the next starts the work from zero. */
export interface Attempt {
  readonly job: Job;
  readonly queue: string;
  readonly queuedAt: number;
  releasedAt: number | undefined;
  endedAt: number | undefined;
  evicted: boolean;
  /** Why it still waited when nothing was left to happen. */
  stuck: Wait | undefined;
}

export interface Replay {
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
const NO_GATES: readonly string[] = [];
const STEPS_A_REPORT = 1024;

/** A row has no namespace, so every queue is opened to all of them. */
function openToAll(policy: Policy): Policy {
  const copies = new Map<QueuePolicy, QueuePolicy>();
  const open = (queue: QueuePolicy): QueuePolicy => {
    const copy = copies.get(queue) ?? { ...queue, parent: queue.parent && open(queue.parent), namespaces: ['*'] };
    copies.set(queue, copy);
    return copy;
  };
  const queues = new Map([...policy.queues].map(([name, queue]) => [name, open(queue)]));
  return { ...policy, queues, aliases: new Map() };
}

/** A cluster with nodes to spare, where every write succeeds and pods start and stop at once. */
class VirtualCluster {
  readonly attempts: Attempt[] = [];
  lastEnd = -Infinity;
  #ids = 0;
  readonly #engine = new Engine(() => `id-${++this.#ids}`);
  /** By group key. */
  readonly #live = new Map<string, Live>();
  readonly #finishes = new Timers<string>();
  #wakeAt = Infinity;

  constructor(policy: Policy, now: number) {
    this.#engine.setNamespace(NAMESPACE, {});
    this.#engine.setPolicy(openToAll(policy), now);
  }

  get nextAt(): number {
    return Math.min(this.#wakeAt, this.#finishes.next());
  }

  submit(job: Job, queue: string, now: number): void {
    // The engine breaks a tie in age by key, so keys sort in the order of submission.
    const key = String(this.attempts.length).padStart(10, '0');
    const { size: groupSize, priority, requests } = job;
    const group: PodRecord['group'] = { kind: groupSize > 1 ? 'named' : 'lone', key };
    const uids: string[] = [];
    for (let i = 0; i < groupSize; i++) {
      const uid = groupSize > 1 ? `${key}-${String(i).padStart(6, '0')}` : key;
      uids.push(uid);
      const pod = { ...TEMPLATE, uid, name: uid, queue, group, groupSize, priority, requests, queuedAt: now };
      this.#engine.setPod(pod, now);
    }
    const attempt = {
      job,
      queue,
      queuedAt: now,
      releasedAt: undefined,
      endedAt: undefined,
      evicted: false,
      stuck: undefined,
    };
    this.attempts.push(attempt);
    this.#live.set(key, { attempt, uids });
  }

  /** Ends the jobs that are due, and carries out what the engine decides until it has no more to say. */
  settle(now: number): void {
    for (let key; (key = this.#finishes.takeDue(now));) this.#end(key, now);
    for (let busy = true; busy;) {
      const { decisions, wakeAt } = this.#engine.decide(now);
      for (const decision of decisions) this.#carryOut(decision, now);
      this.#wakeAt = wakeAt;
      busy = decisions.length > 0 || wakeAt <= now;
    }
  }

  explainTheRest(now: number): void {
    for (const { attempt, uids } of this.#live.values()) attempt.stuck = explain(this.#engine, uids[0] ?? '', now);
  }

  /** Pods are scheduled at once and no eviction is called off, so only releases and evictions are decided. */
  #carryOut(decision: Decision, now: number): void {
    if (decision.kind === 'release') this.#release(decision, now);
    if (decision.kind !== 'evict') return;
    for (const { group } of decision.victims.flatMap(({ pods }) => pods)) {
      const attempt = this.#end(group.key, now);
      if (!attempt) continue;
      attempt.evicted = true;
      this.submit(attempt.job, attempt.queue, now);
    }
  }

  #release({ pod, groupId, flavor }: ReleaseDecision, now: number): void {
    const attempt = this.#live.get(pod.group.key)?.attempt;
    if (!attempt) return;
    attempt.releasedAt = now;
    this.#finishes.set(pod.group.key, now + attempt.job.duration);
    this.#engine.setPod(
      {
        ...pod,
        groupId,
        flavor: flavor?.name,
        admittedAt: now,
        gates: NO_GATES,
        gated: false,
        scheduled: true,
        started: true,
      },
      now,
    );
  }

  #end(key: string, now: number): Attempt | undefined {
    const live = this.#live.get(key);
    if (!live) return undefined;
    this.#live.delete(key);
    this.#finishes.set(key, Infinity);
    for (const uid of live.uids) this.#engine.removePod(uid, now);
    live.attempt.endedAt = this.lastEnd = now;
    return live.attempt;
  }
}

/** Runs the jobs through the engine in virtual time. `onProgress` is told, now and then, how many were submitted. */
export function replay(policy: Policy, jobs: readonly Job[], onProgress?: (submitted: number) => void): Replay {
  const arrivals = jobs.map((job) => ({ job, queue: leafOf(job, policy) })).sort((a, b) => a.job.submit - b.job.submit);
  const start = arrivals[0]?.job.submit ?? 0;
  const cluster = new VirtualCluster(policy, start);
  let [now, submitted] = [start, 0];
  for (let step = 1; submitted < arrivals.length || cluster.nextAt < Infinity; step++) {
    const next = arrivals[submitted];
    // What ends at an instant makes room before what is submitted then.
    if (next && next.job.submit < cluster.nextAt) {
      cluster.submit(next.job, next.queue, (now = next.job.submit));
      submitted++;
    } else now = cluster.nextAt;
    cluster.settle(now);
    if (step % STEPS_A_REPORT === 0) onProgress?.(submitted);
  }
  cluster.explainTheRest(now);
  return {
    policy,
    attempts: cluster.attempts,
    start,
    end: Math.max(cluster.lastEnd, arrivals.at(-1)?.job.submit ?? 0),
  };
}
