import { ensure } from '../../policies/collections.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import { outsiderOf, takesOf, type Takes } from '../../policies/nodes/records.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import type { WorkItem } from '../work/items.ts';
import type { Holder, Share } from './browser/view.ts';
import { idOf } from './work.ts';

/** What one pod takes of its node. */
export interface PodOnNode extends Omit<Share, 'amount'> {
  readonly node: string;
  readonly takes: Takes;
}

/** In cores, bytes and devices. */
export const amountIn = (takes: Takes, resource: string): number =>
  (takes.find(([name]) => name === resource)?.[1] ?? 0) / (resource === 'cpu' ? 1000 : 1);

export const holderOf = (item: WorkItem): Holder => ({
  queue: item.queue,
  title: formatWorkload(item),
  id: idOf(item),
});

/** A pod that podgate does not manage. Nothing, unless it holds room on a node. */
export function unmanagedOf(pod: Pod): PodOnNode | undefined {
  const outsider = outsiderOf(pod, false);
  const { name = '', namespace = '' } = pod.metadata ?? {};
  return (
    outsider && { ...outsider, queue: '', id: '', title: `pod/${name} in namespace ${namespace}`, isPinned: false }
  );
}

export function managedIn(item: WorkItem): PodOnNode[] {
  return item.running.flatMap(({ expectedOn, node = expectedOn, scheduled, requests }) =>
    node === undefined ? [] : { ...holderOf(item), node, takes: takesOf(requests), isPinned: !scheduled },
  );
}

/** On each node, what is bound comes before what is only pinned. A workload's pods make one share. */
export function sharesByNode(pods: readonly PodOnNode[], resource: string): Map<string, Share[]> {
  const byNode = new Map<string, Share[]>();
  for (const { node, takes, ...holder } of pods.toSorted((a, b) => Number(a.isPinned) - Number(b.isPinned))) {
    const amount = amountIn(takes, resource);
    if (amount === 0) continue;
    const shares = ensure(byNode, node, () => []);
    const last = shares.at(-1);
    const isSame = holder.id && last?.id === holder.id && last.queue === holder.queue;
    if (isSame && last.isPinned === holder.isPinned) last.amount += amount;
    else shares.push({ ...holder, amount });
  }
  return byNode;
}
