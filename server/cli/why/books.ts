import { randomUUID } from 'node:crypto';
import { parsePolicy } from '../../../policies/config/parse.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Job, Namespace, Pod } from '../../../policies/kubernetes.ts';
import { completionsLeft } from '../../../policies/pods/job.ts';
import { parseQuantity } from '../../../policies/pods/quantity.ts';
import { recordOf } from '../../../policies/pods/record.ts';
import { Engine } from '../../../policies/quota/engine.ts';
import { totalsOf, type Status } from '../../../policies/quota/status.ts';
import { markAwaitedQuota } from '../../../policies/simulation/onlooker.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { managedPods } from '../cluster/managed-pods.ts';
import { ifAllowed } from '../cluster/rights.ts';
import type { Published } from '../cluster/status-source.ts';

/** The leader's books, rebuilt as far as the caller's rights reach. */
export interface LocalBooks {
  engine: Engine;
  /** Whether it holds every namespace's pods. */
  whole: boolean;
}

/** Charges each queue what the status says that it uses beyond the pods in sight. Children come before parents. */
function chargeUnseen({ books }: Engine, status: Status): void {
  const published = new Map(status.queues.map(({ name, resources }) => [name, resources]));
  for (const queue of books.trees.flatMap(({ queues }) => queues)) {
    for (const { resource, flavor, used } of published.get(queue.policy.name) ?? []) {
      const index = queue.ledger.findIndex(({ slot }) => slot.resource === resource && slot.flavor === flavor);
      const unseen = parseQuantity(used) - totalsOf(queue, index).used;
      if (unseen > 0n) queue.ledger[index]?.charge(unseen);
    }
  }
}

async function feedNamespaces(client: KubeClient, engine: Engine, namespace: string): Promise<void> {
  const namespaces = (await ifAllowed(client.list<Namespace>(resourcePath('v1/namespaces')))) ?? [
    await ifAllowed(client.get<Namespace>(resourcePath('v1/namespaces', { name: namespace }))),
  ];
  for (const each of namespaces) if (each) engine.setNamespace(each.metadata?.name ?? '', each.metadata?.labels ?? {});
}

export async function rebuildBooks(
  client: KubeClient,
  { namespace, home }: { namespace: string; home: string },
  { status, policyText }: Published,
  asked: readonly Pod[],
  now: number,
): Promise<LocalBooks> {
  const engine = new Engine(randomUUID);
  const query = { labelSelector: QUEUE };
  if (policyText) engine.setPolicy(parsePolicy(policyText), now);

  const all = await ifAllowed(managedPods(client, home));
  const whole = all !== undefined;
  for (const pod of all ?? (await ifAllowed(managedPods(client, home, namespace))) ?? []) engine.setPod(pod, now);
  for (const pod of asked) if (!engine.roster.members.has(pod.metadata?.uid ?? '')) engine.setPod(recordOf(pod), now);

  await feedNamespaces(client, engine, namespace);

  const jobsIn = (scope?: string): Promise<Job[] | undefined> =>
    ifAllowed(client.list<Job>(resourcePath('batch/v1/jobs', { namespace: scope }), query));
  for (const job of (await jobsIn()) ?? (await jobsIn(namespace)) ?? []) {
    engine.setCompletionsLeft(job.metadata?.uid ?? '', completionsLeft(job));
  }

  while (engine.advance(now) <= now);
  if (!whole) chargeUnseen(engine, status);
  markAwaitedQuota(engine, now);
  return { engine, whole };
}
