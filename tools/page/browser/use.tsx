import type { VNode } from 'preact';
import { Chart, TIME_TICKS, type Line } from './chart.tsx';
import { colourAt, GREY } from './colours.ts';
import { Select, Swatch, type PartProps } from './controls.tsx';
import { brief } from './format.ts';
import type { UseByDay } from './view.ts';

const DAY_TICKS = TIME_TICKS.filter((seconds) => seconds >= 86_400);
const day = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

function Days({ use: { resource, days, series }, choices, colourOf }: PartProps & { use: UseByDay }): VNode {
  const byUser = choices.get('by') === 'user';
  const lines = series.map(({ name, hours }, index): Line & { total: number } => ({
    ...{ name, values: hours, shape: 'bars', total: hours.reduce((sum, each) => sum + each, 0) },
    colour: name.startsWith('(') ? GREY : byUser ? colourAt(index) : colourOf(name),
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
            <Select choices={choices} name="by" label="By" options={['queue', 'user']} value="queue" />
          </div>
        )}
      </div>
      {'note' in use ? <p class="empty">{use.note}</p> : <Days use={use} {...props} />}
    </section>
  );
}
