import { max, min } from '../../../policies/pods/amounts.ts';
import { parseQuantity } from '../../../policies/pods/quantity.ts';
import {
  type NodesStatus,
  describeExcess,
  labelOf,
  subtreesOf,
  type Subtree,
} from '../../../policies/published/status.ts';
import type { QueueStatus, ResourceStatus, Status } from '../../../policies/published/status.ts';
import { fitsUnwrapped } from '../terminal/columns.ts';
import { table, warningLines } from '../terminal/output.ts';
import {
  doubtsOfCalendar,
  formatHours,
  leftAt,
  subjectOf,
  type WindowStatus,
} from '../../../policies/published/calendar.ts';
import { counted } from '../../../policies/errors.ts';
import { formatDuration } from '../../../policies/pods/time.ts';
import { describeWouldWait, noteOnRows, omissionsOf } from '../../work/status.ts';

const CELLS = 10n;
const QUOTA_HEADING = ['QUEUE', 'RESOURCE', 'USAGE', 'USED/QUOTA', 'BORROWED', 'LENT', 'CEILING'];
const WORK_HEADING = ['QUEUE', 'RUNNING', 'WAITING', 'OLDEST', 'REASONS'];
const BUDGET_HEADING = ['QUEUE', 'BUDGET', 'HOURS', 'LEFT', 'SPENT', 'STARTS AGAIN'];
const WINDOW_HEADING = ['WINDOW', 'STATE', 'FROM', 'UNTIL', 'ON'];
const NODES_HEADING = ['FLAVOR', 'NODES', 'RESOURCE', 'OFFERED', 'FREE', 'WHOLE NODES FREE'];

/** Use within the quota, use beyond it, and what is free. Any amount above zero gets a cell. */
export function bar(resource: Pick<ResourceStatus, 'quota' | 'used'>): string {
  const quota = parseQuantity(resource.quota);
  const used = parseQuantity(resource.used);
  const rest = used > quota ? '▒' : '░';
  const part = min(used, quota);
  const whole = max(used, quota);
  const cells = part === 0n ? 0n : max(1n, (part * CELLS) / whole);
  return '█'.repeat(Number(cells)).padEnd(Number(CELLS), rest);
}

/** The rows of one queue, without the column of its name. */
type RowsOf = (queue: Subtree, parent: Subtree | undefined) => string[][];

function treeRows(
  roots: readonly Subtree[],
  rowsOf: RowsOf,
  titleOf = ({ name }: Subtree): string => name,
): string[][] {
  const walk = (queue: Subtree, parent: Subtree | undefined, branch: string, indent: string): string[][] => {
    const { children } = queue;
    const below = children.length > 0 ? `${indent}│` : indent;
    return [
      ...rowsOf(queue, parent).map((row, i) => [i === 0 ? branch + titleOf(queue) : below, ...row]),
      ...children.flatMap((child, i) =>
        i === children.length - 1
          ? walk(child, queue, `${indent}└─ `, `${indent}   `)
          : walk(child, queue, `${indent}├─ `, `${indent}│  `),
      ),
    ];
  };
  return roots.flatMap((root) => walk(root, undefined, '', ''));
}

function quotaRows(queue: QueueStatus): string[][] {
  const note = noteOnRows(queue);
  const rows = queue.resources.map((each) => {
    const { used, quota, borrowed, lent = '', ceiling = quota } = each;
    return [labelOf(each), bar(each), `${used}/${quota}`, borrowed === '0' ? '' : borrowed, lent, ceiling];
  });
  return note === undefined ? rows : [...rows, [note]];
}

/** Where nobody can borrow, the columns on sharing say nothing. The bars give way to long names. */
function quotaTable(roots: readonly Subtree[], queues: readonly QueueStatus[]): string[] {
  const all = [QUOTA_HEADING, ...treeRows(roots, quotaRows)];
  const shares = queues.some(({ resources }) => resources.some(({ ceiling, lent }) => ceiling ?? lent));
  const cells = shares ? all : all.map((row) => row.slice(0, QUOTA_HEADING.indexOf('LENT')));
  const [heading = [], ...rows] = fitsUnwrapped(cells)
    ? cells
    : cells.map((row) => row.toSpliced(QUOTA_HEADING.indexOf('USAGE'), 1));
  return table(heading, rows);
}

function pausesOf({ pausedBecause, resources }: QueueStatus): string[] {
  const ofFlavors = resources.flatMap(({ flavor = '', paused, pausedBecause: text }) =>
    paused ? `flavor ${flavor} is paused${text === undefined ? '' : `: ${text}`}` : [],
  );
  return [...(pausedBecause === undefined ? [] : [`paused: ${pausedBecause}`]), ...new Set(ofFlavors)];
}

/** A pause that a queue has from its parent is told there. */
function workRows(queue: Subtree, parent: Subtree | undefined, now: number): string[][] {
  const { running, waiting, parked, oldestSince, reasons } = queue;
  const inherited = parent ? pausesOf(parent) : [];
  const [first = '', ...others] = [
    reasons.map(({ reason, pods }) => `${reason} ${pods}`).join(', '),
    parked ? `${counted(parked, 'workload')} parked` : '',
    describeWouldWait(queue) ?? '',
    ...pausesOf(queue).filter((pause) => !inherited.includes(pause)),
  ].filter(Boolean);
  const oldest = oldestSince === undefined ? '' : formatDuration(Math.max(0, now - Date.parse(oldestSince)));
  return [[`${running}`, `${waiting}`, oldest, first], ...others.map((text) => ['', '', '', text])];
}

const markedName = ({ name, paused, enforce }: QueueStatus): string =>
  name + (paused ? ' (paused)' : '') + (enforce === false ? ' (observed)' : '');

/** Without the queues that have no work, and nothing else to tell. */
const eventful = (queues: readonly Subtree[]): Subtree[] =>
  queues
    .map((queue) => ({ ...queue, children: eventful(queue.children) }))
    .filter(
      (one) =>
        one.running + one.waiting + one.children.length + pausesOf(one).length > 0 || markedName(one) !== one.name,
    );

function workTable(roots: readonly Subtree[], now: number): string[] {
  const rows = treeRows(eventful(roots), (queue, parent) => workRows(queue, parent, now), markedName);
  return rows.length > 0 ? table(WORK_HEADING, rows) : ['Nothing runs or waits in these queues.'];
}

function nodeRows({ flavor = '(all)', count, resources }: NodesStatus): string[][] {
  const [first = [], ...others] = resources.map(({ resource, offered, free = '-', wholeNodesFree = '-' }) => [
    resource,
    offered,
    free,
    `${wholeNodesFree}`,
  ]);
  return [[flavor, `${count}`, ...first], ...others.map((row) => ['', '', ...row])];
}

const budgetRows = ({ name, budgets = [] }: QueueStatus, now: number): string[][] =>
  budgets.map((budget) => {
    const { resource, hours, per, until } = budget;
    const left = Math.max(0, leftAt(budget, now));
    const spent = `${hours > 0 ? Math.floor(100 - (100 * left) / hours) : 100}%`;
    return [
      name,
      resource,
      `${formatHours(hours, resource)} a ${per}`,
      formatHours(left, resource),
      spent,
      until.slice(0, 10),
    ];
  });

function windowRow(window: WindowStatus, now: number): string[] {
  const { name, open, from, until } = window;
  return [
    name,
    open ? 'open' : `in ${formatDuration(Math.max(0, Date.parse(from) - now))}`,
    from,
    until,
    subjectOf(window),
  ];
}

export function describeStatus(status: Status, now: number): string[] {
  const { queues, policyProblem, strayPods, unchargedPods, nodes = [], excessQuotas = [], unmanaged = [] } = status;
  const outside = unmanaged.flatMap(({ resource, held }) => (held === '0' ? [] : `${held} ${resource}`));
  const notes = [
    outside.length > 0 && `Pods that podgate does not manage hold ${outside.join(', ')}. No quota counts that.`,
    strayPods && `Pods whose queue is not in the policy: ${strayPods}. Those that wait will not be released.`,
    unchargedPods &&
      `Released pods that are charged to no queue: ${unchargedPods}. What they use counts against no quota.`,
    ...warningLines(excessQuotas.map(describeExcess)),
    ...warningLines(doubtsOfCalendar(status)),
    ...omissionsOf(status),
    policyProblem && `Policy problem: ${policyProblem}`,
  ];
  const roots = subtreesOf(queues);
  const tables = [
    table(
      BUDGET_HEADING,
      queues.flatMap((queue) => budgetRows(queue, now)),
    ),
    table(
      WINDOW_HEADING,
      (status.windows ?? []).map((window) => windowRow(window, now)),
    ),
    table(NODES_HEADING, nodes.flatMap(nodeRows)),
  ];
  return [
    ...(roots.length > 0 ? [...quotaTable(roots, queues), '', ...workTable(roots, now)] : ['No queue is in force.']),
    ...tables.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])),
    ...notes.flatMap((note) => (note ? ['', note] : [])),
  ];
}

export function wantsColour(isTerminal: boolean, { NO_COLOR, TERM }: NodeJS.ProcessEnv): boolean {
  return isTerminal && !NO_COLOR && TERM !== 'dumb';
}

/** Colours the bars of text that is already escaped. */
export function coloured(text: string): string {
  return text.replace(/█+/g, '\x1b[32m$&\x1b[39m').replace(/▒+/g, '\x1b[33m$&\x1b[39m');
}
