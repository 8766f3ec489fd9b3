import { setTimeout as sleep } from 'node:timers/promises';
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
    const { queues, sizes, requests, priorities = [0], owned, losesMember } = pick(weighted);
    const [name, queue, priority] = [`g${groups.length}`, pick(queues), pick(priorities)];
    const size = Math.min(pick(sizes), left);
    const owner = { apiVersion: 'batch/v1', kind: 'Job', name, uid: `uid-${name}`, controller: true };
    const grouping = size > 1 && { groupSize: size, group: owned ? undefined : name };
    const metadata = { namespace: queue, ...(owned && { ownerReferences: [owner] }) };
    const member = (suffix, requests) =>
      buildPod(`${name}-${suffix}`, { queue, priority, requests, metadata, ...grouping });
    const asks = Array.from({ length: size }, () => pick(requests));
    const members = asks.map((ask, index) => member(index, ask));
    const replacement = losesMember && size < left ? member('again', asks[0]) : undefined;
    const count = size + (replacement ? 1 : 0);
    groups.push({ members, replacement, count, gapMs: next() * 60, runMs: next() * 300, succeeds: next() < 0.3 });
    left -= count;
  }
  return groups;
}

/** Plays the users, their controllers and the kubelet. It learns of releases from the auditor's watch. */
export class Workload {
  /** The pods that were created and have not been released. */
  waiting = new Map();
  ran = 0;
  retries = 0;

  constructor(
    private client,
    auditor,
    private signal: AbortSignal,
  ) {
    auditor.on('released', (name) => this.waiting.get(name)?.(true));
    auditor.on('gone', (name) => this.waiting.get(name)?.(false));
  }

  /** Members arrive one by one, and none ends before all run, as in a training job. */
  async play({ members, replacement, gapMs, runMs, succeeds }) {
    await Promise.all(members.map((pod, index) => sleep(index * gapMs).then(() => this.#run(pod))));
    if (replacement) {
      await this.#insist(() => setPhase(this.client, members[0], 'Failed'), 404);
      await this.#run(replacement);
    }
    await sleep(runMs);
    const alive = replacement ? [replacement, ...members.slice(1)] : members;
    if (succeeds) for (const pod of alive) await this.#insist(() => setPhase(this.client, pod, 'Succeeded'), 404);
    for (const pod of new Set([...alive, ...members])) await this.#insist(() => this.client.delete(podPath(pod)), 404);
  }

  /** A pod that someone deletes while it waits is created again. */
  async #run(pod) {
    const { namespace, name } = pod.metadata;
    const create = { method: 'POST', path: resourcePath('v1/pods', { namespace }), body: pod };
    for (let released = false; !released;) {
      const outcome = new Promise((resolve) => this.waiting.set(`${namespace}/${name}`, resolve));
      await this.#insist(() => this.client.send(create), 409);
      released = await outcome;
    }
    this.waiting.delete(`${namespace}/${name}`);
    this.ran++;
  }

  /** Outlasts a dead API server or webhook. `done` is the code that shows that an earlier try took effect. */
  async #insist(send, done) {
    for (; ; this.retries++) {
      this.signal.throwIfAborted();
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
