import type { readConfigMapReview, Verdict } from '../../policies/admission/review.ts';
import type { ClusterFacts } from '../../policies/config/doubts.ts';
import type { View } from '../../policies/engine/view.ts';
import { Refusal } from '../../policies/errors.ts';
import type { Stepwise } from '../../policies/stepwise.ts';
import type { Controller } from '../controller/controller.ts';
import { gradually } from '../controller/gradually.ts';
import { POLICY_FILE } from '../../policies/keys.ts';
import type { KubeNode } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/paths.ts';
import { orLate } from '../kube/retry.ts';

function* factsIn({ groupsByKey, namespaces }: View): Stepwise<ClusterFacts> {
  const facts = { queues: new Set<string>(), chargedTo: new Set<string>(), flavors: new Set<string>() };
  for (const group of groupsByKey.values()) {
    yield;
    if (!group.alive) continue;
    facts.queues.add(group.queueName);
    for (const { chargedTo, flavor } of group.podSets) {
      if (chargedTo !== undefined) facts.chargedTo.add(chargedTo);
      if (flavor !== undefined) facts.flavors.add(flavor);
    }
  }
  return { ...facts, namespaces: [...namespaces.keys()] };
}

const NODES_WITHIN_MS = 3000;
const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

/** Nothing, if they cannot be listed in time. They serve only a warning. */
async function labelsOfNodes(client: KubeClient): Promise<ClusterFacts['nodes']> {
  const listing = client.request<{ items: KubeNode[] }>({
    method: 'GET',
    path: resourcePath('v1/nodes'),
    accept: METADATA_LIST,
  });
  const list = await orLate(
    listing.catch(() => undefined),
    NODES_WITHIN_MS,
  );
  return list?.items.map(({ metadata }) => metadata?.labels ?? {});
}

/** Reviews a write to a ConfigMap in podgate's namespace. */
export async function reviewPolicy(
  { object: configMap, oldObject }: ReturnType<typeof readConfigMapReview>,
  { engine, policyReader, context }: Controller,
): Promise<Verdict> {
  const hasWindows = configMap.data?.[POLICY_FILE]?.includes('windows');
  const nodes = hasWindows ? await labelsOfNodes(context.client) : undefined;
  const facts = { ...(await gradually(factsIn(engine.view()))), now: context.client.now(), nodes };
  const { warnings, refusal } = await policyReader.run({
    kind: 'review',
    configMap,
    old: oldObject ?? undefined,
    facts,
  });
  if (refusal) throw new Refusal(refusal.code, refusal.detail);
  return { warnings };
}
