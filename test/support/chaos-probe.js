// Loaded into a replica with --expose-gc. On SIGUSR2 it logs what survives a collection, which is steady where
// resident memory swings by tens of MiB. Compiled code is left out: it grows for as long as V8 finds more to optimize.
import process from 'node:process';
import { getHeapSpaceStatistics } from 'node:v8';

process.on('SIGUSR2', () => {
  globalThis.gc();
  // The first collection only schedules the release of buffers.
  globalThis.gc();
  const { rss, external } = process.memoryUsage();
  const data = getHeapSpaceStatistics().filter(({ space_name }) => !/code|trusted/.test(space_name));
  const live = data.reduce((sum, space) => sum + space.space_used_size, external);
  process.stdout.write(`${JSON.stringify({ level: 30, msg: 'Memory', live, resident: rss })}\n`);
});
