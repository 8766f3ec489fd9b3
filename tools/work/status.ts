import { groupBy } from '../../policies/collections.ts';
import { usesPercentages, withPercentages } from '../../policies/config/percentages.ts';
import type { Policy } from '../../policies/config/policy.ts';
import { NO_LIMIT } from '../../policies/config/resource-doubts.ts';
import { LIMITS } from '../../policies/limits.ts';
import { parseQuantity } from '../../policies/pods/quantity.ts';
import type { QueueStatus, Status } from '../../policies/published/status.ts';
import { list, number, object, parseJson, text, validatorOf } from '../../policies/json-schema.ts';

// For the commands and the page, which read what the leader has published.

const listOf = (required: object, optional?: object): object => list(object(required, optional));
const texts = list(text);
const budgets = listOf({
  resource: text,
  per: text,
  hours: number,
  until: text,
  left: number,
  at: text,
  using: number,
});
const windows = listOf({ name: text, from: text, until: text, queues: texts }, { nodes: { type: 'object' } });
const queues = listOf(
  {
    name: text,
    running: number,
    waiting: number,
    resources: listOf(
      { resource: text, quota: text, used: text, borrowed: text },
      { flavor: text, lent: text, ceiling: text, pausedBecause: text },
    ),
    reasons: listOf({ reason: text, pods: number }),
    line: listOf({ reason: text, figures: text, remedy: text, place: number, pods: number, since: text }),
  },
  { budgets, parent: text, pausedBecause: text, oldestSince: text, wouldWait: listOf({ reason: text, pods: number }) },
);
const nodes = listOf(
  { count: number, resources: listOf({ resource: text, offered: text }, { free: text, wholeNodesFree: number }) },
  { flavor: text },
);
const excessQuotas = listOf({ queue: text, resource: text, quota: text, offered: text }, { flavor: text });
const unmanaged = listOf({ resource: text, held: text });
const reservations = listOf({ queue: text, nodes: texts });
const validator = validatorOf<Status>(
  object(
    { version: { const: 1 }, queues },
    { policyProblem: text, nodes, excessQuotas, unmanaged, reservations, windows },
  ),
);

/** Whether each name stands once, and each queue reaches a root within the depth that a policy allows. */
function isForest(queues: readonly QueueStatus[]): boolean {
  const parents = new Map(queues.map(({ name, parent }) => [name, parent]));
  const reachesRoot = (name: string | undefined, depth: number): boolean =>
    name === undefined || (depth < LIMITS.queueDepth && parents.has(name) && reachesRoot(parents.get(name), depth + 1));
  return parents.size === queues.length && queues.every(({ name }) => reachesRoot(name, 0));
}

/** Nothing, if the text is damaged or in the format of another release. */
export function parseStatus(json: string): Status | undefined {
  const status = parseJson(json);
  const isStatus = validator();
  return isStatus(status) && isForest(status.queues) ? status : undefined;
}

/** The names of a queue and its descendants. */
export function descendantsOf(name: string, queues: readonly Pick<QueueStatus, 'name' | 'parent'>[]): Set<string> {
  const families = groupBy(queues, ({ parent }) => parent);
  const names = new Set([name]);
  for (const one of names) for (const child of families.get(one) ?? []) names.add(child.name);
  return names;
}

/** What to say beside a queue's rows when it has none, or when some did not fit in the status. */
export function noteOnRows({ resources, omittedResources }: QueueStatus): string | undefined {
  if (omittedResources) return `(${omittedResources} left out)`;
  return resources.length === 0 ? '(no quota)' : undefined;
}

export function describeWouldWait({ wouldWait = [] }: QueueStatus): string | undefined {
  const counts = wouldWait.map(({ reason, pods }) => `${reason} ${pods}`);
  return counts.length > 0 ? `would have waited: ${counts.join(', ')}` : undefined;
}

/** A line for each kind of thing that did not fit in the status. */
export function omissionsOf({ omittedQueues, queues }: Status): string[] {
  const rows = queues.reduce((sum, { omittedResources = 0 }) => sum + omittedResources, 0);
  return Object.entries({ Queues: omittedQueues, 'Resource rows': rows }).flatMap(([what, count]) =>
    count ? `${what} left out, since the status is full: ${count}. The metrics have them all.` : [],
  );
}

/**
 * The policy with its percentages worked out as the leader has them. While the leader does not know the nodes they limit
 * nothing, so that a reader finds no fault of its own and takes the leader's word.
 */
export function withReportedPercentages(policy: Policy, { nodes }: Pick<Status, 'nodes'>): Policy {
  if (!usesPercentages(policy)) return policy;
  return withPercentages(policy, (resource, flavor) => {
    const rows = nodes?.find((pool) => pool.flavor === flavor?.name)?.resources;
    return parseQuantity(rows ? (rows.find((row) => row.resource === resource)?.offered ?? '0') : NO_LIMIT);
  });
}
