import { compareText, ensure } from '../../policies/collections.ts';
import { listOf } from '../../policies/errors.ts';
import type { LabelSelector } from '../../policies/kubernetes.ts';
import { selects } from '../../policies/pods/selector.ts';
import type { DaemonSet, LivePod } from './cluster.ts';
import type { Tenant } from './quotas.ts';

/** The DaemonSet controller gives this label to its pods, and no other controller does. */
const GENERATION = 'pod-template-generation';
const REVISION = [GENERATION, 'controller-revision-hash'];

/** For a DaemonSet that could not be listed, the labels that its pods share stand in for its selector. */
function selectorOf([first, ...rest]: readonly LivePod[]): LabelSelector {
  const shared = Object.entries(first?.labels ?? {}).filter(
    ([key, value]) => !REVISION.includes(key) && rest.every(({ labels }) => labels[key] === value),
  );
  return { matchLabels: Object.fromEntries(shared) };
}

/** A selector that would exempt other pods too is narrowed to those of DaemonSets. */
function narrowed(selector: LabelSelector, others: readonly LivePod[]): LabelSelector {
  if (!selects(selector, {}) && !others.some(({ labels }) => selects(selector, labels))) return selector;
  const matchExpressions = [...(selector.matchExpressions ?? []), { key: GENERATION, operator: 'Exists' }];
  return { ...selector, matchExpressions };
}

/** The policy's `exempt`. A node's agent must start with its node, so it should not wait for a tenant's quota. */
export function exemptionsOf(
  tenants: readonly Tenant[],
  daemonSets: readonly DaemonSet[],
  daemons: readonly LivePod[],
  note: (text: string) => void,
): { namespaces: string[]; selector: LabelSelector }[] {
  const found = new Map<string, DaemonSet>(daemonSets.map((each) => [`${each.namespace}/${each.name}`, each]));
  const byOwner = new Map<string, LivePod[]>();
  for (const pod of daemons) ensure(byOwner, `${pod.namespace}/${pod.daemonSet}`, () => []).push(pod);
  for (const [key, pods] of byOwner) {
    const { namespace = '', daemonSet: name = '' } = pods[0] ?? {};
    ensure(found, key, () => ({ namespace, name, selector: selectorOf(pods) }));
  }
  const podsIn = new Map(tenants.map(({ name, pods }) => [name, pods]));
  const queued = [...found].filter(([, { namespace }]) => podsIn.has(namespace)).sort(([a], [b]) => compareText(a, b));
  if (queued.length > 0)
    note(`These DaemonSets are exempt, and count toward no quota: ${listOf(queued.map(([key]) => key))}.`);
  return queued.map(([, { namespace, selector }]) => ({
    namespaces: [namespace],
    selector: narrowed(selector, podsIn.get(namespace) ?? []),
  }));
}
