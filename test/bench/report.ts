/** One figure, with a sample for each round. `base` is what it is compared with. */
export interface Measurement {
  name: string;
  unit: string;
  samples: number[];
  base?: { name: string; samples: number[] };
  target?: Target;
}

export interface Target {
  text: string;
  isMet: (value: number, base: number, ratio: number) => boolean;
}

export type Report = (measurement: Measurement) => void;

export const atMost = (limit: number): Target => ({ text: `at most ${limit}`, isMet: (value) => value <= limit });
export const atLeast = (limit: number): Target => ({ text: `at least ${limit}`, isMet: (value) => value >= limit });
export const below = (limit: number): Target => ({ text: `below ${limit}`, isMet: (value) => value < limit });

export const ofRatio = ({ text, isMet }: Target): Target => ({
  text: `ratio ${text}`,
  isMet: (_value, _base, ratio) => isMet(ratio, 1, ratio),
});

export function median(samples: number[]) {
  const sorted = samples.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

const spread = (samples: number[]) => ({
  median: median(samples),
  min: Math.min(...samples),
  max: Math.max(...samples),
  samples,
});

export function rowOf({ name, unit, samples, base, target }: Measurement) {
  const [value, baseValue] = [median(samples), base ? median(base.samples) : NaN];
  // A shared machine's speed drifts, and the two samples of one round are taken closest in time.
  const ratios = base && spread(samples.map((sample, round) => sample / base.samples[round]));
  return {
    name,
    unit,
    ...spread(samples),
    base: base && { name: base.name, ...spread(base.samples) },
    ratio: ratios?.median,
    ratios,
    target: target?.text,
    met: target?.isMet(value, baseValue, ratios?.median),
  };
}

export type Row = ReturnType<typeof rowOf>;

const figure = (value: number) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const range = ({ median, min, max }) => figure(median) + (min === max ? '' : ` (${figure(min)}-${figure(max)})`);

// The widths are fixed because each row is printed before the next is known.
const widths = [76, 28, 30, 20, 24, 6];
const line = (cells: string[]) => `| ${cells.map((cell, index) => cell.padEnd(widths[index])).join(' | ')} |`;

export const tableHead = (subject: string) =>
  [
    ['Scenario', `${subject}: median (min-max)`, 'Against', 'Ratio', 'Target', 'Result'],
    widths.map((n) => '-'.repeat(n)),
  ]
    .map(line)
    .join('\n');

export const tableLine = (row: Row) =>
  line([
    `${row.name} (${row.unit})`,
    range(row),
    row.base ? `${row.base.name} ${range(row.base)}` : '',
    row.ratios ? range(row.ratios) : '',
    row.target ?? '',
    row.met === undefined ? '' : row.met ? 'met' : 'MISSED',
  ]);
