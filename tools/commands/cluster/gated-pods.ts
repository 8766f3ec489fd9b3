import pLimit from 'p-limit';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pod } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import { forcedReleasePatch } from '../../../policies/pods/release.ts';
import { failureOf, isAdmissionFault } from '../../../server/controller/effects/failure.ts';
import { jsonPatchType, type KubeClient } from '../../../server/kube/client.ts';
import { hasCause, messageOf } from '../../../server/kube/errors.ts';
import { named, resourcePath, type Query } from '../../../server/kube/paths.ts';
import { Backoff } from '../../../server/kube/retry.ts';
import type { PodOutcome } from './outcomes.ts';
import { parsePolicy } from '../../../policies/config/parse.ts';
import { printNotes } from '../terminal/output.ts';
import { homeOf, type InstallationChoice } from './installation.ts';
import { namespacesFor } from './namespaces.ts';
import { readPublished } from './status-source.ts';
import { spansAt, withWindows } from '../../../policies/config/windows.ts';
import { queueFor, type NamespaceRecord, type Policy } from '../../../policies/config/policy.ts';
import { allOf } from '../../../policies/pods/amounts.ts';
import type { Flavor } from '../../../policies/pods/flavor.ts';
import { suits } from '../../../policies/pods/placement.ts';
import { isSteered } from '../../../policies/quota/flavors.ts';
import { queuesOf } from '../../../policies/quota/queue.ts';
import { settledIds } from './group-ids.ts';
import { withReportedPercentages } from '../../work/status.ts';

/**
 * The flavor for a pod that is released whatever the quota, since it may run nowhere without one. It takes the flavor of
 * a running member of its group, or else the first that suits it. Flavors that are paused or too small come last.
 */
function flavorsByHand(
  policy: Policy,
  pods: readonly PodRecord[],
  namespaceOf: (name: string) => NamespaceRecord,
): (pod: PodRecord) => Flavor | undefined {
  const queues = queuesOf(policy);
  const running = new Set(
    pods.flatMap(({ group, flavor, gated, outcome }) => (gated || outcome ? [] : `${group.key} ${flavor}`)),
  );
  return (pod) => {
    const queue = queues.get(queueFor(policy, namespaceOf(pod.namespace), pod.queue)?.name ?? '');
    if (!queue?.policy.enforce || !isSteered(pod, queue)) return undefined;
    const suitable = queue.flavors.filter(({ nodeLabels }) => suits(pod.placement, nodeLabels));
    const open = suitable.filter(({ name }) => !queue.pausedFlavors.has(name));
    const holds = ({ name }: Flavor): boolean =>
      allOf(
        queue.costOf(pod.requests, name, true, ''),
        (slot, amount) => !slot.flavor || amount <= queue.ceiling(slot),
      );
    return (
      suitable.find(({ name }) => running.has(`${pod.group.key} ${name}`)) ?? open.find(holds) ?? open[0] ?? suitable[0]
    );
  };
}

export type Outcome = PodOutcome<'Released' | 'WouldRelease' | 'NotGated'>;

export const WRITES_AT_ONCE = 16;
const TRIES = 6;
const MISSING_RIGHT = 'needs the RBAC verb "release" on queues.podgate.dev, by a ClusterRoleBinding.';

/** The API server's refusal of a write, with the remedy if podgate's guard denied it or may be out of reach. */
export function explainRefusal(error: unknown, message: string): string {
  if (hasCause(error, 'Guarded')) return `This ${MISSING_RIGHT} (${message})`;
  return isAdmissionFault(error) ? `If podgate is down, this ${MISSING_RIGHT} (${message})` : message;
}

/** No label is assumed: a restored pod can have the gate and nothing else. Other pods are dropped page by page. */
export function listPods(
  client: KubeClient,
  { namespace, query }: { namespace?: string; query?: Query },
  keep: (pod: PodRecord) => boolean = ({ gated, queue }) => gated || queue !== '',
): Promise<PodRecord[]> {
  const trim = (pod: Pod): PodRecord | undefined => {
    const record = recordOf(pod);
    return keep(record) ? record : undefined;
  };
  return client.listAs(resourcePath('v1/pods', { namespace }), trim, query);
}

export function outcome({ namespace, name, queue, gates }: PodRecord, result: Outcome['result']): Outcome {
  const others = result === 'Failed' || gates.length < 2 ? undefined : 'It still has another scheduling gate.';
  return { namespace, name, queue, result, detail: others };
}

/** From the policy that the leader last published, which is there while podgate is down too. */
async function flavorsFor(
  client: KubeClient,
  pods: readonly PodRecord[],
  choice: InstallationChoice,
): Promise<ReturnType<typeof flavorsByHand> | undefined> {
  try {
    const { policyText, status } = await readPublished(client, await homeOf(client, choice));
    const written = policyText ? parsePolicy(policyText) : undefined;
    const now = Date.now();
    const policy = written && withReportedPercentages(withWindows(written, spansAt(written, now), now), status);
    return policy && flavorsByHand(policy, pods, await namespacesFor(client, policy));
  } catch (error) {
    // The way out must stay open whatever else is broken.
    printNotes([`the policy cannot be read, so no pod gets a flavor. ${messageOf(error)}`]);
    return undefined;
  }
}

/** Removes the gate whatever the quota. `known` holds the chosen pods' groups, from which their ids are settled. */
export async function forceRelease(
  client: KubeClient,
  chosen: readonly PodRecord[],
  known: readonly PodRecord[],
  { dryRun, ...choice }: InstallationChoice & { dryRun: boolean },
): Promise<Outcome[]> {
  const flavorOf = chosen.some(({ gated }) => gated) ? await flavorsFor(client, known, choice) : undefined;
  const ids = settledIds(known, randomUUID);
  // Once one pod has outlasted its tries with no answer, the rest would each take as long.
  let outage: string | undefined;

  async function attempt(pod: PodRecord | undefined, listed: PodRecord): Promise<Outcome> {
    if (!pod) return { ...outcome(listed, 'NotGated'), detail: 'It was deleted meanwhile.' };
    if (!pod.gated) return outcome(pod, 'NotGated');
    const path = resourcePath('v1/pods', { namespace: pod.namespace, name: pod.name });
    const release = { pod, groupId: ids.get(pod.group.key) ?? randomUUID(), flavor: flavorOf?.(pod), at: Date.now() };
    const write = (stamped: boolean): Promise<void> =>
      client.send({
        method: 'PATCH',
        path,
        query: { dryRun: dryRun ? 'All' : undefined },
        contentType: jsonPatchType,
        body: forcedReleasePatch(release, stamped),
      });
    // A pod whose annotations are full has no room for the stamps, and is charged without them.
    await write(true).catch((error: unknown) => {
      if (!hasCause(error, 'FieldValueTooLong')) throw error;
      return write(false);
    });
    return outcome(pod, dryRun ? 'WouldRelease' : 'Released');
  }

  async function release(listed: PodRecord): Promise<Outcome> {
    const failed = (detail: string): Outcome => ({ ...outcome(listed, 'Failed'), detail });
    const scope = { namespace: listed.namespace, query: named(listed.name) };
    const backoff = new Backoff();
    for (let tries = 1; outage === undefined; tries++) {
      try {
        const [pod] = tries === 1 ? [listed] : await listPods(client, scope, ({ uid }) => uid === listed.uid);
        return await attempt(pod, listed);
      } catch (error) {
        const failure = failureOf(error);
        if (failure.kind === 'refused') {
          return failed(explainRefusal(error, failure.message));
        }
        if (tries < TRIES) await sleep(backoff.next(error));
        else if (failure.kind === 'conflict') return failed('It kept changing. Run the command again.');
        else outage = messageOf(error);
      }
    }
    return failed(outage);
  }

  return pLimit(WRITES_AT_ONCE).map(chosen, release);
}
