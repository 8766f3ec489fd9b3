import { ok } from 'node:assert';
import fc from 'fast-check';
import { given, parent, queue } from '../engine.ts';

// Reservations and unlent quota make queues wait for each other. This judge reads only reasons, and knows none of those rules.

const upTo = (max, min = 0) => fc.integer({ min, max });
const LEAVES = ['a', 'b', 'c'];
const work = (most, options) =>
  fc.array(fc.record({ leaf: fc.constantFrom(...LEAVES), cpu: upTo(most, 1), gpu: upTo(most) }), options);

const drawn = fc.record({
  pool: upTo(2),
  quotas: fc.tuple(...LEAVES.map(() => fc.record({ cpu: upTo(4), gpu: upTo(4) }))),
  isNested: fc.boolean(),
  reclaim: fc.constantFrom(false, false, true),
  services: work(2, { maxLength: 2 }),
  jobs: work(2, { maxLength: 1 }),
  large: work(7, { minLength: 1, maxLength: 4 }),
  small: work(3, { maxLength: 5 }),
  smallWaits: fc.constantFrom('1m', '11m'),
});

function policyOf({ pool, quotas, isNested, reclaim }, paused) {
  const parentOf = (name) => (isNested && name !== 'c' ? 'side' : 'all');
  return [
    parent('all', { quota: { cpu: pool, 'nvidia.com/gpu': pool }, paused }),
    ...(isNested ? [parent('side', { parent: 'all' })] : []),
    ...LEAVES.map((name, i) => queue(name, quotas[i], { parent: parentOf(name), preemption: { reclaim } })),
  ];
}

/** Once only services run, nothing will come free. So work that still gives way to other work would wait for ever. */
export const noRingOfWaits = (count) =>
  fc.property(drawn, (setting) => {
    const cluster = given(...policyOf(setting, false));
    const submit = (kind, terms = () => ({})) => {
      for (const [i, { leaf, cpu, gpu }] of setting[kind].entries())
        cluster.submit(`${leaf}/${kind}${i}`, { cpu, ...(gpu > 0 && { gpu }) }, terms(i));
    };
    submit('services', (i) => ({ owner: `web${i}`, ownerKind: 'ReplicaSet' }));
    submit('jobs');
    cluster.edit(...policyOf(setting, true));
    submit('large');
    cluster.wait('11m');
    submit('small');
    cluster.wait(setting.smallWaits).edit(...policyOf(setting, false));
    for (;;) {
      while (cluster.terminating().length > 0) cluster.delete(cluster.terminating()[0]);
      const running = cluster.running();
      const waiting = [...cluster.pods.keys()].filter((id) => !running.includes(id));
      const givingWay = waiting.filter((id) => cluster.why(id).reason === 'BehindEarlierWork');
      const job = running.find((id) => !id.includes('services'));
      if (!job) return ok(givingWay.length === 0, `${givingWay} give way for ever, beside ${running}`);
      if (givingWay.length > 0) count('gaveWay');
      cluster.delete(job).wait('11m');
    }
  });
