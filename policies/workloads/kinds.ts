import { listOf, orElse, quote, Refusal } from '../errors.ts';
import { GANG, GROUP_BY, GROUP_SIZE } from '../keys.ts';
import { appWrapper } from './app-wrapper.ts';
import { cronJob } from './cron-job.ts';
import { deployment } from './deployment.ts';
import { replicasOf, typeOf, type Workload } from './fields.ts';
import { jobSet } from './job-set.ts';
import { job } from './job.ts';
import type { Gang, Kind, Replicas } from './kind.ts';
import { leaderWorkerSet } from './leader-worker-set.ts';
import { mpiJob } from './mpi-job.ts';
import { rayCluster } from './ray-cluster.ts';
import { rayJob } from './ray-job.ts';
import { rayService } from './ray-service.ts';
import { sparkApplication } from './spark-application.ts';
import { statefulSet } from './stateful-set.ts';
import { podTemplatesIn, templateAt, within, type Template } from './templates.ts';
import { trainJob } from './train-job.ts';
import { trainingJobs } from './training-job.ts';

/** A pod belongs to the first that it names, so a kind comes before those that it is made of. */
export const KINDS: readonly Kind[] = [
  appWrapper,
  trainJob,
  jobSet,
  leaderWorkerSet,
  mpiJob,
  sparkApplication,
  ...trainingJobs,
  rayJob,
  rayService,
  rayCluster,
  cronJob,
  job,
  deployment,
  statefulSet,
];

const BY_TYPE = new Map(KINDS.map((kind) => [`${kind.name}.${kind.group}`, kind]));
const BY_NAME = new Map(KINDS.map((kind) => [kind.name, kind]));

/** Of a workload, or of a reference to an owner. */
export const kindOf = (workload: Workload): Kind | undefined => BY_TYPE.get(typeOf(workload));

export const kindNamed = (name: string): Kind | undefined => BY_NAME.get(name);

/** The workloads that one wraps, or else itself. */
export const partsOf = (workload: Workload): Workload[] =>
  kindOf(workload)
    ?.components?.(workload)
    .map((component) => component.workload) ?? [workload];

export function templatesOf(workload: Workload): Template[] {
  if (workload.spec === undefined) return [];
  if (typeOf(workload) === 'Pod.v1') return [templateAt('', workload)];
  const kind = kindOf(workload);
  const wrapped = kind
    ?.components?.(workload)
    .flatMap(({ path, workload: part }) => templatesOf(part).map((template) => within(path, template)));
  return wrapped ?? kind?.templates?.(workload) ?? podTemplatesIn(workload);
}

/** What a component adds to the one gang of its wrapper. */
function membersOf(component: Workload): readonly Replicas[] {
  if (typeOf(component) === 'Pod.v1') return [{ path: '', count: 1 }];
  if (kindOf(component) === deployment) return [{ path: '/spec/template', count: replicasOf(component.spec) }];
  if (templatesOf(component).length === 0) return [];
  const [gang, second] = gangsOf(component);
  if (gang && !second) return gang.members;
  throw new Refusal(
    'UnsupportedGang',
    `${GANG} cannot count the pods of a wrapped ${component.kind} as one gang. Submit it by itself.`,
  );
}

/** The gangs of a workload that asks for them. It throws a `Refusal` if they cannot be counted, or never be complete. */
export function gangsOf(workload: Workload): Gang[] {
  const kind = kindOf(workload);
  if (!kind?.gangs) {
    const known = KINDS.flatMap((one) => (one.gangs ? one.name : []));
    throw new Refusal(
      'UnsupportedGang',
      `${GANG} cannot count the pods of a ${quote(workload.kind ?? '')}. Write ${GROUP_SIZE} instead, with ` +
        `${GROUP_BY} if its pods have several owners. It counts those of ${listOf(known)}.`,
    );
  }
  const wrapped = (kind.components?.(workload) ?? []).flatMap(({ path, workload: part }) =>
    membersOf(part).map((member) => ({ ...member, path: path + member.path })),
  );
  return kind.gangs(workload, wrapped);
}

/** None, where `gangsOf` would refuse. */
export const countableGangsOf = (workload: Workload): Gang[] => orElse(() => gangsOf(workload), []);
