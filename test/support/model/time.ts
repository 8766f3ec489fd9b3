import assert from 'node:assert/strict';
import fc from 'fast-check';
import { given, isGated, parent, queue, stamp } from '../engine.ts';
import { gpus, rack } from '../racks.ts';

const GPU = 'nvidia.com/gpu';
const upTo = (max, min = 0) => fc.integer({ min, max });
const someStep = fc.record({
  kind: fc.constantFrom('submit', 'submit', 'submit', 'finish', 'wait', 'wait', 'forget'),
  pick: upTo(99),
  size: fc.constantFrom(1, 1, 2),
  gpu: fc.constantFrom(1, 2, 3, 8),
  minutes: fc.constantFrom(3, 10, 25, 60, 60, 120, undefined),
});
const someSteps = fc.array(someStep, { minLength: 12, maxLength: 36, size: 'max' });

const groupOf = (id) => id.split('-')[0];
const gated = (cluster) => [...cluster.pods].flatMap(([id, pod]) => (isGated(pod) ? id : []));
const startOf = (cluster, id) => Date.parse(stamp(cluster.pods.get(id), 'admitted-at'));

function run(cluster, { kind, pick, size, gpu, minutes }, serial, queues) {
  const terms = { user: `u${pick % 3}`, ...(minutes && { maxRuntime: `${minutes}m` }) };
  const group = groupOf(cluster.running().at(pick % cluster.running().length) ?? '');
  if (kind === 'submit') cluster.submitGroup(`${queues[pick % queues.length]}/g${serial}`, size, gpus(gpu), terms);
  if (kind === 'wait') cluster.enforce(`${1 + (pick % 15)}m`);
  if (kind === 'finish') for (const id of cluster.running()) if (groupOf(id) === group) cluster.finish(id);
}

/** Later work keeps arriving and some ends early. The head of the line, once overdue, starts by every estimate that it got. */
export const backfillKeepsEstimates = (count) =>
  fc.property(someSteps, fc.boolean(), (steps, placement) => {
    const cluster = given(queue('q', gpus(placement ? 999 : 16), { backfillFor: '2m', placement }));
    cluster.addNodes(...rack('r', 2));
    const promised = new Map();
    for (const [serial, step] of steps.entries()) {
      run(cluster, step, serial, ['q']);
      const [head] = gated(cluster);
      if (!head || Date.parse(stamp(cluster.pods.get(head), 'queued-at')) + 120_000 > cluster.now) continue;
      if (step.kind === 'submit' && cluster.running().some((id) => groupOf(id) === `q/g${serial}`)) count('passed');
      promised.set(head, Math.min(promised.get(head) ?? Infinity, cluster.estimate(head)?.startsBy ?? Infinity));
    }
    cluster.enforce('5d');
    for (const [id, startsBy] of promised) {
      if (startsBy === Infinity) continue;
      count('promised');
      assert.ok(startOf(cluster, id) <= startsBy, `${id} started after its estimate`);
    }
  });

function tree(leaf, top = {}) {
  const leaves = ['a', 'b'].map((name) => queue(name, gpus(6), { parent: 'all', backfillFor: '5m', ...leaf }));
  return given(parent('all', { quota: { [GPU]: 4 }, ...top }), ...leaves);
}

/** With no later arrivals, all waiting work of a tree starts by its estimate, and what has none does not start. */
export const estimatesHold = (count) =>
  fc.property(someSteps, fc.constantFrom({}, { users: { limit: { [GPU]: 8 } } }), (steps, leaf) => {
    const cluster = tree(leaf);
    for (const [serial, step] of steps.entries()) run(cluster, step, serial, ['a', 'b']);
    const estimates = gated(cluster).map((id) => [id, cluster.estimate(id)?.startsBy]);
    cluster.enforce('5d');
    for (const [id, startsBy] of estimates) {
      count(startsBy === undefined ? 'unlimited' : 'estimated');
      if (startsBy === undefined) assert.ok(isGated(cluster.pods.get(id)), `${id} started with no estimate`);
      else assert.ok(startOf(cluster, id) <= startsBy, `${id} started after its estimate`);
    }
  });

/** Whatever a record says, or if there is none, no limit is passed, nobody is evicted, and every wait has a reason. */
export const historyOnlyOrders = (count) =>
  fc.property(someSteps, (steps) => {
    const cluster = tree({ users: { fair: true, limit: { [GPU]: 8 } } }, { usageHalfLife: '1h' });
    for (const [serial, step] of steps.entries()) {
      run(cluster, step, serial, ['a', 'b']);
      const wrong = { using: { [GPU]: step.pick }, decayed: { [GPU]: step.pick }, hours: {}, halfLife: 1000 };
      const rows = [
        { queue: 'a', ...wrong },
        { queue: 'b', user: 'u0', ...wrong },
      ];
      const record = step.size > 1 ? undefined : { at: cluster.now - step.pick * 1e6, rows };
      if (step.kind === 'forget') cluster.apply({ kind: 'usage', record }).settle();
      const held = new Map();
      for (const id of cluster.running()) {
        const pod = cluster.pods.get(id);
        for (const key of ['all', `${id[0]} ${stamp(pod, 'user')}`])
          held.set(key, (held.get(key) ?? 0) + Number(pod.spec.containers[0].resources.requests[GPU]));
      }
      for (const [key, gpu] of held) assert.ok(gpu <= (key === 'all' ? 16 : 8), `${key} holds ${gpu}`);
      for (const id of gated(cluster)) count(cluster.why(id).reason);
    }
    while (cluster.running().length > 0) cluster.finish(cluster.running()[0]);
    assert.deepEqual(cluster.evictions, []);
    for (const id of gated(cluster)) assert.equal(cluster.why(id).reason, 'NeverFits');
  });
