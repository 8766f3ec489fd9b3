import { afterEach, expect, test, vi } from 'vitest';
import { ServerClock } from '../../../../server/kube/clock.ts';

afterEach(() => void vi.useRealTimers());

test.each([0, 5000, -360_000, 7_200_000])(
  'a clock that is %i ms off comes within a second, and a true one stays',
  (skew) => {
    const [clock, start] = [new ServerClock(), Date.UTC(2030, 0) + 123];
    vi.useFakeTimers();
    for (let truth = start; truth < start + 20_000; truth += 2137) {
      vi.setSystemTime(truth + skew);
      clock.note(truth - (truth % 1000), truth + skew - 10);
      clock.note(NaN, truth + skew);
      expect(Math.abs(clock.now() - truth)).toBeLessThanOrEqual(skew === 0 ? 0 : 1010);
    }
  },
);
