import { stringify } from 'yaml';
import { ensure } from '../../policies/collections.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import { listOf, orRefusal, plain, quote, Refusal } from '../../policies/errors.ts';
import { DEFAULT_QUEUE } from '../../policies/keys.ts';
import { LIMITS } from '../../policies/limits.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import { formatQuantity } from '../../policies/pods/quantity.ts';
import type { Cluster } from './cluster.ts';
import { exemptionsOf } from './daemon-sets.ts';
import { flavorQuotas, isAccelerator, poolsOf, type Pools } from './flavors.ts';
import { isScoped, isSound, limitsOf, quotaOf, type Tenant } from './quotas.ts';
import { tenantsByQueue, type Choice } from './tenants.ts';

export interface Suggestion {
  readonly policy: string;
  readonly notes: readonly string[];
}

/** Each is followed by the queues that it is about. */
const REMARKS = {
  idle: 'Nothing was found to base a quota on, so these queues have no limit',
  scoped: 'ResourceQuotas with scopes are not read, in the namespaces of',
  claims: 'Devices that come by resourceClaims are not counted. Add deviceClasses and a quota for',
  unsafe: 'A flavor could send some pod to nodes that cannot run it, so these queues have none',
};
type Remark = (about: string) => void;

const written = (amounts: Amounts): Map<string, string | number> =>
  new Map(
    [...amounts].map(([resource, amount]) => {
      const text = formatQuantity(amount, resource);
      return [resource, /^\d{1,15}$/.test(text) ? Number(text) : text];
    }),
  );

function allowanceOf(
  tenants: readonly Tenant[],
  pools: Pools | undefined,
  remark: Remark,
): { quota?: object; flavors?: object[] } {
  const quota = quotaOf(tenants);
  const unsound = [...quota].filter(([resource, amount]) => !isSound(resource, amount)).map(([resource]) => resource);
  for (const resource of unsound) {
    quota.delete(resource);
    remark(`The name or amount of ${quote(resource)} looks like a slip, so it is not limited in`);
  }
  if (quota.size === 0) remark(REMARKS.idle);
  const pods = tenants.flatMap((tenant) => tenant.pods);
  if (pods.some(({ hasClaims }) => hasClaims)) remark(REMARKS.claims);
  if (tenants.some(({ quotas }) => quotas.some(isScoped))) remark(REMARKS.scoped);

  // A ResourceQuota names no pool. So it caps the total, and each pool that the queue uses may fill it.
  const capped = new Set(tenants.flatMap((tenant) => [...limitsOf(tenant).keys()]));
  const limits = new Map([...quota].filter(([resource]) => capped.has(resource)));
  const flavors =
    pools && !unsound.some(isAccelerator) ? flavorQuotas(pools, pods, limits) : new Map<string, Amounts>();
  if (!flavors) remark(REMARKS.unsafe);
  const listed = [...(flavors ?? [])];
  for (const resource of listed[0]?.[1].keys() ?? []) if (!capped.has(resource)) quota.delete(resource);
  return {
    ...(quota.size > 0 && { quota: written(quota) }),
    ...(listed.length > 0 && { flavors: listed.map(([name, amounts]) => ({ name, quota: written(amounts) })) }),
  };
}

const missingRights = ({ pods, quotas, nodes }: Cluster): string[] => [
  ...(pods ? [] : ['You may not list the pods of all namespaces, so present use is not counted.']),
  ...(quotas ? [] : ['You may not list ResourceQuotas, so none is read.']),
  ...(nodes ? [] : ['You may not list nodes, so there are no flavors.']),
];

/** A policy that only observes. Its queues share no tree, so each can be enforced when it is ready. */
export function suggestPolicy(cluster: Cluster, choice: Choice): Suggestion {
  const notes = missingRights(cluster);
  const note = (text: string): void => void notes.push(text);
  const daemons = (cluster.pods ?? []).filter(({ daemonSet }) => daemonSet !== undefined);
  const pods = (cluster.pods ?? []).filter(({ daemonSet }) => daemonSet === undefined);
  const byQueue = tenantsByQueue({ ...cluster, pods }, choice, note);
  const exempt = exemptionsOf([...byQueue.values()].flat(), cluster.daemonSets ?? [], daemons, note);
  const pools = poolsOf(cluster.nodes ?? [], pods, note);
  const remarks = new Map<string, string[]>();
  const queues = [...byQueue].map(([name, tenants]) => {
    const users =
      choice.by === undefined ? { namespaces: [name] } : { namespaceSelector: { matchLabels: { [choice.by]: name } } };
    const allowance = allowanceOf(tenants, pools, (about) => ensure(remarks, about, () => []).push(name));
    return [name, { enforce: false, ...users, ...allowance }] as const;
  });
  for (const [about, names] of remarks) notes.push(`${about}: ${listOf(names)}.`);
  const flavors =
    pools && new Map([...pools.nodes.keys()].map((name) => [name, { nodeLabels: { [pools.label]: name } }]));
  // Helm reads YAML 1.1, in which a bare "on" or "no" is a boolean.
  const policy = stringify(
    { version: 1, flavors, queues: new Map(queues), ...(exempt.length > 0 && { exempt }) },
    { aliasDuplicateObjects: false, compat: 'yaml-1.1' },
  );
  const checked = orRefusal(() => parsePolicy(policy));
  if (checked instanceof Refusal)
    throw new Error(`The cluster makes no valid policy. Try fewer queues, with --by. ${checked.detail}`);

  const commands = [...byQueue].map(
    ([queue, tenants]) =>
      `kubectl label namespace ${tenants.map(({ name }) => name).join(' ')} ${DEFAULT_QUEUE}=${queue}`,
  );
  const comments = [
    ...notes,
    "Once this policy is applied, these send each namespace's new pods to its queue:",
    ...commands,
  ];
  const commented = comments.map((line) => `# ${plain(line)}\n`).join('') + policy;
  // Comments count towards a policy's size.
  return { policy: Buffer.byteLength(commented) <= LIMITS.policyBytes ? commented : policy, notes };
}
