import { GROUP, QUEUE } from '../../../policies/keys.ts';
import type { ObjectMeta, Pod } from '../../../policies/kubernetes.ts';
import { controllerOf } from '../../../policies/pods/identity.ts';
import type { KubeClient, Query } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Owners } from '../../controller/owners.ts';
import { ifAllowed } from './rights.ts';

/** `kind` is as the user typed it. A bare name is a pod's, or else that of a managed pod's owner or group. */
export interface Target {
  kind: string | undefined;
  name: string;
}

const SHORT_NAMES = new Map(
  Object.entries({ po: 'pod', deploy: 'deployment', rs: 'replicaset', sts: 'statefulset', cj: 'cronjob' }),
);

/** Takes kubectl's spellings: `Job`, `jobs`, `job.batch`, `deploy`. */
export function isKind(target: Target, kind = ''): boolean {
  const [typed = ''] = (target.kind ?? 'pod').toLowerCase().split('.');
  const singular = kind.toLowerCase();
  return [singular, `${singular}s`, `${singular}es`].includes(SHORT_NAMES.get(typed) ?? typed);
}

/** A workload's pods are found by their chain of controllers, so any kind will do. A bare name is sought `among` some. */
export async function podsOf(
  client: KubeClient,
  namespace: string,
  target: Target,
  among: Query = { labelSelector: QUEUE },
): Promise<Pod[]> {
  const { name } = target;
  if (isKind(target, 'Pod')) {
    const pod = await client.find<Pod>(resourcePath('v1/pods', { namespace, name }));
    if (pod ?? target.kind) return pod ? [pod] : [];
  }
  const list = client.list<Pod>(resourcePath('v1/pods', { namespace }), target.kind ? {} : among);
  const pods = (await (target.kind ? list : ifAllowed(list))) ?? [];
  const members = pods.filter(({ metadata }) => metadata?.labels?.[GROUP] === name);
  if (isKind(target, 'Group')) return members;
  const isChild = (meta: ObjectMeta): boolean => {
    const owner = controllerOf(meta);
    return owner?.name === name && (!target.kind || isKind(target, owner.kind));
  };
  const owners = new Owners(client);
  const found: Pod[] = [];
  for (const pod of pods) if (await ifAllowed(owners.nearest(pod.metadata ?? {}, isChild))) found.push(pod);
  return found.length > 0 || target.kind ? found : members;
}
