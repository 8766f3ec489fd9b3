import { setTimeout as sleep } from 'node:timers/promises';
import { addNode, nodePath } from '../../deploy/sandbox/nodes.ts';
import { buildPod, podPath, setPhase } from '../../deploy/sandbox/pods.ts';
import { hasCode } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';

/** One kind of work. Its pods go in the namespace that has the queue's name. */
export interface Work {
  weight: number;
  queues: string[];
  sizes: number[];
  /** Each member draws one. */
  requests: Record<string, string | number>[];
  priorities?: number[];
  /** Grouped by a controller instead of a label. */
  owned?: boolean;
  /** The first member fails once the group runs, and is replaced. */
  losesMember?: boolean;
  annotations?: Record<string, string>;
  /** Each group draws one set. */
  labels?: Record<string, string>[];
  /** Each group draws one ResourceClaimTemplate, which all its members name. */
  templates?: string[];
  /** Default 300. */
  longestRunMs?: number;
  /** It arrives this much later than the work drawn with it, and so finds that work running. */
  lateMs?: number;
}

/** A linear congruential generator: the same seed draws the same work and the same faults. */
export function seeded(seed: number) {
  let state = seed >>> 0;
  const next = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  return { next, pick: (items) => items[Math.floor(next() * items.length)] };
}

/** Groups that hold exactly `total` pods, replacements included. */
export function drawGroups(mix: Work[], total: number, { next, pick }) {
  const weighted = mix.flatMap((work) => Array(work.weight).fill(work));
  const groups = [];
  for (let left = total; left > 0;) {
    const {
      queues,
      sizes,
      requests,
      priorities = [0],
      owned,
      losesMember,
      annotations,
      labels: labelSets,
      templates,
      longestRunMs = 300,
      lateMs = 0,
    } = pick(weighted);
    const [name, queue, priority] = [`g${groups.length}`, pick(queues), pick(priorities)];
    const size = Math.min(pick(sizes), left);
    const owner = { apiVersion: 'batch/v1', kind: 'Job', name, uid: `uid-${name}`, controller: true };
    const grouping = size > 1 && { groupSize: size, group: owned ? undefined : name };
    const metadata = { namespace: queue, ...(owned && { ownerReferences: [owner] }) };
    const labels = labelSets && pick(labelSets);
    const spec = templates && { resourceClaims: [{ name: 'claim', resourceClaimTemplateName: pick(templates) }] };
    const member = (suffix, requests) =>
      buildPod(`${name}-${suffix}`, { queue, priority, requests, labels, annotations, metadata, spec, ...grouping });
    const asks = Array.from({ length: size }, () => pick(requests));
    const members = asks.map((ask, index) => member(index, ask));
    const replacement = losesMember && size < left ? member('again', asks[0]) : undefined;
    const count = size + (replacement ? 1 : 0);
    const timing = { lateMs, gapMs: next() * 60, runMs: next() * longestRunMs };
    groups.push({ members, replacement, count, ...timing, succeeds: next() < 0.3 });
    left -= count;
  }
  return groups;
}

const nameOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;

/** Plays the users, their controllers and the kubelet. It learns of releases from the auditor's watch. */
export class Workload {
  /** What is waited for, with its state, for the report of a run that is stuck. */
  waiting = new Map();
  retries = 0;
  /** For each group that waits, what to call when one member that it lacks is released. */
  #onRelease = new Map();
  #ran = new Set();
  #running = new Set();
  #extras = new Set();
  /** The pods that are created again whenever they are gone, each with its latest creation. */
  #wanted = new Map();

  constructor(
    protected client,
    private auditor,
    protected ended: AbortController,
  ) {
    auditor.on('released', (name) => {
      if (!this.#extras.has(name)) this.#ran.add(name);
      this.#running.add(name);
      this.#onRelease.get(name)?.();
      this.#onRelease.delete(name);
      this.waiting.delete(name);
    });
    auditor.on('gone', (name) => {
      this.#running.delete(name);
      if (this.#wanted.has(name)) this.#want(this.#wanted.get(name).pod);
    });
  }

  /** How many pods have been released. A victim and its replacements count once. */
  get ran() {
    return this.#ran.size;
  }

  /** How often a workload has made all its pods again of its own accord. */
  get restarts() {
    return 0;
  }

  /** Members arrive one by one, and none ends before all run, as in a training job. An eviction restarts the run. */
  async play({ members, replacement, lateMs, gapMs, runMs, succeeds }) {
    await Promise.all(members.map((pod, index) => sleep(lateMs + index * gapMs).then(() => this.#want(pod))));
    if (replacement) {
      await this.#untilRunning(members);
      await this.#abandon([members[0]]);
      await this.insist(() => setPhase(this.client, members[0], 'Failed'), 404);
      this.#want(replacement);
    }
    const alive = replacement ? [replacement, ...members.slice(1)] : members;
    do {
      await this.#untilRunning(alive);
      await sleep(runMs);
    } while (this.#missing(alive));
    await this.#abandon(alive);
    if (succeeds) for (const pod of alive) await this.insist(() => setPhase(this.client, pod, 'Succeeded'), 404);
    for (const pod of new Set([...alive, ...members])) await this.insist(() => this.client.delete(podPath(pod)), 404);
  }

  /** Creates a pod of one CPU that is not replaced and does not count in `ran`. Returns a test of whether it runs. */
  async addExtra(name, queue, priority) {
    const pod = buildPod(name, { queue, priority, metadata: { namespace: queue } });
    this.#extras.add(nameOf(pod));
    await this.insist(() => this.client.create(resourcePath('v1/pods', { namespace: queue }), pod), 409);
    return () => this.#running.has(nameOf(pod));
  }

  async removeExtra(name, namespace) {
    await this.insist(() => this.client.delete(resourcePath('v1/pods', { namespace, name })), 404);
  }

  /** Fills a queue of one CPU with a victim. That never ends by itself, so only an eviction lets its preemptor run. */
  async startContest(queue, serial) {
    let preemptorRuns;
    return {
      victimRuns: await this.addExtra(`victim-${serial}`, queue, 0),
      preempt: async () => void (preemptorRuns = await this.addExtra(`preemptor-${serial}`, queue, 1)),
      isDecided: () => preemptorRuns(),
      end: () => this.removeExtra(`preemptor-${serial}`, queue),
    };
  }

  /** Takes a node away for `ms` with its pods, as a node's deletion does. Those that are wanted come again. */
  async loseNode(node, ms) {
    await this.insist(() => this.client.delete(nodePath(node.name)), 404);
    for (const [namespace, pod] of this.auditor.pinnedTo(node.name).map((id) => id.split('/')))
      await this.removeExtra(pod, namespace);
    await sleep(ms);
    await this.addNode(node);
  }

  async addNode({ name, ...options }) {
    await this.insist(() => addNode(this.client, name, options), 409);
  }

  #want(pod) {
    const create = { method: 'POST', path: resourcePath('v1/pods', { namespace: pod.metadata.namespace }), body: pod };
    const created = Promise.resolve(this.#wanted.get(nameOf(pod))?.created)
      .then(() => this.insist(() => this.client.send(create), 409))
      .catch((error) => this.ended.abort(error));
    this.#wanted.set(nameOf(pod), { pod, created });
  }

  /** On return, none of these pods will be created again. */
  async #abandon(pods) {
    const creations = pods.map((pod) => this.#wanted.get(nameOf(pod)).created);
    for (const pod of pods) this.#wanted.delete(nameOf(pod));
    await Promise.all(creations);
  }

  #missing(pods) {
    return pods.map(nameOf).find((name) => !this.#running.has(name));
  }

  async #untilRunning(pods) {
    for (let name; (name = this.#missing(pods));) {
      this.waiting.set(name, 'not released');
      await new Promise((resolve) => this.#onRelease.set(name, resolve));
    }
  }

  /** Outlasts a dead API server or webhook. `done` is the code that shows that an earlier try took effect. */
  protected async insist(send, done?) {
    for (; ; this.retries++) {
      this.ended.signal.throwIfAborted();
      try {
        return await send();
      } catch (error) {
        if (hasCode(error, done)) return;
        if (!hasCode(error, 0, 429, 500, 503, 504)) throw error;
        await sleep(500);
      }
    }
  }
}
