import { parseQuantity, inUnits } from '../../policies/pods/quantity.ts';
import { type QueueStatus, type Status, labelOf, subtreesOf, type Subtree } from '../../policies/published/status.ts';
import type { Budget, QueueRow, Totals } from './browser/view.ts';
import { leftAt, type BudgetStatus } from '../../policies/published/calendar.ts';
import { describeWouldWait, noteOnRows } from '../work/status.ts';

const amount = (quantity: string): number => inUnits(parseQuantity(quantity));

/** `own` has each queue's own figures, where a subtree has sums. */
function rowsOf(queue: Subtree, depth: number, own: ReadonlyMap<string, QueueStatus>): QueueRow[] {
  const { name, paused, pausedBecause, resources, reasons, running, waiting, oldestSince, children } = queue;
  const usage = resources.map((each) => ({
    name: labelOf(each),
    used: amount(each.used),
    quota: amount(each.quota),
    borrowed: amount(each.borrowed),
    lent: amount(each.lent ?? '0'),
    ceiling: each.ceiling === undefined ? undefined : amount(each.ceiling),
    paused: each.paused === true,
    pausedBecause: each.pausedBecause,
  }));
  const full =
    reasons.some(({ reason }) => reason === 'QuotaFull') ||
    usage.some(({ used, quota, ceiling = quota }) => used > 0 && used >= ceiling);
  const oldest = oldestSince ? Date.parse(oldestSince) : undefined;
  const observed = queue.enforce === false ? (describeWouldWait(queue) ?? '') : undefined;
  const below = children.map((child) => rowsOf(child, depth + 1, own));
  const { unbound = 0, onDownNodes = 0 } = own.get(name) ?? {};
  const stalled = below.reduce((sum, [child]) => sum + (child?.stalled ?? 0), unbound + onDownNodes);
  const row = { name, depth, paused, observed, usage, usageNote: noteOnRows(queue), stalled, waiting, oldest };
  return [
    { ...row, running: running - stalled, isLeaf: children.length === 0, pausedBecause, full, budgets: [] },
    ...below.flat(),
  ];
}

/** Each queue followed by its descendants. */
export function treeOf({ queues }: Status): QueueRow[] {
  const own = new Map(queues.map((queue) => [queue.name, queue]));
  return subtreesOf(queues).flatMap((root) => rowsOf(root, 0, own));
}

/** The rows with what their budgets have left at this time. */
export function withBudgets(rows: QueueRow[], { queues }: Status, now: number): QueueRow[] {
  const byQueue = new Map(queues.map(({ name, budgets }) => [name, budgets]));
  const shown = ({ resource, per, hours, until, ...rest }: BudgetStatus): Budget => ({
    resource,
    per,
    hours,
    until: Date.parse(until),
    left: Math.max(0, leftAt(rest, now)),
  });
  return rows.map((row) => ({ ...row, budgets: byQueue.get(row.name)?.map(shown) ?? [] }));
}

export function subtreeOf(rows: readonly QueueRow[], name: string): Set<string> {
  const names = new Set([name]);
  const start = rows.findIndex((row) => row.name === name);
  for (const row of rows.slice(start + 1)) {
    if (row.depth <= (rows[start]?.depth ?? Infinity)) break;
    names.add(row.name);
  }
  return names;
}

/** These queues and their ancestors, in the tree's order. */
export function withAncestors(rows: readonly QueueRow[], names: ReadonlySet<string>): string[] {
  const kept = new Set<string>();
  const path: string[] = [];
  for (const { name, depth } of rows) {
    path.splice(depth, Infinity, name);
    if (names.has(name)) for (const each of path) kept.add(each);
  }
  return [...kept];
}

/** Pods whose queue has left the policy still count. A parent borrows only through its leaves, so it is not counted. */
export function totalsOf(rows: readonly QueueRow[], { strayPods = 0, unchargedPods = 0 }: Partial<Status>): Totals {
  const roots = rows.filter(({ depth }) => depth === 0);
  const sum = (key: 'running' | 'stalled' | 'waiting'): number => roots.reduce((total, root) => total + root[key], 0);
  const oldest = Math.min(...roots.map((root) => root.oldest ?? Infinity));
  const stray = Math.max(strayPods, unchargedPods);
  return {
    running: sum('running') + unchargedPods,
    stalled: sum('stalled'),
    waiting: sum('waiting') + stray - unchargedPods,
    stray,
    oldest: oldest === Infinity ? undefined : oldest,
    borrowers: rows.filter(({ isLeaf, usage }) => isLeaf && usage.some(({ borrowed }) => borrowed > 0)).length,
  };
}
