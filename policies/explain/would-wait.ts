import type { NamespaceRecord } from '../config/policy.ts';
import type { View } from '../engine/view.ts';
import { Group } from '../groups/group.ts';
import { wouldWait } from '../order/observing.ts';
import { alone, type PodRecord } from '../pods/record.ts';

/** The stamp for a new pod of a queue that only observes, where no release will follow to carry it. */
export function wouldWaitNow(view: View, pod: PodRecord, namespace: NamespaceRecord, now: number): string | undefined {
  const { cache } = view;
  if (cache.queueFor(namespace, pod.queue)?.policy.enforce !== false) return undefined;
  const trial = { ...alone(pod), gated: true, chargedTo: undefined };
  const [charged] = cache.split(new Group(trial).with(trial), namespace);
  const choices = charged ? cache.candidatesFor(charged, now).next() : [];
  const [first] = choices;
  return first && wouldWait(first, choices, cache.treeOf(first.queue).state);
}
