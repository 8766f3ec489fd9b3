import { compareText, ensure } from '../../policies/collections.ts';
import { isLabelValue } from '../../policies/config/schema-values.ts';
import { listOf } from '../../policies/errors.ts';
import { LIMITS } from '../../policies/limits.ts';
import { isDevice, takesOf, type NodeRecord } from '../../policies/nodes/records.ts';
import { objectionTo } from '../../policies/nodes/suits.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import { suits } from '../../policies/pods/placement.ts';
import { valueOf } from '../../policies/pods/selector.ts';
import type { LivePod } from './cluster.ts';
import { isQualifiedName, useOf } from './quotas.ts';

// An enforced flavor adds its labels to each pod that requests what it lists. So only accelerators are listed: a flavor of
// CPUs would tie every pod, a DaemonSet's too, to one pool.

/** The nodes with accelerators, by their value of one label. */
export interface Pools {
  readonly label: string;
  readonly nodes: ReadonlyMap<string, readonly NodeRecord[]>;
}

/** Models come before pools, since a pool is often replaced by one of another name. */
const POOL_LABELS = [
  /^(nvidia\.com\/gpu\.product|amd\.com\/gpu\.product-name|karpenter\.k8s\.aws\/instance-gpu-name)$/,
  /(^|[/._-])(accelerator|gpu|gpu-type|gpu-model)$/,
  /(pool|nodegroup)$/,
  /^node\.kubernetes\.io\/instance-type$/,
];

export const isAccelerator = (resource: string): boolean =>
  isDevice(resource) && /gpu|tpu|neuron|gaudi|\/mig-/.test(resource);

const acceleratorsOf = ({ requests }: LivePod): string[] => [...requests.keys()].filter(isAccelerator);

/** Nothing, unless one label tells all these nodes apart: a node in no flavor would get no more pods. */
export function poolsOf(
  all: readonly NodeRecord[],
  pods: readonly LivePod[],
  note: (text: string) => void,
): Pools | undefined {
  const nodes = all.filter(({ allocatable }) => allocatable.some(([resource]) => isAccelerator(resource)));
  const selected = new Set(
    pods.flatMap((pod) => (acceleratorsOf(pod).length > 0 ? Object.keys(pod.placement?.nodeSelector ?? {}) : [])),
  );
  const keys = [...new Set(nodes.flatMap(({ labels }) => Object.keys(labels)))]
    .filter(isQualifiedName)
    .sort(compareText);
  const labels = POOL_LABELS.flatMap((pattern) => keys.filter((key) => pattern.test(key)));
  // By a label that pods already select, each gets the flavor that it asks for.
  labels.sort((a, b) => Number(selected.has(b)) - Number(selected.has(a)));
  const splits = labels.map((label) => {
    const pools = new Map<string, NodeRecord[]>();
    for (const node of nodes) {
      const value = valueOf(node.labels, label) ?? '';
      ensure(pools, isLabelValue(value) ? value : '', () => []).push(node);
    }
    return { label, nodes: new Map([...pools].sort(([a], [b]) => compareText(a, b))) };
  });
  const useful = splits.filter((split) => split.nodes.size > 1 && split.nodes.size <= LIMITS.flavors);
  const chosen = useful.find((split) => !split.nodes.has(''));
  const [best] = useful;
  if (best && best !== chosen) {
    const names = (best.nodes.get('') ?? []).map(({ name }) => name).sort(compareText);
    note(
      `These nodes have accelerators but no value for the label ${best.label}, so ` +
        `${chosen ? `the flavors go by ${chosen.label}` : 'there are no flavors'}: ${listOf(names)}. ` +
        'Label them, and run this again.',
    );
  }
  return chosen;
}

/** Whether the node could run the pod if it were empty and in service. */
function couldRun(node: NodeRecord, { placement, tolerations, requests }: LivePod): boolean {
  const rules = {
    key: '',
    nodeSelector: placement?.nodeSelector ?? {},
    affinity: placement?.terms,
    tolerations,
    volumes: [],
  };
  const offered = new Map(node.allocatable);
  const taints = node.taints.filter(({ key }) => !key.startsWith('node.kubernetes.io/'));
  return (
    takesOf(requests).every(([resource, amount]) => amount <= (offered.get(resource) ?? 0)) &&
    objectionTo({ ...node, taints, unusable: undefined }, rules) === undefined
  );
}

/**
 * A queue's quota in each flavor, those that it uses first. It has 0 where it runs nothing, so no pod is sent there.
 * Nothing, if one of its pods could be sent to a pool that cannot run it, or runs outside the pools.
 */
export function flavorQuotas(
  { label, nodes }: Pools,
  all: readonly LivePod[],
  limits: Amounts,
): Map<string, Amounts> | undefined {
  const pods = all.filter((pod) => acceleratorsOf(pod).length > 0);
  const used = useOf(pods);
  const resources = [...used.keys()].filter(isAccelerator).sort(compareText);
  const pools = [...nodes].map(([name, members]) => {
    const names = new Set<string | undefined>(members.map((node) => node.name));
    const here = pods.filter(({ node }) => names.has(node));
    const use = useOf(here);
    // Each flavor names every one of these resources, since one that it left out would be free there.
    const amountOf = (resource: string): bigint =>
      use.has(resource) ? (limits.get(resource) ?? use.get(resource) ?? 0n) : 0n;
    return {
      name,
      members,
      pods: here.length,
      quota: new Map(resources.map((resource) => [resource, amountOf(resource)])),
    };
  });
  const missteers = ({ name, members, quota }: (typeof pools)[number]): boolean =>
    pods.some(
      (pod) =>
        acceleratorsOf(pod).every((resource) => quota.get(resource)) &&
        suits(pod.placement, { [label]: name }) &&
        !members.some((node) => couldRun(node, pod)),
    );
  const inPools = pools.reduce((sum, pool) => sum + pool.pods, 0);
  if (inPools < pods.filter(({ node }) => node).length || pools.some(missteers)) return undefined;
  const listed = inPools > 0 ? pools.sort((a, b) => b.pods - a.pods) : [];
  return new Map(listed.map(({ name, quota }) => [name, quota]));
}
