import { listOf, orRefusal, Refusal } from '../../policies/errors.ts';
import { formatQuantity, parseQuantity } from '../../policies/pods/quantity.ts';
import { faultIn, type Note, type Subject } from './objects.ts';
import type { ResourceGroup, ResourceQuota } from './schema.ts';

/** A ClusterQueue or a Cohort. */
export interface Owner extends Subject {
  readonly groups: readonly ResourceGroup[];
  readonly isQueue: boolean;
}

type Allowance = Partial<Record<'quota' | 'borrowLimit' | 'lendLimit', Map<string, string>>>;
export type Quotas = Allowance & { flavors?: (Allowance & { name: string })[] };

export function amountIn(subject: Subject, field: string, text: string): bigint {
  const amount = orRefusal(() => parseQuantity(text));
  if (amount instanceof Refusal) throw faultIn(subject, `${field}: ${amount.detail}`);
  return amount;
}

const entriesOf = (groups: readonly ResourceGroup[]): ResourceQuota[] =>
  groups.flatMap(({ flavors }) => flavors.flatMap(({ resources }) => resources));

export const resourcesOf = (...groups: ResourceGroup[]): string[] => [
  ...new Set(entriesOf(groups).map(({ name }) => name)),
];

/** Entries for one resource are added up. Kueue lends all of a flavor that has no lendingLimit. */
function allowanceOf(owner: Owner, entries: readonly ResourceQuota[]): Allowance {
  const allowance: Allowance = {};
  for (const resource of new Set(entries.map(({ name }) => name))) {
    const own = entries.filter(({ name }) => name === resource);
    const put = (key: keyof Allowance, texts: string[]): void => {
      const sum = texts.reduce((total, text) => total + amountIn(owner, resource, text), 0n);
      (allowance[key] ??= new Map()).set(resource, texts.length === 1 ? texts.join('') : formatQuantity(sum, resource));
    };
    const quotas = own.map(({ nominalQuota }) => nominalQuota);
    const borrowable = own.flatMap(({ borrowingLimit }) => borrowingLimit ?? []);
    const lendable = own.map(({ lendingLimit, nominalQuota }) => lendingLimit ?? nominalQuota);
    put('quota', quotas);
    if (borrowable.length === own.length) put('borrowLimit', borrowable);
    if (own.some(({ lendingLimit }) => lendingLimit !== undefined)) put('lendLimit', lendable);
  }
  return allowance;
}

/**
 * Kueue admits nothing that requests a resource which its ClusterQueue does not list, where podgate would borrow it.
 * `pods` is not requested, so for Kueue a queue that does not list it has no such limit.
 */
function barredFrom({ groups, isQueue }: Owner, plain: ReadonlySet<string>): ResourceQuota[] {
  const listed = ['pods', ...resourcesOf(...groups)];
  const unlisted = isQueue ? [...plain].filter((name) => !listed.includes(name)) : [];
  return unlisted.map((name) => ({ name, nominalQuota: '0', borrowingLimit: '0' }));
}

/** The resources that come in several flavors in this tree, or in one that steers pods to nodes. */
function flavoredIn(tree: readonly Owner[], steers: (flavor: string) => boolean): Set<string> {
  const first = new Map<string, string>();
  const flavored = new Set<string>();
  for (const { name: flavor, resources } of tree.flatMap(({ groups }) => groups.flatMap(({ flavors }) => flavors))) {
    for (const { name } of resources) {
      if (!first.has(name)) first.set(name, flavor);
      if (first.get(name) !== flavor || steers(flavor)) flavored.add(name);
    }
  }
  return flavored;
}

/**
 * Kueue gives a pod a flavor for each resource group, and podgate gives it one in all. So each queue keeps the flavors
 * of one group, devices first, and the others become plain quota. That holds for a resource throughout its tree: plain
 * quota for it in one queue would leave the others owning none.
 */
export function quotasIn(tree: readonly Owner[], steers: (flavor: string) => boolean, note: Note): Map<Owner, Quotas> {
  const flavored = flavoredIn(tree, steers);
  const plain = new Set<string>();
  for (const { groups } of tree) {
    const candidates = groups.filter((group) => resourcesOf(group).some((name) => flavored.has(name)));
    const kept = candidates.find((group) => resourcesOf(group).some((name) => name.includes('/'))) ?? candidates[0];
    for (const name of resourcesOf(...groups.filter((group) => group !== kept))) plain.add(name);
  }
  const quotasOf = (owner: Owner): Quotas => {
    const entries = [...entriesOf(owner.groups).filter(({ name }) => plain.has(name)), ...barredFrom(owner, plain)];
    const merged = resourcesOf(...owner.groups).filter((name) => plain.has(name) && flavored.has(name));
    if (merged.length > 0) {
      note(
        owner,
        `the flavors of ${listOf(merged)} are added up into one quota, and no longer choose nodes. ` +
          'podgate gives a pod one flavor, and a queue in this tree has several resource groups.',
      );
    }
    const flavors = owner.groups
      .flatMap((group) => group.flavors)
      .flatMap(({ name, resources }) => {
        const own = resources.filter((resource) => !plain.has(resource.name));
        return own.length > 0 ? { name, ...allowanceOf(owner, own) } : [];
      });
    return { ...allowanceOf(owner, entries), ...(flavors.length > 0 && { flavors }) };
  };
  return new Map(tree.map((owner) => [owner, quotasOf(owner)]));
}
