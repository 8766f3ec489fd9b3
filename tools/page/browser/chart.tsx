import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { GREY } from './colours.ts';

export interface Line {
  name: string;
  colour: string;
  /** One for each x. Null is a gap. */
  values: (number | null)[];
  /** Bars are stacked on the bars before them. A level is dashed. */
  shape: 'line' | 'steps' | 'level' | 'bars';
}

export interface ChartProps {
  title: string;
  /** Stands beside the title, until the pointer is on the chart. */
  summary?: string;
  xs: number[];
  lines: Line[];
  xText: (x: number) => string;
  yText: (y: number) => string;
  /** The distances that ticks may have, where round numbers would not do. */
  xTicks?: number[] | undefined;
  yTicks?: number[] | undefined;
  height?: number;
  /** Spans of x that are shaded, each with its name. */
  bands?: { name: string; from: number; until: number }[];
}

/** In seconds. */
export const TIME_TICKS = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200].concat(
  [1, 2, 7, 14, 28, 91, 364, 3640].map((days) => days * 86_400),
);

function seriesOf({ colour, shape }: Line): uPlot.Series {
  const common = { stroke: colour, width: 1.5, points: { show: false } };
  if (shape === 'line') return common;
  if (shape === 'bars') return { ...common, width: 0, fill: colour, paths: uPlot.paths.bars?.({ size: [0.75, 48] }) };
  const paths = uPlot.paths.stepped?.({ align: 1 });
  return shape === 'level' ? { ...common, paths, width: 1, dash: [5, 4] } : { ...common, paths, fill: `${colour}26` };
}

/** The top of a stack is drawn first, so that each lower bar covers a part of it. */
function dataOf({ xs, lines }: ChartProps): uPlot.AlignedData {
  let below = xs.map(() => 0);
  const stacked = lines.map(({ shape, values }) =>
    shape === 'bars' ? (below = below.map((sum, index) => sum + (values[index] ?? 0))) : values,
  );
  return [xs, ...stacked.reverse()];
}

function drawBands(plot: uPlot, { bands = [] }: ChartProps): void {
  const { ctx, bbox } = plot;
  const scale = devicePixelRatio;
  ctx.save();
  Object.assign(ctx, { font: `${11 * scale}px system-ui, sans-serif`, textAlign: 'left', textBaseline: 'top' });
  for (const { name, from, until } of bands) {
    const left = Math.max(bbox.left, plot.valToPos(from, 'x', true));
    const width = Math.max(scale, Math.min(bbox.left + bbox.width, plot.valToPos(until, 'x', true)) - left);
    ctx.fillStyle = `${GREY}26`;
    ctx.fillRect(left, bbox.top, width, bbox.height);
    ctx.fillStyle = GREY;
    if (ctx.measureText(name).width < width) ctx.fillText(name, left + 2 * scale, bbox.top);
  }
  ctx.restore();
}

function optionsOf(latest: { current: ChartProps }, width: number, point: (index?: number) => void): uPlot.Options {
  const { lines, xTicks, yTicks, height = 130 } = latest.current;
  const axis = { stroke: GREY, font: '11px system-ui, sans-serif', ticks: { show: false }, gap: 4 };
  const margin = lines.some(({ shape }) => shape === 'bars') ? (xTicks?.[0] ?? 1) / 2 : 0;
  return {
    width,
    height,
    padding: [8, margin ? 8 : 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: {
      x: { time: false, range: (_, least, most) => [least - margin, most + margin] },
      y: { range: (_, __, most) => [0, most * 1.08 || 1] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 76,
        grid: { show: false },
        ...(xTicks && { incrs: xTicks }),
        values: (_, ticks) => ticks.map(latest.current.xText),
      },
      {
        ...axis,
        size: 50,
        space: 26,
        grid: { stroke: `${GREY}33`, width: 1 },
        ...(yTicks && { incrs: yTicks }),
        values: (_, ticks) => ticks.map(latest.current.yText),
      },
    ],
    series: [{}, ...lines.map(seriesOf).reverse()],
    hooks: {
      drawAxes: [(plot) => drawBands(plot, latest.current)],
      setCursor: [({ cursor }) => point(cursor.idx ?? undefined)],
    },
  };
}

function valuesAt({ lines, yText }: ChartProps, index: number): { text: string; colour: string }[] {
  return lines.flatMap(({ name, colour, values, shape }) => {
    const value = values[index] ?? null;
    return value === null || (shape === 'bars' && value === 0) ? [] : { text: `${name} ${yText(value)}`, colour };
  });
}

function readingAt(props: ChartProps, index: number): string {
  const parts = valuesAt(props, index).map(({ text }) => text);
  return `${props.xText(props.xs[index] ?? 0)}: ${parts.join(', ') || 'nothing'}`;
}

/** A stack has too many values for the caption. They stand clear of the pointer, and grow where the window has room. */
function StackReading({ chart, index, frame }: { chart: ChartProps; index: number; frame: Element | null }): VNode {
  const { top = 0, bottom = 0 } = frame?.getBoundingClientRect() ?? {};
  const values = valuesAt(chart, index);
  return (
    <ul
      role="tooltip"
      class={`${index < chart.xs.length / 2 ? 'right' : ''} ${top > innerHeight - bottom ? 'upward' : ''}`}
    >
      <li>
        <b>{chart.xText(chart.xs[index] ?? 0)}</b> {values.length === 0 && 'nothing'}
      </li>
      {values.map(({ text, colour }) => (
        <li key={text} style={{ borderColor: colour }}>
          {text}
        </li>
      ))}
    </ul>
  );
}

/** The one chart of both the page and the simulator's report. It follows its container's width. */
export function Chart(props: ChartProps): VNode {
  const { title, summary, lines, height = 130, bands = [] } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const latest = useRef(props);
  const [pointed, point] = useState<number | undefined>(undefined);
  latest.current = props;
  const isStack = lines.some(({ shape }) => shape === 'bars');
  const looks = lines.map(({ colour, shape }) => colour + shape).join();
  useEffect(() => {
    const element = frame.current;
    if (!element) return;
    const made = new uPlot(optionsOf(latest, element.clientWidth, point), dataOf(latest.current), element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [looks, height]);
  useEffect(() => plot.current?.setData(dataOf(props)), [props]);
  return (
    <figure class="chart">
      <figcaption>
        <b>{title}</b>
        <span>{pointed === undefined || isStack ? summary : readingAt(props, pointed)}</span>
      </figcaption>
      <div
        ref={frame}
        role="img"
        aria-label={[title, ...bands.map(({ name }) => `window ${name}`)].join(', ')}
        style={{ height: `${height}px` }}
      />
      {pointed !== undefined && isStack && <StackReading chart={props} index={pointed} frame={frame.current} />}
    </figure>
  );
}
