import { compareText, ensure } from '../../policies/collections.ts';
import { isLabelValue } from '../../policies/config/schema-values.ts';
import { listOf, quote } from '../../policies/errors.ts';
import { LIMITS } from '../../policies/limits.ts';
import { fitsPattern, valueOf } from '../../policies/pods/selector.ts';
import type { Cluster } from './cluster.ts';
import { isQualifiedName, type Tenant } from './quotas.ts';

export interface Choice {
  /** A label of namespaces. */
  readonly by?: string | undefined;
  /** Where podgate is, or will be. */
  readonly home: string;
}

/** What the cluster itself needs should not wait for quota. */
const SYSTEM = [
  'kube-*',
  '*-system',
  'openshift',
  'openshift-*',
  'gke-*',
  'gmp-*',
  'cert-manager',
  'gpu-operator',
  'ingress-nginx',
  'local-path-storage',
  'tigera-operator',
];

function checkCount(count: number, by: string | undefined): void {
  if (count === 0) {
    throw new Error(
      by === undefined
        ? "The cluster has no namespace but the system's. Create one, and try again."
        : `No namespace but the system's has a value for the label ${quote(by)}. Label them, or leave out --by.`,
    );
  }
  if (count > LIMITS.queues)
    throw new Error(
      `That makes ${count} queues, and a policy holds ${LIMITS.queues}. Give --by a label that namespaces share.`,
    );
}

/** The namespaces of each queue. It throws if that makes no queue, or too many. */
export function tenantsByQueue(
  cluster: Cluster,
  { by, home }: Choice,
  note: (text: string) => void,
): Map<string, Tenant[]> {
  if (by !== undefined && !isQualifiedName(by))
    throw new Error(`${quote(by)} is no label key. Give --by one such as team or example.com/team.`);
  const { namespaces, pods = [], quotas = [] } = cluster;
  if (!namespaces) throw new Error('You may not list namespaces, from which the queues are made. Ask for that right.');
  const queues = new Map<string, Tenant[]>();
  const tenants = new Map<string | undefined, Tenant>();
  const system: string[] = [];
  const unnamed: string[] = [];
  for (const { name, labels } of namespaces.toSorted((a, b) => compareText(a.name, b.name))) {
    const queue = by === undefined ? name : (valueOf(labels, by) ?? '');
    if (name === home || SYSTEM.some((pattern) => fitsPattern(pattern, name))) system.push(name);
    else if (!isLabelValue(queue)) unnamed.push(name);
    else ensure(queues, queue, () => []).push(ensure(tenants, name, () => ({ name, pods: [], quotas: [] })));
  }
  for (const pod of pods) tenants.get(pod.namespace)?.pods.push(pod);
  for (const quota of quotas) tenants.get(quota.metadata?.namespace)?.quotas.push(quota);
  checkCount(queues.size, by);
  if (system.length > 0) note(`System namespaces get no queue: ${listOf(system)}.`);
  if (unnamed.length > 0)
    note(`These namespaces get no queue, since ${by ?? 'their name'} gives them none: ${listOf(unnamed)}.`);
  return new Map([...queues].sort(([a], [b]) => compareText(a, b)));
}
