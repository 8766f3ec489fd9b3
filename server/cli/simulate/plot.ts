import { markup, type Markup } from './markup.ts';

interface Plot {
  readonly title: string;
  /** For each policy, its values at equal steps, and a level to draw as a dashed line. */
  readonly series: readonly { readonly values: readonly number[]; readonly level?: number | undefined }[];
  /** The label at a fraction of the width. */
  readonly x: (fraction: number) => string;
  readonly y: (value: number) => string;
}

const [LEFT, RIGHT, TOP, BOTTOM] = [52, 352, 10, 130];

/** A round number at or above `value` whose half is round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value * 0.999999) ?? 10);
}

export function plot({ title, series, x, y }: Plot): Markup {
  const most = roundUp(Math.max(1, ...series.flatMap(({ values, level = 0 }) => [...values, level])));
  const height = (value: number): string => (BOTTOM - (value / most) * (BOTTOM - TOP)).toFixed(1);
  const across = (fraction: number): string => (LEFT + fraction * (RIGHT - LEFT)).toFixed(1);
  const rule = (value: number, kind: string): Markup =>
    markup`<path class="${kind}" d="M${LEFT} ${height(value)}H${RIGHT}"/>`;
  const axes = ['start', 'middle', 'end'].map((anchor, i) => [
    rule((most * i) / 2, 'grid'),
    markup`<text x="${LEFT - 6}" y="${height((most * i) / 2)}" dy="4" text-anchor="end">${y((most * i) / 2)}</text>`,
    markup`<text x="${across(i / 2)}" y="${BOTTOM + 16}" text-anchor="${anchor}">${x(i / 2)}</text>`,
  ]);
  const lines = series.map(({ values, level }, run) => {
    const points = values.map((value, i) => `${across(i / (values.length - 1))},${height(value)}`).join(' ');
    return [level ? rule(level, `level run${run}`) : '', markup`<polyline class="run${run}" points="${points}"/>`];
  });
  return markup`<figure><figcaption>${title}</figcaption>
<svg viewBox="0 0 360 152" role="img" aria-label="${title}">${axes}${lines}</svg></figure>`;
}
