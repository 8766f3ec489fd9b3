import { HOUR_MS } from '../order/accounts.ts';
import type { Labels } from '../pods/selector.ts';
import { counted } from '../errors.ts';

// Windows and budgets, as status.json has them. Times are RFC 3339.

/** A window's present or next occurrence. */
export interface WindowStatus {
  readonly name: string;
  readonly from: string;
  readonly until: string;
  readonly open: boolean;
  readonly queues: readonly string[];
  readonly nodes?: Labels | undefined;
  /** How many nodes have those labels. */
  readonly nodeCount?: number | undefined;
}

/** One resource of a queue's budget, in core-hours, byte-hours or device-hours. */
export interface BudgetStatus {
  readonly resource: string;
  readonly per: string;
  readonly hours: number;
  /** When it starts again. */
  readonly until: string;
  /** What was left at `at`, and how much is in use since. So the status need not change while the use stays. */
  readonly left: number;
  readonly at: string;
  readonly using: number;
}

/** Below 0 once work that was running has taken it past its end. */
export const leftAt = ({ left, at, using }: Pick<BudgetStatus, 'left' | 'at' | 'using'>, now: number): number =>
  left - (using * Math.max(0, now - Date.parse(at))) / HOUR_MS;

export const isInBytes = (resource: string): boolean => /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource);

export function formatHours(hours: number, resource: string): string {
  const shown = isInBytes(resource) ? hours / 2 ** 30 : hours;
  return `${Number(Math.abs(shown) < 1 ? shown.toPrecision(2) : shown.toFixed(1))}${isInBytes(resource) ? 'Gi' : ''}`;
}

/** What a window is about, in a few words. */
export function subjectOf({ nodes, nodeCount, queues }: WindowStatus): string {
  const labels = Object.entries(nodes ?? {}).map((label) => label.join('='));
  const count = nodeCount === undefined ? 'nodes' : counted(nodeCount, 'node');
  const ofQueues = `queue${queues.length === 1 ? '' : 's'} ${queues.join(', ')}`;
  return [nodes && `${count} with ${labels.join()}`, queues.length > 0 && ofQueues].filter(Boolean).join('; ');
}

export interface CalendarStatus {
  /** The first to start is first. */
  readonly windows?: readonly WindowStatus[];
  /** Set until every budget has started again, after the record of use was lost. */
  readonly budgetsLostAt?: string;
}

export const doubtsOfCalendar = ({ windows = [], budgetsLostAt }: CalendarStatus): string[] => [
  ...windows.flatMap(({ name, nodeCount }) => (nodeCount === 0 ? `window ${name} selects no node.` : [])),
  ...(budgetsLostAt ? [`the record of use was lost, so budgets start from zero at ${budgetsLostAt}.`] : []),
];
