import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

/** Polls until `condition` gives something truthy, and returns that. An error that it throws ends the wait. */
export async function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  what = condition.toString(),
  timeoutMs = 60_000,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let pause = 10; ; pause = Math.min(pause * 1.5, 100)) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Gave up after ${timeoutMs / 1000} s of waiting for ${what}`);
    await sleep(pause);
  }
}
