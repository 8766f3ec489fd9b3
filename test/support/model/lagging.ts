import fc from 'fast-check';
import { expect } from 'vitest';
import { applyPatch, idOf, isGated, isOver, queue, Story } from '../engine.ts';
import { releasePatch } from '../../../policies/pods/release.ts';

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
        arbitrary: step('answer', { pick, fate: fc.constantFrom('ok', 'ok', 'ok', 'lost', 'unsent', 'refused') }),
      },
      {
        weight: 3,
        arbitrary: step('end', { pick, how: fc.constantFrom('Succeeded', 'Failed', 'terminate', 'delete') }),
      },
      { weight: 1, arbitrary: step('resize', { pick, cpu: fc.nat(4) }) },
      { weight: 2, arbitrary: step('regroup', { pick }) },
      { weight: 1, arbitrary: step('pass', { seconds: fc.constantFrom(1, 20, 70, 700) }) },
      { weight: 1, arbitrary: fc.oneof(step('setQuotas', { quotas }), step('failover')) },
    ),
    { minLength: 30, maxLength: 120, size: 'max' },
  ),
});

export const cpuOf = (pod) => Number(pod.spec.containers[0].resources.requests.cpu);
export const queueOf = (pod) => pod.metadata.labels['podgate.dev/queue'];

/** A story whose watch lags and whose writes end in any order, and in any way. */
export class LaggingStory extends Story {
  mostWrites = 3;
  /** The pods as the engine has been shown them, by UID. */
  seen = new Map();
  events = [];
  unanswered = [];
  #serial = 0;

  constructor(quotas, audit) {
    super(undefined);
    this.audit = audit;
    this.setQuotas({ quotas });
  }

  run(step) {
    this.now++;
    this[step.kind](step);
    this.settle();
  }

  settle() {
    do {
      const { decisions: all, wakeAt } = this.engine.decide(this.now, this.mostWrites);
      const decisions = all.filter(({ kind }) => kind === 'release');
      this.wakeAt = wakeAt;
      this.unanswered.push(...decisions);
      for (const decision of all.filter(({ kind }) => kind === 'readBack')) {
        const pod = this.pods.get(idOf(decision.pod));
        const hasNotLanded = pod !== undefined && applyPatch(structuredClone(pod), releasePatch(decision.release));
        this.apply({ kind: 'written', decision, failure: hasNotLanded ? undefined : { kind: 'unknown' } });
        this.wakeAt = this.now;
      }
      this.audit(this, decisions);
    } while (this.wakeAt <= this.now);
    return this;
  }

  show(uid, pod) {
    this.events.push([uid, structuredClone(pod)]);
    return this;
  }

  isCharged(pod) {
    return !isGated(pod) && !isOver(pod) && !(this.now >= Date.parse(pod.metadata.deletionTimestamp) + 300_000);
  }

  /** Delivers everything, lets every write succeed and every timer run. */
  calm() {
    for (let round = 0; this.events.length + this.unanswered.length > 0 || this.wakeAt < Infinity; round++) {
      expect(round).toBeLessThan(1000);
      if (this.unanswered.length > 0) this.run({ kind: 'answer', pick: 0, fate: 'ok' });
      else if (this.events.length > 0) this.run({ kind: 'deliver', count: Infinity });
      else this.run({ kind: 'pass', seconds: Math.max(0, this.wakeAt - this.now) / 1000 });
    }
  }

  create({ queue, cpu, group, priority }) {
    const terms = [{}, {}, {}, { group: 'two', groupSize: 2 }, { group: 'open' }, { owner: 'job', groupSize: 3 }];
    this.submit(`${QUEUES[queue]}/p${++this.#serial}`, { cpu }, { priority, ...terms[group] });
  }

  deliver({ count }) {
    for (const [uid, pod] of this.events.splice(0, count)) {
      super.show(uid, pod);
      this.seen[pod ? 'set' : 'delete'](uid, pod);
    }
  }

  answer({ pick, fate }) {
    const [decision] = this.unanswered.splice(pick % this.unanswered.length, 1);
    if (!decision) return;
    const pod = this.pods.get(idOf(decision.pod));
    const possible = pod !== undefined && applyPatch(structuredClone(pod), releasePatch(decision));
    if (possible && (fate === 'ok' || fate === 'lost')) this.write(decision);
    const kind = fate === 'lost' || fate === 'unsent' ? 'unknown' : possible ? fate : 'conflict';
    this.apply({ kind: 'written', decision, failure: kind === 'ok' ? undefined : { kind, message: 'no' } });
  }

  end({ pick, how }) {
    const [id, pod] = [...this.pods][pick % this.pods.size] ?? [];
    if (!pod) return;
    if (how === 'delete') this.delete(id);
    else if (how === 'terminate' && !pod.metadata.deletionTimestamp) this.terminate(id);
    else if (how !== 'terminate' && !isGated(pod) && !isOver(pod)) this.finish(id, how);
  }

  resize({ pick, cpu }) {
    const gated = [...this.pods].filter(([, pod]) => isGated(pod));
    if (gated.length === 0) return;
    this.change(gated[pick % gated.length][0], (pod) => {
      pod.spec.containers[0].resources.requests.cpu = String(cpu);
      pod.metadata.generation++;
    });
  }

  regroup({ pick }) {
    const lone = [...this.pods].filter(
      ([, pod]) => isGated(pod) && !pod.metadata.annotations['podgate.dev/group-size'],
    );
    if (lone.length > 0)
      this.change(lone[pick % lone.length][0], (pod) => (pod.metadata.labels['podgate.dev/group'] = 'open'));
  }

  pass({ seconds }) {
    this.now += Math.round(seconds * 1000);
  }

  setQuotas({ quotas }) {
    const more = ({ paused, strict }) => ({ paused: paused === 7, backfillFor: strict ? '0s' : '10m' });
    this.quotas = Object.fromEntries(QUEUES.map((name, i) => [name, quotas[i]]));
    this.edit(...QUEUES.map((name, i) => queue(name, { cpu: quotas[i].cpu }, more(quotas[i]))));
  }

  failover() {
    this.events = [];
    this.unanswered = [];
    this.seen = new Map([...this.pods.values()].map((pod) => [pod.metadata.uid, structuredClone(pod)]));
    this.restart();
  }
}
