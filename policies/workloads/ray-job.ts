import { at, textAt, type Workload } from './fields.ts';
import type { Kind } from './kind.ts';
import { rayGang } from './ray-cluster.ts';

const stateOf = ({ status }: Workload): string => textAt(status, 'jobDeploymentStatus') ?? '';

/** Its cluster replaces a worker, but the job is lost with the head or the submitter. */
export const rayJob: Kind = {
  name: 'RayJob',
  group: 'ray.io',
  resource: 'rayjobs',
  runs: 'toCompletion',
  // The submitter is created once the cluster is ready, so it is no member.
  gangs: ({ spec }) => [rayGang('/spec/rayClusterSpec', at(spec, 'rayClusterSpec'))],
  isOver: (workload) => ['Complete', 'Failed', 'ValidationFailed'].includes(stateOf(workload)),
  hasSucceeded: (workload) => stateOf(workload) === 'Complete' && at(workload.status, 'jobStatus') === 'SUCCEEDED',
  needs: ({ labels, started }) => started && labels['ray.io/node-type'] !== 'worker',
  // KubeRay takes a suspension without the second field for an invalid spec.
  suspension: {
    fields: ['spec.suspend', 'spec.shutdownAfterJobFinishes'],
    isDone: (workload) => stateOf(workload) === 'Suspended',
  },
  interrupt: () => 'suspend',
  // It does not retry a job that is past its deadline. A cluster that stayed would make its pods again without end.
  fail({ spec }) {
    const cleanUp = at(spec, 'deletionStrategy') ? {} : { shutdownAfterJobFinishes: true };
    return at(spec, 'activeDeadlineSeconds') === 1 ? [] : [{ spec: { activeDeadlineSeconds: 1, ...cleanUp } }];
  },
};
