import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { QUEUE } from '../../policies/keys.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import { KINDS } from '../../policies/workloads/kinds.ts';
import { Interrupter } from '../../server/controller/effects/interrupter.ts';
import { WorkloadEdits } from '../../server/controller/effects/workload-edits.ts';
import { WorkloadApi } from '../../server/controller/workload-api.ts';
import { workloadsOf } from './cluster/workloads.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import { hasCode, messageOf } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { forceRelease, listPods, outcome, WRITES_AT_ONCE, type Outcome } from './cluster/gated-pods.ts';
import { findInstallation, type InstallationChoice, type OwnWebhooks } from './cluster/installation.ts';
import { describeOutcomes, isFailure } from './cluster/outcomes.ts';
import { print, type OutputOptions } from './terminal/output.ts';
import { describeResumptions, parkedIn, unpark } from './cluster/parked.ts';

export interface UninstallOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  dryRun: boolean;
  settle: number;
}

/** API servers learn of a deleted configuration by watch, and nothing shows when they have. */
const PROPAGATION_MS = 1000;
/** How long it waits for the pods of an interrupted workload to go. */
const STOPPING_MS = 60_000;

/** Asked first, so that a missing right does not leave pods waiting with no webhook. */
async function requireRightsOverPods(client: KubeClient): Promise<void> {
  for (const verb of ['list', 'patch']) {
    const { status } = await client.create<{ status: { allowed: boolean } }>(
      resourcePath('authorization.k8s.io/v1/selfsubjectaccessreviews'),
      { spec: { resourceAttributes: { verb, resource: 'pods' } } },
    );
    if (!status.allowed) throw new Error(`Uninstalling needs the right to ${verb} pods in every namespace.`);
  }
}

async function remove(client: KubeClient, { path, uid }: OwnWebhooks, dryRun: boolean): Promise<void> {
  try {
    await client.send({ method: 'DELETE', path, body: { preconditions: { uid }, dryRun: dryRun ? ['All'] : [] } });
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
  }
}

/** No leader will come to give a pod back to its Job, or to resume what podgate has suspended. */
async function undoInterruptions(client: KubeClient): Promise<void> {
  const api = new WorkloadApi(client);
  const interrupter = new Interrupter(api, () => 0);
  const edits = new WorkloadEdits(api);
  const kinds = KINDS.filter((kind) => kind.interrupt);
  for (const deadline = Date.now() + STOPPING_MS; ;) {
    const stamped = await listPods(client, { query: { labelSelector: QUEUE } }, (pod) => !!pod.interruptedBy);
    await pLimit(WRITES_AT_ONCE).map(stamped, (pod) => interrupter.reprieve(pod));
    const suspended = (await workloadsOf(client, [], [undefined], kinds)).filter((one) => one.interruptedBy);
    // A workload would count the pods that it found terminating.
    const leaving = new Set(stamped.map(({ workloadRef }) => workloadRef?.key));
    const stopping = suspended.filter(({ ref, canResume }) => leaving.has(ref.key) || !canResume);
    for (const workload of suspended) if (!stopping.includes(workload)) await edits.resume(workload);
    const [{ ref } = {}] = stopping;
    if (!ref) return;
    if (Date.now() > deadline)
      throw new Error(`${formatWorkload(ref)} in ${ref.namespace} is suspended until its old pods are gone`);
    await sleep(PROPAGATION_MS);
  }
}

/**
 * A pod that was gated just before the webhook went may be stored only later. So the pods are released at once, and
 * again from a list made after `settleMs`. The second pass also retries what a lingering guard refused.
 */
async function releaseAll(
  client: KubeClient,
  settleMs: number,
  podgateNamespace: string | undefined,
): Promise<Outcome[]> {
  const pass = async (): Promise<Outcome[]> => {
    const known = await listPods(client, {});
    const gated = known.filter((pod) => pod.gated);
    return forceRelease(client, gated, known, { podgateNamespace, dryRun: false });
  };
  try {
    const first = await pass();
    await sleep(settleMs);
    const second = await pass();
    await undoInterruptions(client);
    return [...first.filter((pod) => !isFailure(pod)), ...second];
  } catch (error) {
    throw new Error(`The webhooks are gone, but pods may still wait: ${messageOf(error)}. Run this command again.`, {
      cause: error,
    });
  }
}

/** Takes podgate out of the path of pods. The Deployment and the rest belong to whatever installed them. */
export async function uninstall(options: UninstallOptions): Promise<void> {
  const { dryRun } = options;
  await withClient(options, async (client) => {
    const { namespace, configurations } = await findInstallation(client, options);
    await requireRightsOverPods(client);
    for (const configuration of configurations) await remove(client, configuration, true);

    let pods: Outcome[];
    if (dryRun) {
      pods = (await listPods(client, {}, ({ gated }) => gated)).map((pod) => outcome(pod, 'WouldRelease'));
    } else {
      // Validation goes first: left alone, it would refuse every new managed pod for lacking the gate.
      for (const [index, configuration] of configurations.entries()) {
        if (index > 0) await sleep(PROPAGATION_MS);
        await remove(client, configuration, false);
      }
      pods = await releaseAll(client, options.settle * 1000, namespace);
    }

    const workloads = await unpark(client, await parkedIn(client, undefined), dryRun);

    const deleted = configurations.map(({ kind }) => `${kind}/podgate`);
    const complete = !pods.some(isFailure) && workloads.every(({ result }) => result !== 'Failed');
    const lines = [
      ...deleted.map((name) => `${dryRun ? 'Would delete' : 'Deleted'} ${name}.`),
      ...describeOutcomes('release', pods, dryRun),
      ...describeResumptions(workloads, dryRun, 'from parking'),
    ];
    if (complete && !dryRun && namespace !== undefined) {
      lines.push(`What is left in ${namespace} holds up no pod. Remove it with the tool that installed it.`);
    }
    print(
      {
        data: { dryRun, podgateNamespace: namespace, deleted, pods, ...(workloads.length > 0 && { workloads }) },
        lines,
        complete,
      },
      options,
    );
  });
}
