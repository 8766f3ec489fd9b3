import type { ObjectMeta } from '../kubernetes.ts';
import { controllerOf } from '../pods/identity.ts';
import { replicasOf } from './fields.ts';
import type { Kind } from './kind.ts';

/** A ReplicaSet is named for its Deployment and its template. */
function nameOnPod(pod: ObjectMeta): string | undefined {
  const owner = controllerOf(pod);
  const hash = pod.labels?.['pod-template-hash'];
  if (owner?.kind !== 'ReplicaSet' || !hash || !owner.name.endsWith(`-${hash}`)) return undefined;
  return owner.name.slice(0, -hash.length - 1);
}

export const deployment: Kind = {
  name: 'Deployment',
  group: 'apps',
  resource: 'deployments',
  shortName: 'deploy',
  runs: 'forever',
  nameOnPod,
  revisionOnPod: (pod) => controllerOf(pod)?.uid,
  mostPods: ({ spec }) => replicasOf(spec),
};
