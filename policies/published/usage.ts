import { ensure, groupBy, largest } from '../collections.ts';
import { KEPT_DAYS, resourceIn, type UsageRow } from '../order/accounts.ts';
import { type UsageRecord } from '../order/history.ts';
import { list, map, object, parseJson, text, validatorOf } from '../json-schema.ts';

// The text of ConfigMap podgate-usage.

/** Stands for the users, or the queues, that were too small to keep apart. No queue can have this name. */
export const OTHERS = '(others)';
/** For the rows by user, and for each other part of the record. A ConfigMap holds 1 MiB. */
const USAGE_BYTES = 500 * 2 ** 10;
const SPLIT_BYTES = 150 * 2 ** 10;
/** A pod may request any name. */
const MOST_RESOURCES = 16;

/** Far above any real amount, and low enough that no sum overflows. */
const amount = { type: 'number', minimum: 0, maximum: 1e200 };
const days = { ...list(amount), maxItems: KEPT_DAYS };
const rows = list(
  object({ queue: text, using: map(amount), decayed: map(amount), hours: map(days) }, { user: text, halfLife: amount }),
);
const budgets = list(object({ queue: text, per: text, spent: map(list(amount)) }));
const validator = validatorOf<UsageRecord>(
  object(
    { version: { const: 1 }, at: { ...amount, maximum: 1e15 }, rows },
    { namespaces: rows, flavors: rows, budgets, lostAt: amount },
  ),
);

/** Nothing, if the text is damaged or of another version. */
export function parseUsage(json: string): UsageRecord | undefined {
  const value = parseJson(json);
  const isRecord = validator();
  if (!isRecord(value)) return undefined;
  const { at, rows, namespaces, flavors, budgets, lostAt } = value;
  return { at, rows, namespaces, flavors, budgets, lostAt };
}

const mapValues = <From, To>(map: Readonly<Record<string, From>>, change: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(map).map(([resource, value]) => [resource, change(value)]));

export const sum = (amounts: readonly number[]): number => amounts.reduce((total, one) => total + one, 0);

const rounded = (value: number): number => (value > 0 ? Math.min(Number(value.toPrecision(7)), amount.maximum) : 0);

/** `using` stays exact, since the next leader compares it with what it finds. */
const textOf = (row: UsageRow): string =>
  JSON.stringify({
    ...row,
    decayed: mapValues(row.decayed, rounded),
    hours: mapValues(row.hours, (days) => days.map(rounded)),
  });

type HasQuota = (queue: string, resource: string) => boolean;

/** Those with a quota are kept first, so that made-up names cannot crowd out what orders work. */
function withFewResources(row: UsageRow, hasQuota: HasQuota): UsageRow {
  const names = [...new Set([row.hours, row.decayed, row.using].flatMap((map) => Object.keys(map).map(resourceIn)))];
  if (names.length <= MOST_RESOURCES) return row;
  const rank = (name: string): number => (hasQuota(row.queue, name) ? 0 : name.includes('/') ? 2 : 1);
  const kept = new Set(names.sort((a, b) => rank(a) - rank(b)).slice(0, MOST_RESOURCES));
  const only = <Value>(map: Readonly<Record<string, Value>>): Record<string, Value> =>
    Object.fromEntries(Object.entries(map).filter(([name]) => kept.has(resourceIn(name))));
  return { ...row, using: only(row.using), decayed: only(row.decayed), hours: only(row.hours) };
}

function folded(queue: string, rows: readonly UsageRow[]): UsageRow {
  const total = (part: 'using' | 'decayed'): Record<string, number> => {
    const totals = new Map<string, number>();
    for (const [name, value] of rows.flatMap((row) => Object.entries(row[part])))
      totals.set(name, (totals.get(name) ?? 0) + value);
    return Object.fromEntries(totals);
  };
  const hours = new Map<string, number[]>();
  for (const [name, days] of rows.flatMap((row) => Object.entries(row.hours))) {
    const totals = ensure(hours, name, (): number[] => []);
    for (const [ago, value] of days.entries()) totals[ago] = (totals[ago] ?? 0) + value;
  }
  const using = total('using');
  const decayed = total('decayed');
  return { queue, user: OTHERS, using, decayed, halfLife: rows[0]?.halfLife, hours: Object.fromEntries(hours) };
}

/** By each row's greatest share of any resource. What is held now counts as an hour of it. */
function largestFirst(rows: readonly UsageRow[]): UsageRow[] {
  const uses = rows.map((row) => {
    const use = new Map(Object.entries(row.hours).map(([name, days]) => [name, sum(days)]));
    for (const [name, value] of [...Object.entries(row.using), ...Object.entries(row.decayed)])
      use.set(name, (use.get(name) ?? 0) + value);
    return { row, use: [...use].filter(([name]) => name === resourceIn(name)) };
  });
  const totals = new Map<string, number>();
  for (const [name, value] of uses.flatMap(({ use }) => use)) totals.set(name, (totals.get(name) ?? 0) + value);
  return uses
    .map(({ row, use }) => ({ row, share: largest(use, ([name, value]) => value && value / (totals.get(name) ?? 1)) }))
    .sort((a, b) => b.share - a.share || 0)
    .map(({ row }) => row);
}

const byQueue = (rows: readonly UsageRow[]): Map<string, UsageRow[]> => groupBy(rows, ({ queue }) => queue);

/** The leading rows that fit, and the bytes that they leave. */
function take(rows: readonly UsageRow[], bytes: number): { taken: Set<UsageRow>; left: number } {
  const taken = new Set<UsageRow>();
  let left = bytes;
  for (const row of rows) {
    const size = Buffer.byteLength(textOf(row)) + 1;
    if (size > left) break;
    left -= size;
    taken.add(row);
  }
  return { taken, left };
}

/** Room goes first to what ranks queues, then to each queue's totals, and then to single users. */
function cutTo(rows: readonly UsageRow[], bytes: number, hasQuota: HasQuota): UsageRow[] {
  const fold = ([queue, parts]: [string, UsageRow[]]): UsageRow => withFewResources(folded(queue, parts), hasQuota);
  const users = rows.filter(({ user }) => user !== undefined);
  const subtrees = take(largestFirst(rows.filter(({ user }) => user === undefined)), bytes / 2);
  const totals = take(largestFirst([...byQueue(users)].map(fold)), bytes / 2 + subtrees.left);
  const queues = new Set([...totals.taken].map(({ queue }) => queue));
  const named = users.filter(({ queue, user }) => queues.has(queue) && user !== OTHERS);
  const { taken } = take(largestFirst(named), totals.left);
  const rest = users.flatMap((row) => (taken.has(row) ? [] : queues.has(row.queue) ? row : { ...row, queue: OTHERS }));
  return [...subtrees.taken, ...taken, ...[...byQueue(rest)].map(fold)];
}

/** The rows as a list of at most so many bytes. */
function listOf(rows: readonly UsageRow[], most: number, hasQuota: HasQuota): string {
  const whole = rows.map((row) => withFewResources(row, hasQuota));
  let kept = take(whole, most).taken.size === whole.length ? whole : undefined;
  // The size of a folded row is known only once it is made, so a cut can miss.
  for (let bytes = most * 0.95; ; bytes *= 0.8) {
    kept ??= bytes < 1 ? [] : cutTo(whole, bytes, hasQuota);
    const json = `[${kept.map(textOf).join()}]`;
    if (kept.length === 0 || Buffer.byteLength(json) <= most) return json;
    kept = undefined;
  }
}

/** The record as text. Budgets are kept whole, so many of them leave less room for the rows by user. */
export function formatUsage(record: UsageRecord, hasQuota: HasQuota): string {
  const { at, lostAt, rows, namespaces = [], flavors = [] } = record;
  const budgets = record.budgets?.map((row) => ({ ...row, spent: mapValues(row.spent, (pair) => pair.map(rounded)) }));
  const head = JSON.stringify({ version: 1, at, lostAt, budgets }).slice(0, -1);
  const splits = `"namespaces":${listOf(namespaces, SPLIT_BYTES, hasQuota)},"flavors":${listOf(flavors, SPLIT_BYTES, hasQuota)}`;
  return `${head},"rows":${listOf(rows, USAGE_BYTES - Math.max(0, head.length - SPLIT_BYTES), hasQuota)},${splits}}`;
}
