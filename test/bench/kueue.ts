import { buildPod } from '../../deploy/sandbox/pods.ts';
import type { Workspace } from '../../deploy/sandbox/workspace.ts';
import { connect } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { floorSide } from './floor.ts';
import type { Stage } from './scenarios.ts';
import { quotas, unscheduled, type Side } from './side.ts';

const apiVersion = 'kueue.x-k8s.io/v1beta2';

/** A Kueue that already runs. Only objects made here are deleted afterwards, and its webhooks are left alone. */
export async function stageKueue(workspace: Workspace, kubeconfig: string): Promise<Stage> {
  const client = await connect({ kubeconfig });
  workspace.onClose(() => client.close());
  if (!(await client.find(`/apis/${apiVersion}`))) {
    throw new Error(`This cluster does not serve ${apiVersion}. Install Kueue, or correct --kubeconfig.`);
  }
  async function make(resource: string, fields = {}) {
    const metadata = { generateName: 'podgate-bench-' };
    const { name } = (await client.create(resourcePath(resource), { metadata, ...fields })).metadata;
    workspace.onClose(() => client.delete(resourcePath(resource, { name })).catch(console.error));
    return name;
  }

  const namespace = await make('v1/namespaces');
  const flavor = await make(`${apiVersion}/resourceflavors`, { apiVersion, kind: 'ResourceFlavor' });
  for (const [name, nominalQuota] of Object.entries(quotas)) {
    const flavors = [{ name: flavor, resources: [{ name: 'cpu', nominalQuota }] }];
    const spec = {
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      resourceGroups: [{ coveredResources: ['cpu'], flavors }],
    };
    const clusterQueue = await make(`${apiVersion}/clusterqueues`, { apiVersion, kind: 'ClusterQueue', spec });
    const local = { apiVersion, kind: 'LocalQueue', metadata: { name }, spec: { clusterQueue } };
    await client.create(resourcePath(`${apiVersion}/localqueues`, { namespace }), local);
  }

  const subject: Side = {
    name: 'Kueue',
    namespace,
    pod: (name, { queue, group, groupSize }) =>
      buildPod(name, {
        labels: { 'kueue.x-k8s.io/queue-name': queue, ...(group && { 'kueue.x-k8s.io/pod-group-name': group }) },
        annotations: group ? { 'kueue.x-k8s.io/pod-group-total-count': `${groupSize}` } : {},
        spec: unscheduled,
      }),
  };
  return { client, kubeconfig, subject, floor: floorSide(client, await make('v1/namespaces')) };
}
