import { choice, empty, h, show, soft, svg } from './dom.ts';
import { amount, clock } from './format.ts';
import type { Series, View } from './view.ts';

const RANGES = new Map([
  ['15m', 900_000],
  ['1h', 3_600_000],
  ['6h', 21_600_000],
  ['24h', 86_400_000],
]);

function chart({ name, points }: Series, from: number, now: number): Element {
  const steps = points
    .map((point, index) => ({ ...point, at: Math.max(from, point.at), until: points[index + 1]?.at ?? now }))
    .filter(({ until }) => until >= from);
  const peak = Math.max(0, ...steps.map(({ used }) => used ?? 0));
  const top = Math.max(peak, ...steps.map(({ quota }) => quota)) || 1;
  const x = (at: number): number => (100 * (at - from)) / (now - from || 1);
  const y = (value: number): number => 99 - (90 * value) / top;
  const paths = { area: '', used: '', quota: '' };
  const tips = steps.map(({ at, until, used, quota }, index) => {
    if (used !== null) {
      const joined = typeof steps[index - 1]?.used === 'number';
      paths.area += `M${x(at)} 100V${y(used)}H${x(until)}V100Z`;
      paths.used += `${joined ? 'L' : 'M'}${x(at)} ${y(used)}H${x(until)}`;
      paths.quota += `${joined ? 'L' : 'M'}${x(at)} ${y(quota)}H${x(until)}`;
    }
    const tip = svg('title', {}, `${clock(at)}: ${used === null ? 'disconnected' : amount(used, name)}`);
    return svg('rect', { x: x(at), width: Math.max(0, x(until) - x(at)), height: 100 }, tip);
  });
  if (steps.every(({ quota }) => quota === 0)) paths.quota = '';
  const lines = Object.entries(paths).map(([kind, d]) => svg('path', { class: kind, d }));
  const frame = { class: 'plot', viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': name };
  return h(
    'figure',
    {},
    h('figcaption', {}, h('b', {}, name), soft(`peak ${amount(peak, name)}`, 'span')),
    svg('svg', frame, ...lines, ...tips),
    h('div', { class: 'axis' }, soft(clock(from)), soft('now')),
  );
}

export function showCharts({ history, now, startedAt }: View, queue: string, chosen: string): void {
  const range = RANGES.has(chosen) ? chosen : '1h';
  const from = Math.max(startedAt, now - (RANGES.get(range) ?? 0));
  show('chosen', queue || 'all queues');
  show('ranges', ...[...RANGES.keys()].map((name) => choice('range', name, name, name === range)));
  show('charts', ...history.map((series) => chart(series, from, now)), history.length === 0 && empty('No usage yet.'));
}
