import { onTestFinished } from 'vitest';
import { until } from './cluster.ts';

/** Repeats `call` from several workers until `stop`, which returns the message of every failure. */
export function startLoad(call: (serial: number) => Promise<unknown>, workers = 4) {
  const failures: string[] = [];
  let calls = 0;
  let running = true;
  const loops = Array.from({ length: workers }, async () => {
    while (running) await call(calls++).catch((error) => failures.push(error.message));
  });
  const stop = async () => {
    running = false;
    await Promise.all(loops);
    return failures;
  };
  onTestFinished(async () => void (await stop()));
  return {
    stop,
    async more(count: number) {
      const goal = calls + count;
      await until(() => calls >= goal, `${count} more calls`);
    },
  };
}
