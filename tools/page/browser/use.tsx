import type { VNode } from 'preact';
import { Chart, TIME_TICKS, type Line } from './chart.tsx';
import { coloursOf } from './colours.ts';
import { Select, Swatch, type PartProps } from './controls.tsx';
import { brief } from './format.ts';
import type { UseByDay } from './view.ts';

const DAY_TICKS = TIME_TICKS.filter((seconds) => seconds >= 86_400);
const RANGES = ['all days', '7 days', '14 days', '30 days'];
const day = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

function Days({ use: { resource, days, series }, view, choices }: PartProps & { use: UseByDay }): VNode {
  const colourOf = coloursOf(view.coloured[choices.get('by') === 'user' ? 'user' : 'queue']);
  const lines = series.map(({ name, hours }): Line & { total: number } => ({
    name,
    values: hours,
    shape: 'bars',
    total: hours.reduce((sum, each) => sum + each, 0),
    colour: colourOf(name),
  }));
  return (
    <>
      <Chart
        title={`${resource} hours a day`}
        summary={`${days.length} days, in UTC`}
        xs={days.map((at) => at / 1000)}
        lines={lines}
        xTicks={DAY_TICKS}
        xText={(x) => day.format(x * 1000)}
        yText={(y) => brief(y, resource)}
        height={150}
      />
      <p class="legend">
        {lines.map(({ name, colour, total }) => (
          <span key={name}>
            <Swatch colour={colour} />
            {name} <b>{brief(total, resource)}</b>
          </span>
        ))}
      </p>
    </>
  );
}

/** What ConfigMap podgate-usage has recorded. */
export function Use(props: PartProps): VNode {
  const {
    view: { use },
    choices,
  } = props;
  return (
    <section id="use">
      <div class="head">
        <h2>
          Use by day <span class="soft">{choices.get('queue') || 'all queues'}</span>
        </h2>
        {'series' in use && (
          <div class="tools">
            <Select
              choices={choices}
              name="useResource"
              label="Resource used"
              options={use.resources}
              value={use.resource}
            />
            <Select choices={choices} name="useDays" label="Days" options={RANGES} value="all days" />
            <Select choices={choices} name="by" label="By" options={['queue', 'user']} value="queue" />
          </div>
        )}
      </div>
      {'note' in use ? <p class="empty">{use.note}</p> : <Days use={use} {...props} />}
    </section>
  );
}
