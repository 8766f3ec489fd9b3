import { buildPod } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import type { Workspace } from '../../deploy/sandbox/workspace.ts';
import { connect, type KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { floorSide } from './floor.ts';
import type { Stage } from './scenarios.ts';
import { quotas, unscheduled, type Side } from './side.ts';

const apiVersion = 'kueue.x-k8s.io/v1beta2';
const patienceMs = 300_000;

/** Deletes a collection, and waits until Kueue has taken off its finalizers. */
async function empty(client: KubeClient, path: string) {
  await client.send({ method: 'DELETE', path, timeoutMs: patienceMs });
  await until(async () => (await client.get(path, { limit: 1 })).items.length === 0, `${path} to empty`, patienceMs);
}

/** Kueue holds a group's deleted pods until its Workload is deleted, so that is done once the last is released. */
function endingGroups(client: KubeClient, workloads: string): Side['drive'] {
  return ({ groupSize }, fail) => {
    const released = new Set<string>();
    return ({ metadata, spec }) => {
      if (!groupSize || spec?.schedulingGates?.length || released.has(metadata.name)) return;
      if (released.add(metadata.name).size === groupSize) client.delete(workloads).catch(fail);
    };
  };
}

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

  const floorNamespace = await make('v1/namespaces');
  const workloads = resourcePath(`${apiVersion}/workloads`, { namespace });
  // The cluster may have no controller that empties a deleted namespace.
  workspace.onClose(async () => {
    const pods = [namespace, floorNamespace].map((namespace) => resourcePath('v1/pods', { namespace }));
    try {
      // Pods go first, or Kueue would make their Workloads again.
      for (const path of pods) await client.send({ method: 'DELETE', path, timeoutMs: patienceMs });
      for (const path of [workloads, ...pods, resourcePath(`${apiVersion}/localqueues`, { namespace })]) {
        await empty(client, path);
      }
    } catch (error) {
      console.error(error);
    }
  });

  // A Workload outlasts its pod until it is collected, and no turn should pay for those of the one before.
  const enter = () => empty(client, workloads);
  const subject: Side = {
    name: 'Kueue',
    namespace,
    enter,
    jobMetadata: (queue) => ({ labels: { 'kueue.x-k8s.io/queue-name': queue } }),
    drive: endingGroups(client, workloads),
    pod: (name, { queue, group, groupSize }) =>
      buildPod(name, {
        labels: { 'kueue.x-k8s.io/queue-name': queue, ...(group && { 'kueue.x-k8s.io/pod-group-name': group }) },
        annotations: group ? { 'kueue.x-k8s.io/pod-group-total-count': `${groupSize}` } : {},
        spec: unscheduled,
      }),
  };
  return { client, kubeconfig, subject, floor: floorSide(client, floorNamespace, enter) };
}
