// The built engine, since the loader that runs these sources slows down every closure.
import { UNIT } from '../../dist/policies/pods/quantity.js';
import { loneGroup } from '../../dist/policies/pods/identity.js';
import { recordOf } from '../../dist/policies/workloads/pod-record.js';
import { VirtualCluster } from '../../dist/policies/engine/virtual-cluster.js';
import { parent, podOf, policyOf, queue } from '../support/engine.ts';
import { collectGarbage } from './meters.ts';

export interface Shape {
  pods: number;
  queues: number;
  /** Queues a tree. */
  leaves: number;
  /** The backlog has waited out `backfillFor`, so its oldest pods hold their queues up. */
  overdue?: boolean;
  /** Pods come in five sizes, as they do from a few templates. Otherwise no two are alike. */
  alike?: boolean;
}

const HOUR_MS = 3_600_000;
const ROUND_MS = 1000;
const template = recordOf(podOf('q/pod', { cpu: 1 }, { gates: ['podgate.dev/admission'] }));

/** Trees of two levels in which half of all quota is a pool, with every preemption rule on. */
function policyFor(queues: number, leaves: number) {
  const preemption = { lowerPriority: true, reclaim: true, fairShare: true, lowerPriorityBorrowers: true, after: '0s' };
  const names = Array.from({ length: queues }, (_, i) => i);
  return policyOf(
    ...names
      .filter((i) => i % leaves === 0)
      .map((i) => parent(`t${i / leaves}`, { quota: { cpu: 16 * leaves, memory: `${64 * leaves}Gi` } })),
    ...names.map((i) =>
      queue(
        `q${i}`,
        { cpu: 16, memory: '64Gi' },
        { parent: `t${Math.floor(i / leaves)}`, weight: 1 + (i % 3), preemption },
      ),
    ),
  );
}

/** A full cluster in which a pod ends and another arrives, over and over. The engine decides after every event. */
class Load extends VirtualCluster {
  events = 0;
  /** The longest call of the engine, in milliseconds. */
  longest = 0;
  running = [];
  #seed = 1;
  #serial = 0;

  constructor(readonly shape: Shape) {
    super(performance.now());
    const decide = this.engine.decide.bind(this.engine);
    this.engine.decide = (...args) => {
      const began = performance.now();
      const decided = decide(...args);
      this.longest = Math.max(this.longest, performance.now() - began);
      return decided;
    };
    this.apply({ kind: 'policy', policy: policyFor(shape.queues, shape.leaves) });
    const first = this.now - shape.pods - (shape.overdue ? HOUR_MS : 0);
    for (let i = 0; i < shape.pods; i++) this.#submit(`q${i % shape.queues}`, first + i);
    // The queues fill as they would behind the real writer.
    this.mostWrites = 32;
    this.settle();
  }

  turn() {
    this.now = performance.now();
    const index = this.#random(this.running.length);
    const { uid, queue } = this.running[index];
    this.running[index] = this.running.at(-1);
    this.running.pop();
    if (!this.engine.view().members.has(uid)) return;
    this.apply({ kind: 'podGone', uid }).settle();
    this.#submit(queue).settle();
    this.events += 2;
  }

  write(decision) {
    super.write(decision);
    if (decision.kind === 'release') this.events += Number(this.running.push(decision.pod) > 0);
    for (const { queue } of (decision.victims ?? []).flatMap(({ pods }) => pods)) {
      this.#submit(queue);
      this.events += 2;
    }
  }

  #random = (below: number) => (this.#seed = (this.#seed * 48271) % 2147483647) % below;

  #submit(queue: string, queuedAt = this.now) {
    const uid = `pod-${++this.#serial}`;
    const size = this.shape.alike ? this.#random(5) : undefined;
    const requests = new Map([
      ['cpu', BigInt(500 + (size === undefined ? this.#random(3500) : size * 875)) * 1_000_000n],
      ['memory', BigInt(2 ** 30 + (size === undefined ? this.#random(2 ** 30) : size * 2 ** 28) * 12) * UNIT],
      ['pods', UNIT],
    ]);
    const priority = this.#random(50) === 0 ? 1 : 0;
    const group = loneGroup('team', queue, uid);
    return this.apply({
      kind: 'pod',
      pod: { ...template, uid, name: uid, queue, group, requests, priority, queuedAt },
    });
  }
}

/** Events a second and the longest step, over one second after one of warming up. */
export function engineRate(shape: Shape) {
  // The last case's pods must not be collected on this one's time.
  collectGarbage();
  const load = new Load(shape);
  const [, timed] = ['warm', 'timed'].map(() => {
    const [began, before] = [performance.now(), load.events];
    load.longest = 0;
    while (performance.now() - began < ROUND_MS) load.turn();
    return { rate: ((load.events - before) * 1000) / (performance.now() - began), longest: load.longest };
  });
  load.longest = 0;
  load.apply({ kind: 'policy', policy: policyFor(shape.queues, shape.leaves) }).settle();
  return { ...timed, longestAfterEdit: load.longest };
}
