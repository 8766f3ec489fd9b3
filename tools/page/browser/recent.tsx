import type { VNode } from 'preact';
import { Chart, TIME_TICKS, type Line } from './chart.tsx';
import { colourAt, GREY } from './colours.ts';
import { Select, type PartProps } from './controls.tsx';
import { age, amount, brief, clock, ticksFor } from './format.ts';
import type { Point, Series, WindowRow } from './view.ts';

const RANGES = new Map([
  ['15m', 900_000],
  ['1h', 3_600_000],
  ['6h', 21_600_000],
  ['24h', 86_400_000],
]);
const SHOWN_GAPS = 3;

type Step = Point & { until: number };

/** With `lostAt`, nothing is known from then on, whatever the last answer said. */
function stepsOf(points: readonly Point[], from: number, now: number, lostAt: number | undefined): Step[] {
  const known =
    lostAt === undefined ? points : [...points.filter(({ at }) => at < lostAt), { at: lostAt, used: null, quota: 0 }];
  return known
    .map((point, index) => ({ ...point, at: Math.max(from, point.at), until: known[index + 1]?.at ?? now }))
    .filter(({ at, until }) => until > at);
}

function RecentChart({
  name,
  steps,
  from,
  now,
  windows,
}: Pick<Series, 'name'> & { steps: Step[]; from: number; now: number; windows: WindowRow[] }): VNode {
  // Each step has a point at both ends, so that a gap starts and ends where it should.
  const points = steps.flatMap((step) => [step, { ...step, at: step.until - 1 }]);
  const lines: Line[] = [{ name: '', colour: colourAt(0), shape: 'steps', values: points.map(({ used }) => used) }];
  if (steps.some(({ quota }) => quota > 0))
    lines.push({
      name: 'of',
      colour: GREY,
      shape: 'level',
      values: points.map(({ used, quota }) => (used === null ? null : quota)),
    });
  const time: Intl.DateTimeFormatOptions = { hourCycle: 'h23', timeStyle: now - from < 300_000 ? 'medium' : 'short' };
  return (
    <Chart
      title={name}
      summary={`peak ${amount(Math.max(0, ...steps.map(({ used }) => used ?? 0)), name)}`}
      xs={points.map(({ at }) => at / 1000)}
      lines={lines}
      xTicks={TIME_TICKS}
      yTicks={ticksFor(name)}
      xText={(x) => new Date(x * 1000).toLocaleTimeString([], time)}
      yText={(y) => brief(y, name)}
      height={110}
      bands={windows.map((one) => ({ name: one.name, from: one.from / 1000, until: one.until / 1000 }))}
    />
  );
}

/** What `podgate ui` has seen since it started. */
export function Recent({ view, choices, isOld }: PartProps & { isOld: boolean }): VNode {
  const now = isOld ? Math.max(view.now, Date.now()) : view.now;
  const from = Math.max(view.startedAt, now - (RANGES.get(choices.get('range')) ?? 3_600_000));
  const charts = view.history.map(({ name, points }) => ({
    name,
    steps: stepsOf(points, from, now, isOld ? view.readAt : undefined),
  }));
  const windows = view.windows.filter((window) => window.from < now && window.until > from);
  const gaps = charts.at(-1)?.steps.filter(({ used }) => used === null) ?? [];
  return (
    <section id="charts">
      <div class="head">
        <h2>
          Recent use{' '}
          <span id="chosen" class="soft">
            {choices.get('queue') || 'all queues'}
          </span>
        </h2>
        <Select choices={choices} name="range" label="Range" options={[...RANGES.keys()]} value="1h" />
      </div>
      <div class="charts">
        {charts.map((chart) => (
          <RecentChart key={chart.name} {...chart} from={from} now={now} windows={windows} />
        ))}
      </div>
      {charts.length === 0 && <p class="empty">No usage yet.</p>}
      {gaps.slice(-SHOWN_GAPS).map(({ at, until }) => (
        <p key={at} class="soft gap">
          Gap of {age(until - at)}: the cluster was not read from {clock(at)} to {clock(until)}.
        </p>
      ))}
    </section>
  );
}
