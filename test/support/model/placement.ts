import assert from 'node:assert/strict';
import fc from 'fast-check';
import { explainer } from '../../../policies/explain/reasons.ts';
import { given, isGated, nodeOf, parent, queue, stamp } from '../engine.ts';
import { BLOCK, gpus, RACK, topology } from '../racks.ts';

const upTo = (max, min = 0) => fc.integer({ min, max });
const node = (i) => nodeOf(`n${i}`, gpus(i % 3 ? 4 : 2), { [BLOCK]: 'b', [RACK]: `r${i % 2}` });
const gpusOf = (pod) => Number(pod.spec.containers[0].resources.requests['nvidia.com/gpu']);

const someStep = fc.record({
  kind: fc.constantFrom('submit', 'submit', 'submit', 'finish', 'leave', 'wait', 'node', 'restart'),
  pick: upTo(99),
  size: upTo(3, 1),
  gpu: upTo(4, 1),
  priority: fc.constantFrom(0, 0, 5),
  terms: fc.constantFrom({}, { requireTopology: RACK }, { preferTopology: RACK }),
});
const someHistory = fc.record({
  backfillFor: fc.constantFrom('1m', '1000h'),
  preemption: fc.record({ lowerPriority: fc.boolean(), reclaim: fc.boolean(), fairShare: fc.boolean() }),
  steps: fc.array(someStep, { minLength: 10, maxLength: 40, size: 'max' }),
});

const groupOf = (id) => id.split('-')[0];
const finish = (cluster, group) => cluster.running().forEach((id) => groupOf(id) === group && cluster.finish(id));

const ACTIONS = {
  submit: (cluster, { pick, size, gpu, priority, terms }, serial) =>
    cluster.submitGroup(`${'abc'[pick % 3]}/g${serial}`, size, gpus(gpu), {
      spec: { priority },
      ...terms,
      ...(pick > 70 && { owner: `web-${serial}`, ownerKind: 'ReplicaSet' }),
    }),
  finish: (cluster, { pick }) => finish(cluster, groupOf(cluster.running().at(pick % cluster.running().length) ?? '')),
  leave: (cluster) => cluster.delete(...cluster.terminating()),
  wait: (cluster, { pick }) => cluster.wait(pick > 70 ? '6m' : '45s'),
  node: (cluster, { pick }) => cluster.addNodes({ ...node(pick % 6), spec: { unschedulable: pick > 60 } }),
  restart: (cluster) => cluster.restart(),
};

function audit(cluster, count) {
  const [taken, gatedIn] = [new Map(), new Map()];
  const why = explainer(cluster.view, cluster.now);
  for (const [id, pod] of cluster.pods) {
    assert.equal(gatedIn.get(groupOf(id)) ?? isGated(pod), isGated(pod), `${id} is released apart from its group`);
    gatedIn.set(groupOf(id), isGated(pod));
    if (isGated(pod)) count(why(pod.metadata.uid).reason);
    else if (pod.status.phase === 'Pending')
      taken.set(stamp(pod, 'node'), (taken.get(stamp(pod, 'node')) ?? 0) + gpusOf(pod));
  }
  for (const [name, gpu] of taken) assert.ok(gpu <= (name.slice(1) % 3 ? 4 : 2), `${name} is overbooked`);
}

export const placement = (count) =>
  fc.property(someHistory, ({ backfillFor, preemption, steps }) => {
    const leaf = { placement: true, backfillFor, preemption: { ...preemption, after: '0s' } };
    const siblings = ['a', 'b'].map((name) => queue(name, gpus(10), { ...leaf, parent: 'all' }));
    const cluster = given(topology, parent('all'), ...siblings, queue('c', gpus(99), leaf));
    cluster.addNodes(...[0, 1, 2, 3].map(node));
    for (const [serial, step] of steps.entries()) {
      ACTIONS[step.kind](cluster, step, serial);
      audit(cluster, count);
      // A new leader may choose other nodes to reserve, or to clear.
      if (backfillFor === '1m' || cluster.evictions.length > 0) continue;
      assert.deepEqual(cluster.listed().decide(cluster.now, 1).decisions, [], 'a wake-up was lost');
    }
    for (let turn = 0; cluster.running().length + cluster.terminating().length > 0; turn++) {
      assert.ok(turn < 200, 'the cluster never comes to rest');
      ACTIONS.leave(cluster);
      ACTIONS.finish(cluster, { pick: 0 });
      audit(cluster.wait('10m'), count);
    }
    for (const [id, pod] of cluster.pods) if (isGated(pod)) assert.equal(cluster.why(id).reason, 'NoSuchNodes', id);
  });
