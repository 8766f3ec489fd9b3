import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { seeded } from '../support/chaos-workload.ts';
import { Cluster, until, type Team } from '../support/cluster.ts';
import { byCreators } from './run.ts';
import type { Settings } from './scenarios.ts';
import { shippedPodgate } from './shipped.ts';

const gpu = 'nvidia.com/gpu';
const [nodes, gpusANode] = [16, 8];
const patienceMs = 120_000;
const log = pino({ level: 'warn' }, process.stderr);

/** One in eight is a gang of whole nodes. Together they ask for about four fifths of the GPUs. */
function drawMix(length: number) {
  const { next, pick } = seeded(1);
  return Array.from({ length }, (_, index) => ({
    name: `g${index}`,
    atMs: index * 85,
    runMs: 1000 + 2000 * next(),
    ...(index % 8 === 7 ? { size: pick([2, 3, 4]), gpus: gpusANode } : { size: 1, gpus: pick([1, 1, 2]) }),
  }));
}

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** A group runs from its last binding, as a training job does, and then succeeds. */
async function play(team: Team, mix: ReturnType<typeof drawMix>) {
  const boundAt = new Map<string, number>();
  const onPut = ({ metadata: { name }, spec }) => {
    if (spec.nodeName && !boundAt.has(name)) boundAt.set(name, performance.now());
  };
  const watcher = new Watcher({ client: team.client, path: team.path(), log, onPut, onRemove: () => undefined });
  await watcher.start();
  const began = performance.now();
  const runs = mix.map(async ({ name: group, atMs, runMs, size, gpus }) => {
    await sleep(atMs);
    const names = Array.from({ length: size }, (_, index) => `${group}-${index}`);
    const options = { requests: { cpu: gpus, [gpu]: gpus }, ...(size > 1 && { group, groupSize: size }) };
    const createdAt = performance.now();
    await Promise.all(names.map((name) => team.submit(name, options)));
    await until(() => names.every((name) => boundAt.has(name)), `the binding of ${group}`, patienceMs);
    const times = names.map((name) => boundAt.get(name));
    const startedAt = Math.max(...times);
    await sleep(Math.max(0, startedAt + runMs - performance.now()));
    await Promise.all(names.map((name) => team.finish(name)));
    return { size, waitMs: startedAt - createdAt, heldMs: gpus * sum(times.map((at) => startedAt - at)) };
  });
  const results = await Promise.all(runs).finally(() => watcher.stop());
  const meanWait = (some: typeof results) => sum(some.map(({ waitMs }) => waitMs)) / some.length / 1000;
  return {
    held: sum(results.map(({ heldMs }) => heldMs)) / 1000,
    gangs: meanWait(results.filter(({ size }) => size > 1)),
    small: meanWait(results.filter(({ size }) => size === 1)),
    all: (performance.now() - began) / 1000,
  };
}

/** What `placement` buys: one mix of work on the real scheduler, with it and without. */
export async function replay({ rounds, sized, report }: Settings) {
  const mix = drawMix(Math.max(8, sized(144)));
  const [placed, unplaced] = [[], []];
  const cluster = new Cluster();
  try {
    await cluster.start({ scheduler: true, command: await shippedPodgate() });
    await byCreators(nodes, (index) => addNode(cluster.client, `node-${index}`));
    const team = await cluster.team({ quota: { [gpu]: nodes * gpusANode }, backfillFor: '2s' });
    for (let round = 0; round < rounds; round++) {
      for (const placement of round % 2 ? [true, false] : [false, true]) {
        await cluster.setQueue(team.name, { placement });
        (placement ? placed : unplaced).push(await play(team, mix));
        await team.clear();
      }
    }
  } finally {
    await cluster.stop();
  }
  const rows = [
    ['held', `Replay of ${mix.length} groups with placement: held by half-placed groups`, 'GPU-s'],
    ['gangs', "A gang's mean wait in the replay", 's'],
    ['small', "A small pod's mean wait in the replay", 's'],
    ['all', 'The whole replay', 's'],
  ];
  for (const [key, name, unit] of rows) {
    const [samples, without] = [placed, unplaced].map((turns) => turns.map((turn) => turn[key]));
    report({ name, unit, samples, base: { name: 'without', samples: without } });
  }
}
