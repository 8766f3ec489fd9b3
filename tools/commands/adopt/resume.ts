import { suspensionsOf } from '../../../policies/admission/kueue-workloads.ts';
import { KUEUE_QUEUE } from '../../../policies/admission/kueue.ts';
import type { Workload } from '../../../policies/workloads/fields.ts';
import type { WebhookConfiguration } from '../../../policies/kubernetes.ts';
import { controllerOf } from '../../../policies/pods/identity.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { findResource } from '../../../server/kube/discovery.ts';
import { messageOf } from '../../../server/kube/errors.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import type { Resumption } from '../cluster/parked.ts';

interface Scope {
  namespace?: string | undefined;
  dryRun: boolean;
}

const CONFIGURATION = resourcePath('admissionregistration.k8s.io/v1/mutatingwebhookconfigurations', {
  name: 'podgate',
});

/** Of the kinds in which podgate reads Kueue's labels, those that the cluster serves, as `batch/v1/jobs`. */
async function kindsIn(client: KubeClient): Promise<string[]> {
  const { webhooks } = await client.get<WebhookConfiguration>(CONFIGURATION);
  const rules = webhooks?.find(({ name }) => name === 'kueue-workloads.podgate.dev')?.rules;
  if (!rules) throw new Error("--resume needs Kueue's labels to be read. Set the chart's kueueLabels to true.");
  const found = rules.map(({ apiGroups: [group = ''] = [], resources: [resource = ''] = [] }) =>
    findResource(client, group, resource),
  );
  return (await Promise.all(found)).flatMap((kind) => kind ?? []);
}

/** An update that changes nothing is enough: podgate's webhook then queues the workload's pods, and resumes or parks it. */
async function resume(
  client: KubeClient,
  kind: string,
  { metadata = {} }: Workload,
  dryRun: boolean,
): Promise<Resumption> {
  const { namespace = '', name, uid } = metadata;
  const about = { namespace, name: `${kind.slice(kind.lastIndexOf('/') + 1)}/${name}` };
  try {
    const test = [{ op: 'test', path: '/metadata/uid', value: uid }];
    const query = { dryRun: dryRun ? 'All' : undefined };
    const after = await client.patch<Workload>(resourcePath(kind, { namespace, name }), test, query);
    if (suspensionsOf(after).length === 0) return { ...about, result: dryRun ? 'WouldResume' : 'Resumed' };
    return { ...about, result: 'Failed', detail: 'podgate cannot queue its pods, so it stays suspended.' };
  } catch (error) {
    return { ...about, result: 'Failed', detail: messageOf(error) };
  }
}

/** Resumes the workloads that were waiting for Kueue when it was removed. One with a controller is left to that. */
export async function resumeSuspended(client: KubeClient, { namespace, dryRun }: Scope): Promise<Resumption[]> {
  const outcomes: Resumption[] = [];
  for (const kind of await kindsIn(client)) {
    if (kind.endsWith('/cronjobs') || kind.startsWith('apps/')) continue;
    for await (const { items } of client.pages<Workload>(resourcePath(kind, { namespace }), {
      labelSelector: KUEUE_QUEUE,
    })) {
      for (const workload of items) {
        const isOwn = (controllerOf(workload.metadata ?? {})?.kind ?? 'CronJob') === 'CronJob';
        if (isOwn && suspensionsOf(workload).length > 0) outcomes.push(await resume(client, kind, workload, dryRun));
      }
    }
  }
  return outcomes;
}
