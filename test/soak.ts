import { parseArgs } from 'node:util';
import { faults } from './support/chaos-faults.ts';
import { flatQueues, preemptingTree } from './support/chaos-scenarios.ts';
import { runChaos } from './support/chaos.ts';
import { Cluster } from './support/cluster.ts';

const defaults = { seed: '1', pods: '20000', faults: '50' };
const options = Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: value }]);
const { values } = parseArgs({ options: { ...Object.fromEntries(options), tree: { type: 'boolean' } } });
const [seed, pods, length] = Object.keys(defaults).map((name) => {
  if (!/^\d+$/.test(values[name])) throw new Error(`--${name} takes a whole number.`);
  return Number(values[name]);
});

const kinds = Object.keys(faults);
const began = performance.now();
const report = (line) => console.log(`${Math.round((performance.now() - began) / 1000)} s: ${line}`);
const cluster = new Cluster();
try {
  await cluster.start({ replicas: 0 });
  const plan = Array.from({ length }, (_, index) => kinds[index % kinds.length]);
  const scenario = values.tree ? preemptingTree : flatQueues;
  const result = await runChaos(cluster, { ...scenario, seed, pods, faults: plan, longestFaultMs: 20_000, report });
  const passed = result.violations.length + result.errors.length + result.crashes === 0 && result.ran === pods;
  report(`${passed ? 'Passed' : 'FAILED'} with seed ${seed}: ${JSON.stringify(result, undefined, 2)}`);
  process.exitCode = passed ? 0 : 1;
} finally {
  if (process.exitCode !== 0)
    for (const record of cluster.podgate?.replicas.flatMap(({ logs }) => logs) ?? [])
      console.error(JSON.stringify(record));
  await cluster.stop();
}
