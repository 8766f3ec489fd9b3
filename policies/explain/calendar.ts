import { firstBy } from '../collections.ts';
import { longestGapAfter, type Span } from '../config/windows.ts';
import { quote } from '../errors.ts';
import type { View } from '../engine/view.ts';
import { demandOf } from '../groups/charge.ts';
import { isInterruptible } from '../groups/stopping.ts';
import { spanOn } from '../nodes/suits.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Room } from '../order/room.ts';
import type { Timeline } from '../order/timeline.ts';
import { windowAround } from '../order/windows.ts';
import { timeOf, formatDuration } from '../pods/time.ts';
import { formatHours, type BudgetStatus, type CalendarStatus } from '../published/calendar.ts';
import { inUnits } from '../pods/quantity.ts';
import { lackOfHours } from '../order/limits.ts';
import { wait, type Wait } from '../published/reasons.ts';

// Windows and budgets, in words and for the status.

/** The window to wait for, if it would have nodes but for that: now, or where it has none at all, once they are empty. */
function inTheWay(candidate: Candidate, room: Room): Span | undefined {
  const { windows: { closed } = {}, parts, possible, queue, group, shape } = candidate;
  const otherwise = closed && room.shapes.of(parts, queue, group);
  if (!otherwise) return windowAround(parts, queue, closed);
  if (!room.nodes.knowAllFor(otherwise)) return undefined;
  const assigned = possible ? shape && room.assign(candidate, otherwise, 'present') : room.assignIfEmpty(otherwise);
  const spans = [...(assigned?.values() ?? [])]
    .flat()
    .flatMap(({ record }) => (record && spanOn(record, closed)) ?? []);
  return firstBy(spans, (a, b) => b.until - a.until) ?? (shape ? undefined : windowAround(parts, queue, closed));
}

function forNodes(candidate: Candidate, room: Room): Wait | undefined {
  const { queue, group, cost, limit } = candidate;
  const span = queue.couldHold(cost) ? inTheWay(candidate, room) : undefined;
  if (!span) return undefined;
  const { window, from, until } = span;
  const figures = `window ${quote(window.name)} keeps the nodes that it needs free from ${timeOf(from)} to ${timeOf(until)}`;
  const gap = longestGapAfter(span);
  if (gap < Infinity && gap <= limit && !isInterruptible(group)) {
    const remedy = `The window repeats, so it runs on those nodes only with a run limit below ${formatDuration(gap)}.`;
    return wait('Window', figures, remedy);
  }
  const sooner = limit < Infinity ? `a run limit below its ${formatDuration(limit)}` : 'a run limit';
  const remedy = `It runs after that, or when other nodes have room. Before that, it needs ${sooner} that ends in time.`;
  return wait('Window', figures, remedy);
}

/** Set if its queue is too small for it now, and will not be once a window has opened or ended. */
function forQuota({ queue, cost, parts }: Candidate, { calendar }: View): Wait | undefined {
  if (queue.couldHold(cost)) return undefined;
  const edge = calendar?.queuesAtEdgesOf(queue.root.policy.name).find(({ queues }) => {
    const then = queues.get(queue.policy.name);
    return then?.couldHold(demandOf(parts, (...terms) => then.costOf(...terms)).cost);
  });
  if (!edge) return undefined;
  const { span, at } = edge;
  const figures = `its queue can hold it only once window ${quote(span.window.name)} ${at === span.from ? 'opens' : 'ends'}`;
  return wait('Window', figures, `It joins the line at ${timeOf(at)}.`);
}

const FOR_ROOM = ['NoRoom', 'NoSuchNodes', 'BlockedByServices', 'NeverFits'];

/** The reason `Window` in place of another, where a window is all that is in the way. */
export function withWindows(found: Wait | undefined, choices: readonly Candidate[], view: View): Wait | undefined {
  if (!found || !view.calendar?.spans.length || !FOR_ROOM.includes(found.reason)) return found;
  const isOutOfReach = !choices.some(({ possible }) => possible);
  const open = choices.filter(({ possible }) => possible || isOutOfReach).toReversed();
  return open.map((one) => forNodes(one, view.cache.room) ?? forQuota(one, view)).find(Boolean) ?? found;
}

/** It gives no figure that changes with time alone. */
export function budgetSpent(candidate: Candidate, { spending, now }: Timeline): Wait | undefined {
  for (const { policy } of candidate.queue.lineage) {
    const meter = spending.meters.get(policy.name);
    const [resource, hours = 0] = (meter && lackOfHours(candidate, meter, now)) ?? [];
    if (!meter || resource === undefined) continue;
    const { budget, period } = meter;
    const all = budget.hours.get(resource) ?? 0;
    const whose = `the budget of queue ${quote(policy.name)} (${formatHours(all, resource)} hours of ${resource} a ${budget.per})`;
    const again = `It starts again at ${timeOf(period.until)}, or when an operator raises it.`;
    if (meter.spentAt(resource, now) >= all) return wait('BudgetSpent', `${whose} is spent`, again);
    if (candidate.limit === Infinity)
      return wait('BudgetSpent', `running work may use all that is left of ${whose}`, again);
    const figures = `its run limit comes to ${formatHours(hours, resource)} hours, and ${whose} has less to spare`;
    return wait(
      'BudgetSpent',
      figures,
      `Ask for a shorter run limit. ${hours > all ? 'No whole budget covers this one.' : again}`,
    );
  }
  return undefined;
}

export function budgetsOf(queue: string, { history }: View): { budgets?: BudgetStatus[] } {
  const meter = history.spending.meters.get(queue);
  if (!meter) return {};
  const { budget, period, at, spent, using } = meter;
  const budgets = [...budget.hours].map(([resource, hours]) => ({
    resource,
    per: budget.per,
    hours,
    until: timeOf(period.until),
    at: new Date(at).toISOString(),
    left: hours - (spent.get(resource) ?? 0),
    using: inUnits(using.get(resource)),
  }));
  return { budgets };
}

export function calendarOf({ calendar, cache, history }: View): CalendarStatus {
  const { closures, nodes } = cache.room;
  const windows = (calendar?.spans ?? [])
    .toSorted((a, b) => a.from - b.from)
    .map((span) => ({
      name: span.window.name,
      from: timeOf(span.from),
      until: timeOf(span.until),
      open: span.from <= cache.timeline.now,
      queues: [...span.window.queues.keys()],
      nodes: span.window.nodes,
      nodeCount: span.window.nodes && nodes.known ? (closures.counts.get(span) ?? 0) : undefined,
    }));
  const { lostAt = -Infinity, spending } = history;
  const matters = [...spending.meters.values()].some(({ period }) => period.from <= lostAt);
  return { ...(windows.length > 0 && { windows }), ...(matters && { budgetsLostAt: timeOf(lostAt) }) };
}
