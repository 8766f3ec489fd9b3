import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
// The built engine, since the loader that runs these sources slows down every closure.
import { UNIT } from '../../dist/policies/pods/quantity.js';
import { loneGroup } from '../../dist/policies/pods/identity.js';
import { recordOf } from '../../dist/policies/pods/record.js';
import { Engine } from '../../dist/policies/quota/engine.js';
import { parent, podOf, policyOf, queue } from '../support/engine.ts';

export interface Shape {
  pods: number;
  queues: number;
  /** Queues a tree. */
  leaves: number;
  /** The backlog has waited out `backfillFor`, so its oldest pods hold their queues up. */
  overdue?: boolean;
  /** The engine's clock jumps a second at each turn, so the search for victims is never paced. */
  calm?: boolean;
}

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
const HOUR_MS = 3_600_000;
const ROUND_MS = 1000;
const template = recordOf(podOf('q/pod', { cpu: 1 }, { gates: ['podgate.dev/admission'] }));

/** Trees of two levels in which half of all quota is a pool, with every preemption rule on. */
function policyFor(queues: number, leaves: number) {
  const preemption = { lowerPriority: true, reclaim: true, fairShare: true };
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

/** A full cluster in which a pod ends and another arrives, over and over. No two pods are the same size. */
class Load {
  engine = new Engine(() => 'id');
  now = performance.now();
  events = 0;
  running = [];
  #seed = 1;
  #serial = 0;

  constructor(readonly shape: Shape) {
    this.engine.setPolicy(policyFor(shape.queues, shape.leaves), 0);
    const first = this.now - shape.pods - (shape.overdue ? HOUR_MS : 0);
    for (let i = 0; i < shape.pods; i++) this.engine.setPod(this.#pod(`q${i % shape.queues}`, first + i), this.now);
    this.#decide();
  }

  turn() {
    this.now = this.shape.calm ? this.now + 1000 : performance.now();
    const index = this.#random(this.running.length);
    const pod = this.running[index];
    this.running[index] = this.running.at(-1);
    this.running.pop();
    if (this.engine.roster.members.has(pod.uid)) this.#replace(pod);
  }

  #random = (below: number) => (this.#seed = (this.#seed * 48271) % 2147483647) % below;

  #pod(queue: string, queuedAt = this.now) {
    const uid = `pod-${++this.#serial}`;
    const requests = new Map([
      ['cpu', BigInt(500 + this.#random(3500)) * 1_000_000n],
      ['memory', BigInt(2 ** 30 + this.#random(2 ** 30) * 12) * UNIT],
      ['pods', UNIT],
    ]);
    const priority = this.#random(50) === 0 ? 1 : 0;
    return {
      ...template,
      uid,
      name: uid,
      queue,
      group: loneGroup('team', queue, uid),
      requests,
      priority,
      queuedAt,
    };
  }

  #replace({ uid, queue }) {
    this.engine.removePod(uid, this.now);
    this.#decide();
    this.engine.setPod(this.#pod(queue), this.now);
    this.#decide();
  }

  /** Follows each event, as the controller does at its least batched. */
  #decide() {
    this.events++;
    for (let wakeAt = this.now; wakeAt <= this.now;) {
      const ready = this.engine.decide(this.now);
      wakeAt = ready.wakeAt;
      for (const decision of ready.decisions) {
        if (decision.kind !== 'release') continue;
        const pod = { ...decision.pod, gates: [], gated: false, scheduled: true, groupId: 'id', admittedAt: this.now };
        this.running.push(pod);
        this.engine.setPod(pod, this.now);
        this.events++;
        wakeAt = this.now;
      }
      for (const { victims = [] } of ready.decisions)
        for (const { pods } of victims) pods.forEach((pod) => this.#replace(pod));
    }
  }
}

/** Events a second, over one second after one of warming up. */
export function engineRate(shape: Shape) {
  // The last case's pods must not be collected on this one's time.
  collectGarbage();
  const load = new Load(shape);
  // The engine looks for preemptions after every event of a burst, and paces itself in a sustained flood.
  while (!shape.calm && load.engine.preemption.wakeAt === Infinity && load.events < 20_000) load.turn();
  const [, rate] = ['warm', 'timed'].map(() => {
    const [began, before] = [performance.now(), load.events];
    while (performance.now() - began < ROUND_MS) load.turn();
    return ((load.events - before) * 1000) / (performance.now() - began);
  });
  return rate;
}
