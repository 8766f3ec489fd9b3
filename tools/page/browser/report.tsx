import { render } from 'preact';
import { Chart, TIME_TICKS, type ChartProps, type Line } from './chart.tsx';
import { GREY } from './colours.ts';
import { age, brief, ticksFor } from './format.ts';
import type { Plot } from './plot.ts';

// The script of the simulator's report.

const parse: (text: string) => Plot = JSON.parse;
/** A canvas costs memory, and a report may have a thousand. Those past this many are drawn when they come into view. */
const DRAWN_AT_ONCE = 60;
/** As the key at the top of the report has them. */
const colours = [...document.querySelectorAll('.run0, .run1')].map((key) => getComputedStyle(key).color);
const spell = (seconds: number): string => age(seconds * 1000).replace(/ 0[hm]$/, '');

function propsOf({ title, series, span, resource }: Plot): ChartProps {
  const length = Math.max(2, ...series.map(({ values }) => values.length));
  const xs = Array.from({ length }, (_, index) => ((span ?? 100) * index) / (length - 1));
  const lines = series.flatMap(({ values, level }, run): Line[] => {
    const name = series.length > 1 ? 'AB'.charAt(run) : '';
    const colour = colours[run] ?? GREY;
    const line: Line = { name, colour, shape: 'line', values: xs.map((_, index) => values[index] ?? null) };
    return level ? [line, { name: 'of', colour, shape: 'level', values: xs.map(() => level) }] : [line];
  });
  const common = { title, xs, lines, height: 150 };
  return span === undefined
    ? { ...common, xText: (x) => `p${Math.round(x)}`, yText: spell, yTicks: TIME_TICKS }
    : { ...common, xText: spell, xTicks: TIME_TICKS, yText: (y) => brief(y, resource), yTicks: ticksFor(resource) };
}

function draw(element: Element): void {
  observer.unobserve(element);
  render(<Chart {...propsOf(parse(element.getAttribute('data-plot') ?? ''))} />, element);
}

const observer = new IntersectionObserver(
  (entries) => entries.filter(({ isIntersecting }) => isIntersecting).forEach(({ target }) => draw(target)),
  { rootMargin: '100% 0px' },
);
document.querySelectorAll('[data-plot]').forEach((element, index) => {
  if (index < DRAWN_AT_ONCE) draw(element);
  else observer.observe(element);
});
