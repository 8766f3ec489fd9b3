import { pauseOf } from '../../../policies/config/pause.ts';
import {
  lineageOf,
  queueAt,
  queueFor,
  type NamespaceRecord,
  type Policy,
  type QueuePolicy,
} from '../../../policies/config/policy.ts';
import { listOf, noSuchQueue, quote, Refusal } from '../../../policies/errors.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';

/** What an operator asks to have emptied: a queue and its descendants or all queues, in one flavor or in all. */
export interface Scope {
  readonly queue?: string | undefined;
  readonly flavor?: string | undefined;
}

export interface Drain {
  /** Each with the queue that it is charged to. */
  readonly pods: { readonly pod: PodRecord; readonly queue: string }[];
  /** The leaves that would release new pods into the scope. */
  readonly open: string[];
}

function isClosed(leaf: QueuePolicy, flavor: string | undefined): boolean {
  return leaf.enforce && (leaf.paused || (flavor !== undefined && pauseOf(leaf, flavor) !== undefined));
}

/** A flavor that has left the policy can still be named while pods hold it. Throws a `Refusal` for an unknown name. */
export function drainOf(
  policy: Policy,
  { queue: name, flavor }: Scope,
  pods: readonly PodRecord[],
  namespaceOf: (name: string) => NamespaceRecord,
): Drain {
  const top = policy.queues.get(name ?? '');
  if (name !== undefined && !top) throw new Refusal('UnknownQueue', noSuchQueue('policy', name, policy.queues.keys()));
  const subtree = new Set([...policy.queues.values()].filter((queue) => !top || lineageOf(queue).includes(top)));
  const charged = pods.flatMap((pod) => {
    if (pod.gated || pod.outcome !== undefined) return [];
    const queue =
      pod.chargedTo === undefined
        ? queueFor(policy, namespaceOf(pod.namespace), pod.queue)
        : queueAt(policy, pod.chargedTo, namespaceOf(pod.namespace), pod.requests);
    return !top || (queue && subtree.has(queue)) ? { pod, queue: queue?.name ?? pod.queue } : [];
  });
  const flavorsOf = (queue: QueuePolicy): string[] => queue.flavors.map((entry) => entry.flavor.name);
  const known = new Set([...[...subtree].flatMap(flavorsOf), ...charged.flatMap(({ pod }) => pod.flavor ?? [])]);
  if (flavor !== undefined && !known.has(flavor)) {
    const hint = known.size > 0 ? `Its flavors are: ${listOf([...known])}.` : 'It has none, so name no flavor.';
    throw new Refusal(
      'InvalidValue',
      `${top ? `Queue ${quote(top.name)}` : 'The policy'} has no flavor ${quote(flavor)}. ${hint}`,
    );
  }
  const leaves = [...subtree].filter(
    (queue) => queue.isLeaf && (flavor === undefined || flavorsOf(queue).includes(flavor)),
  );
  return {
    pods: charged.filter(({ pod }) => flavor === undefined || pod.flavor === flavor),
    open: leaves.filter((leaf) => !isClosed(leaf, flavor)).map((leaf) => leaf.name),
  };
}

/** The part of a drain that is on these nodes. A gang cannot run without that part, so all of it goes. */
export function onNodes({ pods }: Drain, nodes: ReadonlySet<string>): Drain {
  const there = pods.filter(({ pod }) => nodes.has(pod.node ?? ''));
  const gangs = new Set(there.flatMap(({ pod }) => (pod.groupSize > 1 ? pod.group.key : [])));
  return { pods: pods.filter(({ pod }) => nodes.has(pod.node ?? '') || gangs.has(pod.group.key)), open: [] };
}
