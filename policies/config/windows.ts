import { Cron } from 'croner';
import { withQueues, type Allowance, type Override, type Policy, type QueuePolicy, type Window } from './policy.ts';

/** One occurrence of a window. */
export interface Span {
  readonly window: Window;
  readonly from: number;
  readonly until: number;
}

/** A time that the clocks skip comes when they have changed, and one that they repeat comes once. */
export function startAfter(time: number, schedule: string, timezone: string): number | undefined {
  return new Cron(schedule, { timezone, mode: '5-part', sloppyRanges: true }).nextRun(new Date(time))?.getTime();
}

/** When the clocks of a time zone show what those of UTC show at this time. */
export const inZone = (time: number, timezone: string): number =>
  new Cron(new Date(time).toISOString().slice(0, 19), { timezone }).getOnce()?.getTime() ?? NaN;

/** The occurrence that is under way, or else the next. It follows from the time alone, so all replicas agree. */
export function spanAt(window: Window, now: number): Span | undefined {
  const { starts, lasts } = window;
  const from = typeof starts === 'number' ? starts : startAfter(now - lasts, starts.schedule, starts.timeZone);
  return from !== undefined && now < from + lasts ? { window, from, until: from + lasts } : undefined;
}

/** A week of nights. */
const OCCURRENCES = 8;

/** The first few occurrences from this time on. */
export function spansFrom(window: Window, time: number): Span[] {
  const spans: Span[] = [];
  for (let next = spanAt(window, time); next && spans.length < OCCURRENCES; next = spanAt(window, next.until))
    spans.push(next);
  return spans;
}

const gaps = new WeakMap<Span, number>();

/** The longest time between two of the next occurrences, or `Infinity` if there is no other. */
export function longestGapAfter(span: Span): number {
  const between = (): number[] =>
    spansFrom(span.window, span.from).flatMap(({ from }, i, all) => (i > 0 ? from - (all[i - 1]?.until ?? from) : []));
  if (!gaps.has(span)) gaps.set(span, typeof span.window.starts === 'number' ? Infinity : Math.max(0, ...between()));
  return gaps.get(span) ?? Infinity;
}

export const spansAt = ({ windows }: Policy, now: number): Span[] => windows.flatMap((one) => spanAt(one, now) ?? []);

function merged<Base extends Allowance>(base: Base, over: Allowance | undefined): Base {
  if (!over) return base;
  const kept = [...base.percentages].filter(([resource]) => !over.quota.has(resource));
  return {
    ...base,
    quota: new Map([...base.quota, ...over.quota]),
    percentages: new Map([...kept, ...over.percentages]),
    borrowLimit: new Map([...base.borrowLimit, ...over.borrowLimit]),
    lendLimit: new Map([...base.lendLimit, ...over.lendLimit]),
  };
}

function overridden(queue: QueuePolicy, override: Override, { window, from, until }: Span, now: number): QueuePolicy {
  const { pause, weight = queue.weight } = override;
  if (now < from) {
    const resumes = pause?.paused === false && queue.pausedUntil !== undefined;
    return resumes ? { ...queue, pausedUntil: Math.min(from, queue.pausedUntil) } : queue;
  }
  const flavors = queue.flavors.map((entry) => merged(entry, override.flavors.get(entry.flavor.name)));
  const changed = { ...merged(queue, override), flavors, weight };
  if (!pause) return changed;
  if (!pause.paused) return { ...changed, pausedUntil: undefined, pausedBecause: undefined };
  const pausedUntil = Math.max(until, queue.pausedUntil ?? until);
  return { ...changed, pausedUntil, pausedBecause: pause.pausedBecause ?? `window ${window.name}` };
}

/** The policy as these occurrences make it at one time. They are in file order, so the later window wins. */
export function withWindows(policy: Policy, spans: readonly Span[], now: number): Policy {
  const changed = new Map<string, QueuePolicy>();
  for (const span of spans) {
    for (const [name, override] of span.window.queues) {
      const queue = changed.get(name) ?? policy.queues.get(name);
      if (queue) changed.set(name, overridden(queue, override, span, now));
    }
  }
  if (changed.size === 0) return policy;
  return withQueues(policy, (written, parent) => {
    const queue = changed.get(written.name) ?? written;
    if (queue === written && parent === written.parent) return written;
    return { ...queue, parent, paused: queue.pausedUntil !== undefined || parent?.paused === true };
  });
}
