import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** By default the largest files go first. These are small and slow, and would run alone at the end. */
const isSlow = ({ moduleId }: TestSpecification): number =>
  Number(/\/(large|faults|demo|failover|versions|chaos|properties|promises)\.test/.test(moduleId));

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).toSorted((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  test: {
    // Each cluster test file runs a control plane of its own, and spends a third of its time waiting for it.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/unit/**/*.test.ts'],
          testTimeout: 60_000,
          // Loading the engine anew for each file takes a third of the suite's time.
          isolate: false,
          restoreMocks: true,
        },
      },
      {
        test: {
          name: 'cluster',
          include: ['test/cluster/**/*.test.ts'],
          globalSetup: 'test/support/global-setup.ts',
          // The control planes inherit this, and trade memory for less time in Go's collector.
          env: { GOGC: '400' },
          testTimeout: 120_000,
          hookTimeout: 180_000,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
