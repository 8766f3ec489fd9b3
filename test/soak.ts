import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { faults } from './support/chaos-faults.ts';
import { changingNodes, everything, flatQueues, interruptedWork, preemptingTree } from './support/chaos-scenarios.ts';
import { realControllers, runChaos } from './support/chaos.ts';
import { Cluster } from './support/cluster.ts';
import { startFrameworks } from './support/frameworks/index.ts';
import { checkProperty, properties } from './support/model/properties.ts';
import { fuzz, readers } from './support/fuzz.ts';

/** The time limit is for shrinking a history that has failed. */
const EACH_SEED = { numRuns: 20, interruptAfterTimeLimit: 60_000 };
const defaults = { seed: String(randomInt(2 ** 30)), minutes: '1', pods: '20000', faults: '50' };
const options = Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: value }]);
const { values } = parseArgs({
  options: {
    ...Object.fromEntries(options),
    flat: { type: 'boolean' },
    tree: { type: 'boolean' },
    nodes: { type: 'boolean' },
    interruptions: { type: 'boolean' },
    only: { type: 'string' },
  },
});
const [firstSeed, minutes, pods, length] = Object.keys(defaults).map((name) => {
  if (!/^\d+$/.test(values[name])) throw new Error(`--${name} takes a whole number.`);
  return Number(values[name]);
});
const parts = ['engine', 'cluster', ...Object.keys(readers)];
if (![undefined, ...parts].includes(values.only)) throw new Error(`--only takes one of ${parts.join(', ')}.`);

const began = performance.now();
const report = (line) => console.log(`${Math.round((performance.now() - began) / 1000)} s: ${line}`);

/** The engine's properties, on one seed after another. */
function soakEngine() {
  const seen = {};
  let seed = firstSeed;
  report(`Checking the engine's properties for ${minutes} minutes, from seed ${seed}`);
  do {
    for (const name of Object.keys(properties)) {
      try {
        for (const [what, times] of Object.entries(checkProperty(name, { seed, ...EACH_SEED })))
          seen[what] = (seen[what] ?? 0) + times;
      } catch (error) {
        console.error(error);
        report(
          `FAILED: ${name}, with seed ${seed}. To repeat it: make soak SOAK='--only engine --minutes 0 --seed ${seed}'`,
        );
        return false;
      }
    }
    seed++;
  } while (performance.now() - began < minutes * 60_000);
  report(`Passed ${(seed - firstSeed) * EACH_SEED.numRuns} histories of each property: ${JSON.stringify(seen)}`);
  return true;
}

async function soakCluster(seed) {
  const narrower = {
    nodes: changingNodes,
    tree: preemptingTree,
    flat: flatQueues,
    interruptions: { ...interruptedWork, backlog: 10 },
  };
  const scenario = narrower[Object.keys(narrower).find((name) => values[name])] ?? { ...everything, backlog: 100 };
  const kinds = Object.keys(faults).filter((name) => scenario.nodes ?? name !== 'lostNodes');
  const cluster = new Cluster();
  let passed = false;
  try {
    report(`Running ${pods} pods under ${length} faults, with seed ${seed}`);
    await cluster.start({ replicas: 0, ...(scenario.runs && realControllers) });
    if (scenario.runs) await startFrameworks(cluster);
    const plan = Array.from({ length }, (_, index) => kinds[index % kinds.length]);
    const run = { seed, pods, faults: plan, longestFaultMs: 6000, calmShare: 0.35, report };
    const { peaks, ...result } = await runChaos(cluster, { ...scenario, ...run });
    const { violations, errors, crashes, ran, memory } = result;
    passed = violations.length + errors.length + crashes === 0 && ran === pods && memory.every(({ flat }) => flat);
    report(`The most of each limit that was used: ${peaks.map((peak) => peak.toFixed(2)).join(' ')}`);
    report(`${passed ? 'Passed' : 'FAILED'} with seed ${seed}: ${JSON.stringify(result, undefined, 2)}`);
    return passed;
  } finally {
    for (const record of passed ? [] : (cluster.podgate?.replicas.flatMap(({ logs }) => logs) ?? []))
      if (!record.run) console.error(JSON.stringify(record));
    await cluster.stop();
  }
}

function soakReader(name) {
  const seen = fuzz(name, { seed: firstSeed, numRuns: 2 ** 30, interruptAfterTimeLimit: minutes * 60_000 });
  report(`Passed ${name} from seed ${firstSeed}: ${JSON.stringify(seen)}`);
  return true;
}

const passed =
  values.only in readers
    ? soakReader(values.only)
    : (values.only === 'cluster' || soakEngine()) && (values.only === 'engine' || (await soakCluster(firstSeed)));
process.exitCode = passed ? 0 : 1;
