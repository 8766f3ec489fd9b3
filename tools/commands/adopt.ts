import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { KUEUE_WEBHOOK } from '../../policies/admission/kueue.ts';
import { isNeverManaged, namesQueue } from '../../policies/admission/mutate.ts';
import { parsePolicy, policyTextOf } from '../../policies/config/parse.ts';
import type { NamespaceRecord, Policy } from '../../policies/config/policy.ts';
import { quote, Refusal } from '../../policies/errors.ts';
import { DEFAULT_QUEUE, POLICY_FILE, QUEUE, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import type { ConfigMap, KubeNode, Namespace, Pod } from '../../policies/kubernetes.ts';
import type { GroupIdentity } from '../../policies/pods/identity.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import type { Labels } from '../../policies/pods/selector.ts';
import { failureOf } from '../../server/controller/effects/failure.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import { messageOf } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { resumeSuspended } from './adopt/resume.ts';
import { explainRefusal, listPods, WRITES_AT_ONCE } from './cluster/gated-pods.ts';
import { findInstallation } from './cluster/installation.ts';
import { podsNamedBy } from './cluster/named-pods.ts';
import { describeOutcomes, isFailure, notFound, type PodOutcome } from './cluster/outcomes.ts';
import { Owners } from '../../server/controller/owners.ts';
import { ifAllowed } from './cluster/rights.ts';
import { print, type OutputOptions } from './terminal/output.ts';
import { describeResumptions } from './cluster/parked.ts';
import { adoptionOf } from './adopt/adoption.ts';
import { settledIds } from './cluster/group-ids.ts';

export interface AdoptOptions extends ClusterChoice, OutputOptions {
  namespace?: string;
  queue?: string;
  dryRun: boolean;
  resume?: boolean;
}

type Outcome = PodOutcome<'Adopted' | 'WouldAdopt' | 'Skipped'>;

interface Settings {
  /** Where podgate is installed. */
  home: string;
  policy: Policy;
  kueueLabels: boolean;
}

async function readSettings(client: KubeClient): Promise<Settings> {
  const { namespace: home, webhooks } = await findInstallation(client, {});
  if (home === undefined) throw new Error("podgate's webhooks are not in this cluster. Install the chart first.");
  const status = await client.find<ConfigMap>(
    resourcePath('v1/configmaps', { namespace: home, name: STATUS_CONFIGMAP }),
  );
  if (!status?.data?.[POLICY_FILE]) throw new Error('No policy is in force. Apply one, and run the command again.');
  return { home, policy: parsePolicy(policyTextOf(status)), kueueLabels: webhooks.includes(KUEUE_WEBHOOK) };
}

/** `--queue` stands in for each namespace's default queue. */
async function readNamespaces(client: KubeClient, options: AdoptOptions): Promise<Map<string, NamespaceRecord>> {
  const { namespace, queue } = options;
  const found = await (namespace === undefined
    ? client.list<Namespace>(resourcePath('v1/namespaces'))
    : client.find<Namespace>(resourcePath('v1/namespaces', { name: namespace })).then((one) => one && [one]));
  if (!found) throw new Error(`There is no namespace ${quote(namespace ?? '')}. Correct --namespace.`);
  const standIn = queue === undefined ? undefined : { [DEFAULT_QUEUE]: queue };
  return new Map(
    found.map(({ metadata: { name = '', labels } = {} }) => [name, { name, labels: { ...labels, ...standIn } }]),
  );
}

async function readNodeLabels(client: KubeClient): Promise<Map<string, Labels>> {
  const trim = ({ metadata: { name = '', labels = {} } = {} }: KubeNode): [string, Labels] => [name, labels];
  return new Map(await client.listAs(resourcePath('v1/nodes'), trim));
}

function whyNot(pod: Pod, home: string): string | undefined {
  const { namespace, outcome, deletedAt } = recordOf(pod);
  if (isNeverManaged(pod, namespace, home)) return 'podgate never manages this pod.';
  if (pod.metadata?.labels?.[QUEUE] !== undefined) return 'It is managed already.';
  return (outcome ?? deletedAt) === undefined ? undefined : 'It has finished or is being deleted.';
}

async function adoptPods(client: KubeClient, names: Set<string>, options: AdoptOptions): Promise<Outcome[]> {
  const { home, policy, kueueLabels } = await readSettings(client);
  const namespaces = await readNamespaces(client, options);
  const managed = await listPods(client, { namespace: options.namespace, query: { labelSelector: QUEUE } });
  const ids = settledIds(managed, randomUUID);
  const idFor = ({ key }: GroupIdentity): string => {
    const id = ids.get(key) ?? randomUUID();
    ids.set(key, id);
    return id;
  };
  const nodes = policy.flavors.size > 0 ? await ifAllowed(readNodeLabels(client)) : undefined;
  const owners = new Owners(client);
  // Once one request has had no answer, the rest would each take as long.
  let outage: string | undefined;

  async function adoptOne(pod: Pod): Promise<Outcome[]> {
    const { metadata = {} } = pod;
    const { namespace, name, gates } = recordOf(pod);
    let queue = metadata.labels?.[QUEUE] ?? '';
    const report = (result: Outcome['result'], detail?: string): Outcome[] => [
      { namespace, name, queue, result, detail },
    ];
    const passOver = (detail: string): Outcome[] => (names.has(name) ? report('Skipped', detail) : []);
    const reason = whyNot(pod, home);
    if (reason) return passOver(reason);
    if (outage) return report('Failed', outage);
    try {
      const workload = await owners.nearest(metadata, (meta) => namesQueue(meta, kueueLabels));
      const place = namespaces.get(namespace) ?? { name: namespace, labels: {} };
      const node = nodes?.get(pod.spec?.nodeName ?? '');
      const adoption = adoptionOf(
        { pod, namespace: place, now: Date.now(), idFor, policy, kueueLabels },
        workload,
        node,
      );
      if (!adoption) return passOver('It is exempt, or nothing names its queue. Give --queue for the latter.');
      ({ queue } = adoption);
      if (gates.length > 0) return report('Skipped', `It waits at the gate ${gates.join(', ')}. Create it again.`);
      const path = resourcePath('v1/pods', { namespace, name });
      await client.send({
        method: 'PATCH',
        path,
        query: { dryRun: options.dryRun ? 'All' : undefined },
        contentType: 'application/merge-patch+json',
        body: adoption.patch,
      });
      return report(options.dryRun ? 'WouldAdopt' : 'Adopted');
    } catch (error) {
      if (error instanceof Refusal) return report('Failed', error.message);
      const failure = failureOf(error);
      if (failure.kind === 'conflict') return report('Skipped', 'It was deleted meanwhile.');
      if (failure.kind === 'refused') return report('Failed', explainRefusal(error, failure.message));
      return report('Failed', (outage = messageOf(error)));
    }
  }

  const outcomes: Outcome[] = [];
  for await (const { items } of client.pages<Pod>(resourcePath('v1/pods', { namespace: options.namespace }))) {
    const chosen = items.filter(({ metadata }) => names.size === 0 || names.has(metadata?.name ?? ''));
    outcomes.push(...(await pLimit(WRITES_AT_ONCE).map(chosen, adoptOne)).flat());
  }
  return [...outcomes, ...notFound(options.namespace ?? '', names, outcomes)];
}

/** Charges pods that were running before podgate came. Running it again changes nothing more. */
export async function adopt(words: string[], options: AdoptOptions): Promise<void> {
  const { dryRun } = options;
  await withClient(options, async (client) => {
    const namespace = options.namespace ?? (words.length > 0 ? client.namespace : undefined);
    // The pods to adopt have no queue label yet, so a workload is sought among the owners of all pods.
    const names = await podsNamedBy(client, namespace ?? client.namespace, words, {});
    const pods = await adoptPods(client, new Set(names), { ...options, namespace });
    // Only now, so that resumed work meets quotas that count what already runs.
    const workloads = options.resume ? await resumeSuspended(client, { namespace, dryRun }) : undefined;
    print(
      {
        data: { dryRun, pods, workloads },
        lines: [
          ...describeOutcomes('adopt', pods, dryRun),
          ...describeResumptions(workloads ?? [], dryRun, 'that Kueue had suspended'),
        ],
        complete: !pods.some(isFailure) && !workloads?.some(({ result }) => result === 'Failed'),
      },
      options,
    );
  });
}
