import { amountDoubt, nameDoubt } from '../../policies/config/resource-doubts.ts';
import { qualifiedName } from '../../policies/config/schema-values.ts';
import { isDevice } from '../../policies/nodes/records.ts';
import { addTo, max, min, type Amounts } from '../../policies/pods/amounts.ts';
import { UNIT } from '../../policies/pods/quantity.ts';
import { lenientQuantity } from '../../policies/pods/record.ts';
import { resourceProblem } from '../../policies/pods/resources.ts';
import type { LivePod, ResourceQuota } from './cluster.ts';

export interface Tenant {
  readonly name: string;
  readonly pods: LivePod[];
  readonly quotas: ResourceQuota[];
}

const QUALIFIED = new RegExp(qualifiedName.pattern);
export const isQualifiedName = (text: string): boolean => QUALIFIED.test(text);

/** A pod with no node holds nothing, and may ask for more than the cluster has. */
export const useOf = (pods: readonly LivePod[]): Amounts =>
  pods.reduce((sum, { node, requests }) => (node ? addTo(sum, requests) : sum), new Map<string, bigint>());

/** The requests that a ResourceQuota's key limits, if it limits any. */
function resourceOf(key: string): string | undefined {
  const name = key.replace(/^requests\.|^count\/(?=pods$)/, '');
  return (name === key && key.includes('/')) || resourceProblem(name) ? undefined : name;
}

/** One with scopes limits only some of a namespace's pods. */
export const isScoped = ({ spec }: ResourceQuota): boolean =>
  Boolean(spec?.scopes?.length) || Boolean(spec?.scopeSelector?.matchExpressions?.length);

/** Every ResourceQuota of a namespace applies, so the lowest counts. */
export function limitsOf({ quotas }: Tenant): Amounts {
  const limits = new Map<string, bigint>();
  for (const { spec } of quotas.filter((quota) => !isScoped(quota))) {
    for (const [key, text] of Object.entries(spec?.hard ?? {})) {
      const resource = resourceOf(key);
      const amount = lenientQuantity(text);
      if (resource !== undefined) limits.set(resource, min(amount, limits.get(resource) ?? amount));
    }
  }
  return limits;
}

function roundedUp(resource: string, amount: bigint): bigint {
  const step = /^(memory$|ephemeral-storage$|hugepages-)/.test(resource) ? UNIT << 30n : UNIT;
  return ((amount + step - 1n) / step) * step;
}

/** For each resource, the sum over the namespaces of their ResourceQuota, or of their use if that is more or all there is. */
export function quotaOf(tenants: readonly Tenant[]): Map<string, bigint> {
  const parts = tenants.map((tenant) => ({ limits: limitsOf(tenant), used: useOf(tenant.pods) }));
  const isCounted = (resource: string): boolean => resource === 'cpu' || resource === 'memory' || isDevice(resource);
  const resources = new Set(
    parts.flatMap(({ limits, used }) => [...limits.keys(), ...[...used.keys()].filter(isCounted)]),
  );
  const total = (resource: string): bigint =>
    parts.reduce((sum, { limits, used }) => {
      const limit = limits.get(resource) ?? 0n;
      const use = used.get(resource) ?? 0n;
      return sum + (use <= limit ? limit : max(limit, roundedUp(resource, use)));
    }, 0n);
  return new Map([...resources].sort().map((resource) => [resource, total(resource)]));
}

/** Whether a policy could have this quota with no error and no warning. */
export const isSound = (resource: string, amount: bigint): boolean =>
  isQualifiedName(resource) &&
  amount < UNIT << 63n &&
  !(resourceProblem(resource) ?? nameDoubt(resource) ?? amountDoubt(resource, amount));
