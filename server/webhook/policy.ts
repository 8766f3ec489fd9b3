import type { readConfigMapReview, Verdict } from '../../policies/admission/review.ts';
import type { ClusterFacts } from '../../policies/config/doubts.ts';
import type { View } from '../../policies/engine/view.ts';
import { Refusal } from '../../policies/errors.ts';
import type { Stepwise } from '../../policies/stepwise.ts';
import type { Controller } from '../controller/controller.ts';
import { inSlices } from '../controller/slices.ts';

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

/** Reviews a write to a ConfigMap in podgate's namespace. */
export async function reviewPolicy(
  { object: configMap, oldObject }: ReturnType<typeof readConfigMapReview>,
  { engine, policyReader }: Controller,
): Promise<Verdict> {
  const facts = await inSlices(factsIn(engine.view()));
  const { warnings, refusal } = await policyReader.run({
    kind: 'review',
    configMap,
    old: oldObject ?? undefined,
    facts,
  });
  if (refusal) throw new Refusal(refusal.code, refusal.detail);
  return { warnings };
}
