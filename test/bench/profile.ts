import { readFileSync } from 'node:fs';
import { until } from '../../deploy/sandbox/until.ts';
import type { PodgateStage } from './podgate.ts';
import { Run } from './run.ts';
import { burstOf } from './scenarios.ts';

export function profilerFlags(file: string) {
  return ['--import', new URL(`profiler.js?file=${encodeURIComponent(file)}`, import.meta.url).href];
}

/** Profiles a burst of its own, so that sampling slows no measured round. */
export async function profileBurst({ client, installation, subject }: PodgateStage, pods: number) {
  const replica = installation.replicas.at(-1);
  async function toggle(profiling: boolean) {
    replica.process.signal('SIGUSR2');
    await until(() => replica.logs.some((record) => record.profiling === profiling), 'the profiler');
  }
  await Run.of(client, subject, { queue: 'wide' }, async (run) => {
    await toggle(true);
    await burstOf(run, pods);
    await toggle(false);
  });
}

export function topOfProfile(file: string) {
  const { nodes, samples, timeDeltas } = JSON.parse(readFileSync(file, 'utf8'));
  const frames = new Map(nodes.map(({ id, callFrame }) => [id, callFrame]));
  const selfMs = new Map<string, number>();
  for (const [index, id] of samples.entries()) {
    const { functionName, url, lineNumber } = frames.get(id);
    const place = url && ` ${url.replace(/.*\/(node_modules|dist)\//, '')}:${lineNumber + 1}`;
    const name = (functionName || '(anonymous)') + place;
    // The inspector's `dispatch` is the profiler starting itself.
    if (name !== '(idle)' && name !== 'dispatch') selfMs.set(name, (selfMs.get(name) ?? 0) + timeDeltas[index] / 1000);
  }
  const busyMs = [...selfMs.values()].reduce((sum, ms) => sum + ms, 0);
  const top = [...selfMs].sort(([, a], [, b]) => b - a).slice(0, 25);
  return [
    `Self time in ${file}, of ${busyMs.toFixed(0)} ms not idle:`,
    ...top.map(
      ([name, ms]) => `${ms.toFixed(0).padStart(6)} ms ${((100 * ms) / busyMs).toFixed(1).padStart(5)}% ${name}`,
    ),
  ].join('\n');
}
