import { at, numberAt, replicasOf } from './fields.ts';
import { deadlock, type Kind } from './kind.ts';

export const statefulSet: Kind = {
  name: 'StatefulSet',
  group: 'apps',
  resource: 'statefulsets',
  shortName: 'sts',
  runs: 'forever',
  ordinalOnPod({ name = '' }) {
    const [, ordinal] = /-(\d+)$/.exec(name) ?? [];
    return ordinal === undefined ? undefined : Number(ordinal);
  },
  gangs({ spec }) {
    if (at(spec, 'podManagementPolicy') !== 'Parallel')
      throw deadlock(
        'OrderedReady creates a pod only after the one before is ready. Set podManagementPolicy: Parallel',
      );
    return [{ members: [{ path: '/spec/template', count: replicasOf(spec) }], scales: true }];
  },
  scaled: ['spec'],
  ordinals({ spec }) {
    const first = numberAt(spec, 'ordinals', 'start') ?? 0;
    return [first, first + replicasOf(spec)];
  },
};
