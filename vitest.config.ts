import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** By default the largest files go first. These are small and take long, and would run alone at the end. */
const isLong = ({ moduleId }: TestSpecification): number =>
  Number(/\/(large|chaos|properties|calendar|outage|parking)\.test/.test(moduleId));

class LongFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).toSorted((a, b) => isLong(b) - isLong(a));
  }
}

/** What `make test` leaves to `make test-slow`, by the start of a file's name. */
const SLOW = {
  faults: ['chaos', 'faults', 'failover', 'outage', 'interrupted-leader', 'clocks'],
  sizes: ['large', 'limits'],
  olderReleases: ['versions', 'upgrade'],
  shipped: ['chart', 'shipping', 'bundle', 'demo', 'connecting'],
  manySeeds: ['properties', 'promises', 'oracle'],
  wallClock: ['calendar'],
  browser: ['ui-'],
};
const slow = Object.values(SLOW).flatMap((names) =>
  names.map((name) => `test/{cluster,unit/policies/engine}/${name}*.test.ts`),
);

const onCluster = {
  globalSetup: 'test/support/global-setup.ts',
  // The control planes inherit this, and trade memory for less time in Go's collector.
  env: { GOGC: '400' },
  // A worker keeps its API server from one file to the next.
  isolate: false,
  testTimeout: 120_000,
  hookTimeout: 180_000,
};

export default defineConfig({
  test: {
    // A cluster test spends much of its time waiting for its control plane.
    maxWorkers: 4,
    sequence: { sequencer: LongFirst },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/unit/**/*.test.ts'],
          exclude: slow,
          testTimeout: 60_000,
          // Loading the engine anew for each file takes a third of the suite's time.
          isolate: false,
          restoreMocks: true,
        },
      },
      {
        test: {
          ...onCluster,
          name: 'cluster',
          include: ['test/cluster/**/*.test.ts'],
          exclude: slow,
          sequence: { groupOrder: 1 },
        },
      },
      { test: { ...onCluster, name: 'slow', include: slow, sequence: { groupOrder: 1 } } },
    ],
  },
});
