import { parsePolicy } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import type { Input } from '../../../policies/engine/input.ts';
import { withReportedPercentages } from '../../../policies/explain/status-reading.ts';
import type { Status } from '../../../policies/explain/status.ts';
import type { Namespace } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';
import { claimsFor } from './claims.ts';
import { managedPods } from './managed-pods.ts';
import { ifAllowed } from './rights.ts';
import { readPublished, type Published } from './status-source.ts';
import { inputsFor, INTERRUPTIBLE, workloadsOf } from './workloads.ts';

/** The cluster, as far as the caller's rights reach. */
export interface Sight {
  readonly home: string;
  readonly status: Status;
  readonly policy: Policy | undefined;
  readonly pods: readonly PodRecord[];
  /** The namespaces, workloads and device claims. */
  readonly context: readonly Input[];
  /** False if the caller may not list claims that the pods in sight are charged for. */
  readonly seesClaims: boolean;
  /** The namespaces that were tried, where a list of all is forbidden. */
  readonly namespaces: readonly string[];
  /** The namespaces whose pods it holds. */
  readonly listed: Listed;
  /** Set where the cluster is so large that only the pods in question were read. */
  readonly isExcerpt?: true;
}

type Listed = 'all' | readonly string[];

export interface Found<Item> {
  readonly items: Item[];
  readonly listed: Listed;
}

/** Lists the whole cluster, or else those of the namespaces that the caller may. */
export async function listWhereAllowed<T>(
  namespaces: readonly string[],
  list: (namespace?: string) => Promise<T[]>,
): Promise<Found<T>> {
  const all = await ifAllowed(list());
  if (all) return { items: all, listed: 'all' };
  const parts = await Promise.all(namespaces.map((namespace) => ifAllowed(list(namespace))));
  return { items: parts.flatMap((part) => part ?? []), listed: namespaces.filter((_, i) => parts[i]) };
}

export const podsInSight = (
  client: KubeClient,
  home: string,
  namespaces: readonly string[],
): Promise<Found<PodRecord>> => listWhereAllowed(namespaces, (namespace) => managedPods(client, home, namespace));

export const namespaceInputs = (namespaces: readonly (Namespace | undefined)[]): Input[] =>
  namespaces
    .flatMap((each) => each?.metadata ?? [])
    .map(({ name = '', labels = {} }): Input => ({ kind: 'namespace', name, labels }));

/** The namespaces, and the workloads of these pods. */
export async function contextInSight(
  client: KubeClient,
  namespaces: readonly string[],
  pods: readonly PodRecord[],
): Promise<Input[]> {
  const [labelled, workloads] = await Promise.all([
    listWhereAllowed(namespaces, async (name) =>
      name === undefined
        ? client.list<Namespace>(resourcePath('v1/namespaces'))
        : [await client.find<Namespace>(resourcePath('v1/namespaces', { name }))],
    ),
    workloadsOf(client, pods, [undefined, ...namespaces], INTERRUPTIBLE),
  ]);
  return [...namespaceInputs(labelled.items), ...inputsFor(workloads)];
}

/** What the leader has published, with its policy parsed. */
export type Basis = Pick<Sight, 'home' | 'status' | 'policy'>;

export const basisOf = (home: string, { status, policyText }: Published): Basis => ({
  home,
  status,
  policy: policyText ? withReportedPercentages(parsePolicy(policyText), status) : undefined,
});

/** Reads the device claims, which are all that is still missing. */
export async function sightOf(
  client: KubeClient,
  basis: Basis,
  namespaces: readonly string[],
  [{ items: pods, listed }, context]: [Found<PodRecord>, Input[]],
): Promise<Sight> {
  const claims = await claimsFor(client, pods, basis.policy ? [basis.policy] : []);
  return {
    ...basis,
    namespaces,
    pods,
    listed,
    context: [...context, ...(claims ?? [])],
    seesClaims: claims !== undefined,
  };
}

/** `known` is what `podsInSight` gave, if the caller has asked already. */
export async function readSight(
  client: KubeClient,
  home: string,
  namespaces: readonly string[],
  known?: Found<PodRecord>,
): Promise<Sight> {
  const published = await readPublished(client, home);
  const found = known ?? (await podsInSight(client, home, namespaces));
  return sightOf(client, basisOf(home, published), namespaces, [
    found,
    await contextInSight(client, namespaces, found.items),
  ]);
}

/** What an engine is told, to know these pods and all else that is in sight. */
export const inputsOf = ({ policy, context }: Sight, pods: readonly PodRecord[]): Input[] => [
  ...(policy ? [{ kind: 'policy', policy } satisfies Input] : []),
  ...context,
  ...pods.map((pod): Input => ({ kind: 'pod', pod })),
];
