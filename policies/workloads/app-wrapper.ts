import { at, mapOf, textAt, valuesOf } from './fields.ts';
import { namedByLabel, type Kind } from './kind.ts';

const NAME = 'workload.codeflare.dev/appwrapper';
const GRACE_PERIOD = 'workload.codeflare.dev.appwrapper/admissionGracePeriodDuration';

/** It takes a missing pod for a fault, and counts a retry. */
export const appWrapper: Kind = {
  name: 'AppWrapper',
  group: 'workload.codeflare.dev',
  resource: 'appwrappers',
  shortName: 'aw',
  runs: 'toCompletion',
  nameOnPod: namedByLabel(NAME),
  components: ({ spec }) =>
    valuesOf(at(spec, 'components')).map((component, index) => {
      const value = at(component, 'template');
      const metadata =
        at(value, 'metadata') === undefined
          ? undefined
          : { labels: mapOf(value, 'labels'), annotations: mapOf(value, 'annotations') };
      const apiVersion = textAt(value, 'apiVersion');
      const kind = textAt(value, 'kind');
      const spec = at(value, 'spec');
      return { path: `/spec/components/${index}/template`, workload: { apiVersion, kind, metadata, spec } };
    }),
  gangs: (_, wrapped) => [{ members: wrapped, groupBy: NAME }],
  waitWarning: (workload) =>
    mapOf(workload, 'annotations')?.[GRACE_PERIOD] === undefined
      ? `an AppWrapper fails when its pods wait past its grace periods. Annotate it with ${GRACE_PERIOD} and ` +
        'warmupGracePeriodDuration, both above the longest wait.'
      : undefined,
  isOver: ({ status }) => ['Succeeded', 'Failed'].includes(textAt(status, 'phase') ?? ''),
  hasSucceeded: ({ status }) => at(status, 'phase') === 'Succeeded',
  needs: () => true,
  suspension: { fields: ['spec.suspend'], isDone: ({ status }) => at(status, 'phase') === 'Suspended' },
  interrupt: () => 'suspend',
  fail: () => [{ status: { phase: 'Failed' } }],
};
