import fc from 'fast-check';
import { expect } from 'vitest';
import { gatePod } from '../../policies/admission/mutate.ts';
import { recordOf } from '../../policies/pods/record.ts';
import { releasePatch } from '../../policies/pods/release.ts';
import { Engine } from '../../policies/quota/engine.ts';
import { applyPatch, isGated, isOver, podOf, policyOf, queue } from './engine.ts';

const QUEUES = ['a', 'b'];
const pick = fc.nat(50);
const step = (kind, fields = {}) => fc.record({ kind: fc.constant(kind), ...fields });
const quotas = fc.array(fc.record({ cpu: fc.nat(8), paused: fc.nat(7), strict: fc.boolean() }), {
  minLength: 2,
  maxLength: 2,
});

export const histories = fc.record({
  quotas,
  steps: fc.array(
    fc.oneof(
      {
        weight: 6,
        arbitrary: step('create', { queue: fc.nat(1), cpu: fc.nat(3), group: fc.nat(5), priority: fc.nat(1) }),
      },
      { weight: 6, arbitrary: step('deliver', { count: fc.nat(6) }) },
      {
        weight: 6,
        arbitrary: step('write', { pick, fate: fc.constantFrom('ok', 'ok', 'ok', 'lost', 'unsent', 'refused') }),
      },
      {
        weight: 3,
        arbitrary: step('end', { pick, how: fc.constantFrom('Succeeded', 'Failed', 'terminate', 'delete') }),
      },
      { weight: 1, arbitrary: step('resize', { pick, cpu: fc.nat(4) }) },
      { weight: 1, arbitrary: step('wait', { seconds: fc.constantFrom(1, 20, 70, 700) }) },
      { weight: 1, arbitrary: fc.oneof(step('edit', { quotas }), step('restart')) },
    ),
    { minLength: 30, maxLength: 120, size: 'max' },
  ),
});

export const cpuOf = (pod) => Number(pod.spec.containers[0].resources.requests.cpu);
export const queueOf = (pod) => pod.metadata.labels['podgate.dev/queue'];

/** An API server in memory whose watch lags and whose writes end in any order, and in any way. */
export class LaggingCluster {
  now = Date.UTC(2030, 0);
  pods = new Map();
  /** The pods as the engine has been shown them. */
  seen = new Map();
  events = [];
  writes = [];
  #serial = 0;

  constructor(quotas, audit) {
    this.audit = audit;
    this.engine = this.rebuilt();
    this.edit({ quotas });
  }

  run(step) {
    this.now++;
    this[step.kind](step);
    this.decide();
  }

  decide() {
    do {
      const { decisions: all, wakeAt } = this.engine.decide(this.now);
      const decisions = all.filter(({ kind }) => kind === 'release');
      this.wakeAt = wakeAt;
      this.writes.push(...decisions);
      this.audit(this, decisions);
    } while (this.wakeAt <= this.now);
  }

  rebuilt() {
    const engine = new Engine(() => `id-${++this.#serial}`);
    if (this.policy) engine.setPolicy(this.policy, this.now);
    for (const pod of [...this.pods.values()].reverse()) engine.setPod(recordOf(pod), this.now);
    return engine;
  }

  isCharged(pod) {
    return !isGated(pod) && !isOver(pod) && !(this.now >= Date.parse(pod.metadata.deletionTimestamp) + 300_000);
  }

  /** Delivers everything, lets every write succeed and every timer run. */
  calm() {
    for (let round = 0; this.events.length + this.writes.length > 0 || this.wakeAt < Infinity; round++) {
      expect(round).toBeLessThan(1000);
      if (this.writes.length > 0) this.run({ kind: 'write', pick: 0, fate: 'ok' });
      else if (this.events.length > 0) this.run({ kind: 'deliver', count: Infinity });
      else this.run({ kind: 'wait', seconds: Math.max(0, this.wakeAt - this.now) / 1000 });
    }
  }

  create({ queue, cpu, group, priority }) {
    const uid = `uid-${++this.#serial}`;
    const terms = [{}, {}, {}, { group: 'two', groupSize: 2 }, { group: 'open' }, { owner: 'job', groupSize: 3 }][
      group
    ];
    const pod = podOf(`${QUEUES[queue]}/${uid}`, { cpu }, { priority, ...terms });
    const idFor = ({ key }) => this.engine.roster.liveId(key, this.now) ?? `id-${++this.#serial}`;
    applyPatch(pod, gatePod({ pod, namespace: { name: 'team', labels: {} }, now: this.now, idFor }));
    Object.assign(pod.metadata, { uid, generation: 1 });
    this.pods.set(uid, pod);
    this.#changed(uid);
  }

  deliver({ count }) {
    for (const [uid, pod] of this.events.splice(0, count)) {
      if (pod) this.engine.setPod(recordOf(pod), this.now);
      else this.engine.removePod(uid, this.now);
      this.seen[pod ? 'set' : 'delete'](uid, pod);
    }
  }

  write({ pick, fate }) {
    const [decision] = this.writes.splice(pick % this.writes.length, 1);
    if (!decision) return;
    const pod = this.pods.get(decision.pod.uid);
    const patch = releasePatch(decision);
    const possible = pod !== undefined && applyPatch(structuredClone(pod), patch);
    if (possible && (fate === 'ok' || fate === 'lost')) {
      applyPatch(pod, patch);
      this.#changed(decision.pod.uid);
    }
    const kind = fate === 'lost' || fate === 'unsent' ? 'unknown' : possible ? fate : 'conflict';
    if (kind !== 'ok') this.engine.failed(decision, { kind, message: 'no' }, this.now);
  }

  end({ pick, how }) {
    const pod = [...this.pods.values()][pick % this.pods.size];
    if (!pod) return;
    if (how === 'delete') this.pods.delete(pod.metadata.uid);
    else if (how === 'terminate') pod.metadata.deletionTimestamp ??= new Date(this.now).toISOString();
    else if (!isGated(pod) && !isOver(pod)) pod.status.phase = how;
    this.#changed(pod.metadata.uid);
  }

  resize({ pick, cpu }) {
    const gated = [...this.pods.values()].filter(isGated);
    const pod = gated[pick % gated.length];
    if (!pod) return;
    pod.spec.containers[0].resources.requests.cpu = String(cpu);
    pod.metadata.generation++;
    this.#changed(pod.metadata.uid);
  }

  wait({ seconds }) {
    this.now += Math.round(seconds * 1000);
  }

  edit({ quotas }) {
    const more = ({ paused, strict }) => ({ paused: paused === 7, backfillFor: strict ? '0s' : '10m' });
    this.quotas = Object.fromEntries(QUEUES.map((name, i) => [name, quotas[i]]));
    this.policy = policyOf(...QUEUES.map((name, i) => queue(name, { cpu: quotas[i].cpu }, more(quotas[i]))));
    this.engine.setPolicy(this.policy, this.now);
  }

  restart() {
    this.events = [];
    this.writes = [];
    this.seen = structuredClone(this.pods);
    this.engine = this.rebuilt();
  }

  #changed(uid) {
    this.events.push([uid, structuredClone(this.pods.get(uid))]);
  }
}
