import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Any order passes. With the uninstall last, the chart is installed only once. */
const uninstalls = ({ moduleId }: TestSpecification): number => Number(moduleId.endsWith('/uninstall.test.ts'));

class UninstallLast extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return files.toSorted((a, b) => uninstalls(a) - uninstalls(b) || a.moduleId.localeCompare(b.moduleId));
  }
}

export default defineConfig({
  test: {
    include: ['test/e2e/*.test.ts'],
    // The files share one cluster, and one install of podgate.
    fileParallelism: false,
    sequence: { sequencer: UninstallLast },
    reporters: 'verbose',
    testTimeout: 300_000,
    hookTimeout: 360_000,
  },
});
