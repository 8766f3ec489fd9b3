import { isLabelValue } from '../../../policies/config/schema-values.ts';
import { GROUP, QUEUE } from '../../../policies/keys.ts';
import type { LabelSelector, ObjectMeta, Pod } from '../../../policies/kubernetes.ts';
import { controllerOf } from '../../../policies/pods/identity.ts';
import { KINDS } from '../../../policies/workloads/kinds.ts';
import { workloadIn } from '../../../policies/workloads/membership.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath, type Query } from '../../../server/kube/paths.ts';
import { Owners } from '../../../server/controller/owners.ts';
import { ifAllowed } from './rights.ts';

/** `kind` is as the user typed it. A bare name is a pod's, or else that of a managed pod's owner or group. */
export interface Target {
  kind: string | undefined;
  name: string;
}

const SHORT_NAMES = new Map([
  ...Object.entries({ po: 'pod', rs: 'replicaset', ds: 'daemonset', rc: 'replicationcontroller', wf: 'workflow' }),
  ...KINDS.flatMap(({ name, shortName }) => (shortName ? [[shortName, name.toLowerCase()] as const] : [])),
]);

/** Takes kubectl's spellings: `Job`, `jobs`, `job.batch`, `deploy`. */
export function isKind(target: Target, kind = ''): boolean {
  const [typed = ''] = (target.kind ?? 'pod').toLowerCase().split('.');
  const singular = kind.toLowerCase();
  return [singular, `${singular}s`, `${singular}es`].includes(SHORT_NAMES.get(typed) ?? typed);
}

const JOB_NAME = 'job-name';

const NAME_LABELS = Object.entries({ Job: JOB_NAME, JobSet: 'jobset.sigs.k8s.io/jobset-name', Group: GROUP });
const SELECTING_KINDS = ['Deployment', 'ReplicaSet', 'StatefulSet'];

/** Labels that all the pods of a workload have, where its kind is one that gives them some. */
async function selectorOf(client: KubeClient, namespace: string, target: Target): Promise<string | undefined> {
  const { name } = target;
  if (!isLabelValue(name)) return undefined;
  const label = NAME_LABELS.find(([kind]) => isKind(target, kind))?.[1];
  if (label) return `${label}=${name}`;
  const kind = SELECTING_KINDS.find((each) => isKind(target, each));
  if (!kind) return undefined;
  const path = resourcePath(`apps/v1/${kind.toLowerCase()}s`, { namespace, name });
  const found = await ifAllowed(client.find<{ spec?: { selector?: LabelSelector } }>(path));
  const terms = Object.entries(found?.spec?.selector?.matchLabels ?? {});
  return terms.map(([key, value]) => `${key}=${value}`).join();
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
  const list = (query: Query): Promise<Pod[]> => client.list<Pod>(resourcePath('v1/pods', { namespace }), query);
  if (!target.kind) {
    // A Job of that name spares a list of the whole namespace.
    const job = await ifAllowed(client.find(resourcePath('batch/v1/jobs', { namespace, name })));
    if (job) return podsOf(client, namespace, { kind: 'job', name }, among);
    return belongingTo(client, target, (await ifAllowed(list(among))) ?? []);
  }
  const labelSelector = await selectorOf(client, namespace, target);
  const selected = labelSelector ? await belongingTo(client, target, await list({ labelSelector })) : [];
  // A Job with a manual selector, or another API's kind of the same name, gives its pods other labels.
  return selected.length > 0 ? selected : belongingTo(client, target, await list({}));
}

async function belongingTo(client: KubeClient, target: Target, pods: readonly Pod[]): Promise<Pod[]> {
  const { name } = target;
  const members = pods.filter(({ metadata }) => metadata?.labels?.[GROUP] === name);
  if (isKind(target, 'Group')) return members;
  const isChild = (meta: ObjectMeta): boolean => {
    const owner = controllerOf(meta);
    return owner?.name === name && (!target.kind || isKind(target, owner.kind));
  };
  const owners = new Owners(client);
  const found: Pod[] = [];
  for (const pod of pods) {
    const { metadata = {} } = pod;
    const own = workloadIn(metadata);
    const namesIt = own?.name === name && own.kind !== 'Group' && (!target.kind || isKind(target, own.kind));
    if (namesIt || (await ifAllowed(owners.nearest(metadata, isChild)))) found.push(pod);
  }
  return found.length > 0 || target.kind ? found : members;
}
