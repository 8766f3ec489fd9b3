import { GROUP } from '../../../policies/keys.ts';
import type { ObjectMeta, Pod } from '../../../policies/kubernetes.ts';
import { controllerOf } from '../../../policies/pods/identity.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Owners } from '../cluster/owners.ts';
import { ifAllowed } from '../cluster/rights.ts';

/** `kind` is as the user typed it. */
export interface Target {
  kind: string;
  name: string;
}

const SHORT_NAMES = new Map(
  Object.entries({ po: 'pod', deploy: 'deployment', rs: 'replicaset', sts: 'statefulset', cj: 'cronjob' }),
);

/** Takes kubectl's spellings: `Job`, `jobs`, `job.batch`, `deploy`. */
export function isKind(target: Target, kind = ''): boolean {
  const [typed = ''] = target.kind.toLowerCase().split('.');
  const singular = kind.toLowerCase();
  return [singular, `${singular}s`, `${singular}es`].includes(SHORT_NAMES.get(typed) ?? typed);
}

/** A workload's pods are found by their chain of controllers, so any kind will do. */
export async function podsOf(client: KubeClient, namespace: string, target: Target): Promise<Pod[]> {
  const { name } = target;
  if (isKind(target, 'Pod')) {
    const pod = await client.find<Pod>(resourcePath('v1/pods', { namespace, name }));
    return pod ? [pod] : [];
  }
  const pods = await client.list<Pod>(resourcePath('v1/pods', { namespace }));
  if (isKind(target, 'Group')) return pods.filter(({ metadata }) => metadata?.labels?.[GROUP] === name);
  const isChild = (meta: ObjectMeta): boolean => {
    const owner = controllerOf(meta);
    return owner?.name === name && isKind(target, owner.kind);
  };
  const owners = new Owners(client);
  const found: Pod[] = [];
  for (const pod of pods) if (await ifAllowed(owners.nearest(pod.metadata ?? {}, isChild))) found.push(pod);
  return found;
}
