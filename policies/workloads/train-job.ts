import type { Operation } from 'fast-json-patch';
import { controllerOf } from '../pods/identity.ts';
import { GANG, GROUP_SIZE } from '../keys.ts';
import { flag } from '../pods/terms.ts';
import { at, hasCondition, numberAt, valuesOf, type Workload } from './fields.ts';
import type { Kind } from './kind.ts';
import { fieldsTemplate, type Template } from './templates.ts';

const MANAGER = 'podgate.dev/manager';

/**
 * Its JobSet takes its keys from `spec.labels` and `spec.annotations` up to Trainer 2.1, and from `runtimePatches` after
 * that. Both are written, and the API server drops the one that the installed CRD lacks.
 */
function templates({ spec }: Workload): Template[] {
  const path = '/spec/runtimePatches';
  const patches = valuesOf(at(spec, 'runtimePatches'));
  const index = patches.findIndex((patch) => at(patch, 'manager') === MANAGER);
  const entry = { manager: MANAGER, trainingRuntimeSpec: { template: { metadata: {} } } };
  const add: Operation =
    patches.length > 0 ? { op: 'add', path: `${path}/-`, value: entry } : { op: 'add', path, value: [entry] };
  return [
    fieldsTemplate('/spec', spec, 'workload'),
    {
      path,
      value: at(patches[index], 'trainingRuntimeSpec', 'template'),
      makes: 'workload',
      metadataPath: `${path}/${index < 0 ? patches.length : index}/trainingRuntimeSpec/template/metadata`,
      create: index < 0 ? [add] : [],
    },
  ];
}

/** What it leaves to its runtime is taken to cost nothing. */
function firstPods({
  metadata: { labels, annotations = {} } = {},
  spec,
}: Workload): { template: unknown; count: number }[] {
  const count = numberAt(spec, 'trainer', 'numNodes') ?? 1;
  const size = flag(annotations, GANG) ? { [GROUP_SIZE]: String(count) } : {};
  const containers = [{ resources: at(spec, 'trainer', 'resourcesPerNode') }];
  return [
    { template: { metadata: { labels, annotations: { ...size, ...annotations } }, spec: { containers } }, count },
  ];
}

/** Such a JobSet has no pod template until Trainer has made it from the TrainJob's runtime. */
export const isTrainJobs = ({ metadata = {} }: Workload): boolean => controllerOf(metadata)?.kind === 'TrainJob';

/** Its gangs are counted on its JobSet, and it fails when that does. */
export const trainJob: Kind = {
  name: 'TrainJob',
  group: 'trainer.kubeflow.org',
  resource: 'trainjobs',
  runs: 'toCompletion',
  templates,
  gangs: () => [],
  firstPods,
  isOver: (workload) => hasCondition(workload, 'Complete', 'Failed'),
  hasSucceeded: (workload) => hasCondition(workload, 'Complete'),
  suspension: { fields: ['spec.suspend'] },
};
