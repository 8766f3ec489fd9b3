import type { Status } from '../../../policies/published/status.ts';
import { countAll } from '../../../policies/pods/record.ts';
import { isParked, type WorkItem } from '../../work/items.ts';
import type { Amounts } from '../../../policies/pods/amounts.ts';
import { formatQuantity } from '../../../policies/pods/quantity.ts';
import { formatWorkload, type WorkloadName } from '../../../policies/pods/workload.ts';
import { fitsUnwrapped, WIDTH } from '../terminal/columns.ts';
import { plain, table } from '../terminal/output.ts';
import { formatDuration } from '../../../policies/pods/time.ts';

export type ListFormat = 'text' | 'wide' | 'json';

/** An item of `list -o json`. The reason, place and start are those of its next pod. */
export interface Row extends WorkloadName {
  namespace: string;
  queue: string;
  user: string | undefined;
  waiting: number;
  running: number;
  /** Set if its waiting pods do not exist yet. */
  parked: true | undefined;
  resources: Record<string, string>;
  held: Record<string, string>;
  since: string;
  priority: number | undefined;
  groupIds: string[];
  reason: string | undefined;
  figures: string | undefined;
  place: number | undefined;
  startsBy: string | undefined;
  endsAt: string | undefined;
}

const quantitiesOf = (amounts: Amounts): Record<string, string> =>
  Object.fromEntries([...amounts].map(([resource, amount]) => [resource, formatQuantity(amount, resource)]));

/** A row of running work alone shows what that holds. */
export function rowOf(item: WorkItem, isRunningOnly = false): Row {
  const { kind, name, namespace, queue, user, waiting, running, since, priority, next, trouble, endsAt } = item;
  const pods = [...waiting, ...running];
  const { reason, figures, place, startsBy, firstStartsBy } =
    (isRunningOnly ? trouble : (next?.answer ?? trouble)) ?? {};
  return {
    kind,
    name,
    namespace,
    queue,
    user: user || undefined,
    waiting: countAll(waiting),
    running: running.length,
    parked: isParked(item) || undefined,
    resources: quantitiesOf(isRunningOnly ? item.held : item.requests),
    held: quantitiesOf(item.held),
    since: new Date(since).toISOString(),
    priority,
    groupIds: [...new Set(pods.flatMap(({ groupId }) => groupId ?? []))],
    reason,
    figures,
    place,
    startsBy: firstStartsBy ?? startsBy,
    endsAt: endsAt === undefined ? undefined : new Date(endsAt).toISOString(),
  };
}

/** For each queue, the resources that its tree limits. The rest of a pod's requests decide nothing. */
function limitedIn(status: Status | undefined): Map<string, Set<string>> {
  return new Map(
    status?.queues.map(({ name, resources }) => [name, new Set(resources.map(({ resource }) => resource))]),
  );
}

function sizeOf({ resources }: Row, limited: ReadonlySet<string> | undefined, wide: boolean): string {
  const all = Object.entries(resources).filter(([resource]) => resource !== 'pods');
  const counted = all.filter(([resource]) => limited?.has(resource));
  const shown = wide || counted.length === 0 ? all : counted;
  return shown.map(([resource, amount]) => `${amount} ${wide ? resource : resource.replace(/.*\//, '')}`).join(', ');
}

export const shortUser = (user: string): string => user.replace(/^system:serviceaccount:[^:]+:/, 'sa:');

/** A name too long for its column gets a line of its own, so that one such name does not fold every row. */
function tableOfNames(heading: readonly string[], rows: readonly (readonly string[])[]): string[] {
  const column = heading.indexOf('NAME');
  const names = rows.map((row) => plain(row[column] ?? ''));
  const upTo = (room: number): string[][] =>
    rows.map((row, i) => row.map((cell, j) => (j === column && (names[i]?.length ?? 0) > room ? '' : plain(cell))));
  const lengths = [...new Set([0, ...names.map(({ length }) => length)])].sort((a, b) => b - a);
  const room = lengths.find((length) => fitsUnwrapped([heading, ...upTo(length)]));
  if (room === undefined) return table(heading, rows);
  const [top = '', ...lines] = table(heading, upTo(room));
  const start = top.search(/\bNAME\b/);
  if (lines.length === 0 || start + (lengths[0] ?? 0) > WIDTH) return table(heading, rows);
  const unfolded = lines.flatMap((line, i) => {
    const name = names[i] ?? '';
    return name.length > room ? [line.slice(0, start) + name, ' '.repeat(start) + line.slice(start)] : [line];
  });
  return [top, ...unfolded];
}

interface Layout {
  wide: boolean;
  allNamespaces: boolean;
  status: Status | undefined;
  now: number;
}

/** A column that would be empty in every row is left out. */
export function describeRows(rows: readonly Row[], { wide, allNamespaces, status, now }: Layout): string[] {
  const limited = limitedIn(status);
  const columns: [heading: string, cell: (row: Row) => string | false | undefined][] = [
    ['NAMESPACE', (row) => allNamespaces && row.namespace],
    ['NAME', formatWorkload],
    ['QUEUE', (row) => row.queue],
    ['USER', ({ user }) => (wide ? user : user && shortUser(user))],
    ['PODS', ({ running, waiting, parked }) => `${running}/${running + waiting}${parked ? ' parked' : ''}`],
    ['RESOURCES', (row) => sizeOf(row, limited.get(row.queue), wide)],
    ['AGE', ({ since }) => formatDuration(Math.max(0, now - Date.parse(since)))],
    ['PRIORITY', (row) => wide && row.priority?.toString()],
    ['REASON', ({ reason, place }) => (reason ?? 'Running') + (place ? ` #${place}` : '')],
    [
      'STARTS',
      ({ startsBy }) => startsBy && (wide ? startsBy : `in ${formatDuration(Math.max(0, Date.parse(startsBy) - now))}`),
    ],
    ['LEFT', ({ endsAt }) => endsAt && formatDuration(Math.max(0, Date.parse(endsAt) - now))],
    ['GROUP', ({ groupIds: [id, ...more] }) => wide && id && id + (more.length > 0 ? ` +${more.length}` : '')],
    ['DETAILS', (row) => wide && row.figures],
  ];
  const cells = rows.map((row) => columns.map(([, cell]) => cell(row) || ''));
  const isUsed = columns.map((_, column) => cells.some((row) => row[column]));
  const used = (row: readonly string[]): string[] => row.filter((_, column) => isUsed[column]);
  return tableOfNames(used(columns.map(([heading]) => heading)), cells.map(used));
}
