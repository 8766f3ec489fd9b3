import { fileURLToPath } from 'node:url';
import { builtPodgate, type Replica } from '../../deploy/sandbox/replica.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { median } from '../bench/report.ts';

const [node, main] = builtPodgate;
export const probedPodgate = [
  node,
  '--expose-gc',
  '--import',
  fileURLToPath(new URL('chaos-probe.js', import.meta.url)),
  main,
];

export const samplesWanted = 20;
const allowedGrowthMiB = { live: 1, resident: 32 };

const samplesOf = ({ logs }: Pick<Replica, 'logs'>) => logs.filter(({ msg }) => msg === 'Memory');

/** Makes a replica that was started as `probedPodgate` log its memory. */
export async function sampleMemory(replica: Replica) {
  const before = samplesOf(replica).length;
  replica.process.signal('SIGUSR2');
  await until(() => samplesOf(replica).length > before, 'a replica to log its memory');
}

/** Compares the second quarter of one process's samples with the last. In the first it may still be warming up. */
export function judgeMemory(replica: Pick<Replica, 'logs'>) {
  const samples = samplesOf(replica);
  const quarter = Math.floor(samples.length / 4);
  const parts = [samples.slice(quarter, 2 * quarter), samples.slice(-quarter)];
  const figures = Object.entries(allowedGrowthMiB).map(([kind, allowed]) => {
    const [from, to] = parts.map((part) => median(part.map((sample) => sample[kind])) / 2 ** 20);
    return { text: `${kind} ${from.toFixed(2)} to ${to.toFixed(2)} MiB`, flat: to - from <= allowed };
  });
  return { flat: figures.every(({ flat }) => flat), figures: figures.map(({ text }) => text).join(', ') };
}
