import { quote, Refusal } from '../errors.ts';
import { parseQuantity, UNIT } from '../pods/quantity.ts';
import {
  allowancesIn,
  closesNodes,
  places,
  withQueues,
  type Allowance,
  type Flavor,
  type Policy,
  type QueuePolicy,
} from './policy.ts';

const WHOLE = 100n * UNIT;

export const isPercentage = (text: string | number): boolean => String(text).includes('%');

export function parsePercentage(text: string): bigint {
  const digits = /^\s*(\d{1,3}(?:\.\d{1,6})?)\s*%\s*$/.exec(text)?.[1];
  if (digits !== undefined && parseQuantity(digits) <= WHOLE) return parseQuantity(digits);
  throw new Refusal('InvalidQuantity', `${quote(text)} is no percentage. Write one from 0% to 100%, as in 12.5%.`);
}

export const hasPercentages = (queue: QueuePolicy): boolean =>
  queue.percentages.size > 0 || queue.flavors.some(({ percentages }) => percentages.size > 0);

export const usesPercentages = ({ queues, windows }: Policy): boolean =>
  [...queues.values()].some(hasPercentages) || allowancesIn(windows).some(({ percentages }) => percentages.size > 0);

export const readsNodes = (policy: Policy): boolean => places(policy) || usesPercentages(policy) || closesNodes(policy);

/** How much of a resource the usable nodes have: those of one flavor, or else all. */
export type Offered = (resource: string, flavor: Flavor | undefined) => bigint;

/** The policy with each percentage worked out. It is rounded down to a thousandth of a CPU, and else to a whole number. */
export function withPercentages(policy: Policy, offered: Offered): Policy {
  const quotaOf = ({ quota, percentages }: Allowance, flavor?: Flavor): Allowance['quota'] => {
    const amounts = new Map(quota);
    for (const [resource, percentage] of percentages) {
      const amount = (offered(resource, flavor) * percentage) / WHOLE;
      amounts.set(resource, amount - (amount % (resource === 'cpu' ? UNIT / 1000n : UNIT)));
    }
    return amounts;
  };
  return withQueues(policy, (queue, parent) => ({
    ...queue,
    parent,
    quota: quotaOf(queue),
    flavors: queue.flavors.map((entry) => ({ ...entry, quota: quotaOf(entry, entry.flavor) })),
  }));
}

/** A text that differs whenever a percentage comes to another amount. */
export const outcomeOf = ({ queues }: Policy): string =>
  [...queues.values()]
    .flatMap((queue) => [queue, ...queue.flavors])
    .flatMap(({ quota, percentages }) => [...percentages.keys()].map((resource) => quota.get(resource)))
    .join();
