import { stringify } from 'yaml';
import { applyChart, podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { startControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { Installation } from '../../deploy/sandbox/installation.ts';
import { buildPod, isGated } from '../../deploy/sandbox/pods.ts';
import { freePort } from '../../deploy/sandbox/ports.ts';
import { until } from '../../deploy/sandbox/until.ts';
import type { Workspace } from '../../deploy/sandbox/workspace.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { floorLabel, floorSide } from './floor.ts';
import { shippedPodgate } from './shipped.ts';
import { quotas, unscheduled, type Side } from './side.ts';

const namespace = 'bench';
const configurations = ['mutating', 'validating'].map((kind) =>
  resourcePath(`admissionregistration.k8s.io/v1/${kind}webhookconfigurations`, { name: 'podgate' }),
);

/** The scenarios' queues, and any others, as CPUs by name. */
export function policyWith(others: Record<string, number | string> = {}, fields = {}) {
  const queues = Object.entries({ ...quotas, ...others }).map(([name, cpu]) => [
    name,
    { namespaces: [namespace], quota: { cpu }, ...fields },
  ]);
  return stringify({ version: 1, queues: Object.fromEntries(queues) });
}

/** The guard, never called. It selects the floor's pods by a label of their own, so that podgate does not watch them. */
const doingNothing = (guard) => ({
  ...guard,
  objectSelector: { matchExpressions: [{ key: floorLabel, operator: 'Exists' }] },
  matchConditions: [{ name: 'never', expression: 'false' }],
});

export type PodgateStage = Awaited<ReturnType<typeof stagePodgate>>;

/** A control plane and one replica, whose own port the Service names: a balancer would add a hop to each review. */
export async function stagePodgate(workspace: Workspace, nodeFlags?: string[]) {
  const command = await shippedPodgate(nodeFlags);
  const plane = await startControlPlane(workspace);
  const { client, kubeconfig } = plane;
  const port = await freePort();
  await applyChart(plane, { values: { service: { externalName: 'localhost', port } } });
  const account = await plane.kubeconfigFor(podgateNamespace, 'podgate');
  const installation = new Installation(plane, { kubeconfig: account, port, command });
  for (const name of [namespace, 'floor']) await client.create(resourcePath('v1/namespaces'), { metadata: { name } });
  await installation.startReplica();
  await installation.setPolicy(policyWith());

  const installed = await Promise.all(configurations.map(async (path) => (await client.get(path)).webhooks));
  const guard = installed[1].find(({ name }) => name === 'guard.podgate.dev');
  const registrations = { podgate: installed, none: [null, null], idle: [null, [doingNothing(guard)]] };
  let registered = 'podgate';
  async function register(wanted: keyof typeof registrations) {
    if (registered === wanted) return;
    // Only a change to or from podgate's own webhooks shows in a dry run.
    if (wanted !== 'podgate') await register('podgate');
    registered = wanted;
    for (const [index, path] of configurations.entries()) {
      await client.mergePatch(path, { webhooks: registrations[wanted][index] });
    }
    if (wanted === 'podgate') await installation.untilReviewing();
    else await until(isUnreviewed, 'the API server to drop the webhooks');
  }
  const isUnreviewed = () =>
    client.create(resourcePath('v1/pods', { namespace }), buildPod('probe', { queue: 'wide' }), { dryRun: 'All' }).then(
      (pod) => !isGated(pod),
      () => false,
    );

  const subject = {
    name: 'podgate',
    namespace,
    pid: () => installation.replicas.at(-1).process.pid,
    enter: () => register('podgate'),
    pod: (name, plan) => buildPod(name, { ...plan, spec: unscheduled }),
    jobMetadata: (queue, isGang) => ({
      labels: { 'podgate.dev/queue': queue },
      annotations: isGang ? { 'podgate.dev/gang': 'true' } : {},
    }),
  } satisfies Side;
  const floor = floorSide(client, 'floor', () => register('none'));
  const idleFloor = guard.matchConditions && { ...floor, name: 'idle guard', enter: () => register('idle') };
  return { plane, client, kubeconfig, installation, subject, floor, idleFloor, apiServerPid: plane.apiServer.pid };
}
