import type { Replay } from '../replay.ts';
import type { Figures, Summary } from '../summary.ts';
import { formatDuration } from '../../../policies/pods/time.ts';

/** What one policy made of the trace. */
export interface Run {
  readonly file: string;
  readonly replay: Replay;
  readonly summary: Summary;
}

export interface Table {
  readonly heading: string[];
  readonly rows: string[][];
}

const NEVER_RAN_SHOWN = 10;

export const spell = (seconds: number | null): string => (seconds === null ? '-' : formatDuration(seconds * 1000));

const finePercent = (part: number): string => `${Number((part * 100).toPrecision(2))}%`;

export const letterOf = (index: number): string => 'AB'.charAt(index);

export const queuesOf = (runs: readonly Run[]): string[] => [
  ...new Set(runs.flatMap(({ summary }) => Object.keys(summary.queues))),
];

/** The resources that the trace asks for and a policy has a quota of. */
export function limitedIn(runs: readonly Run[], resources: readonly string[]): string[] {
  return [...resources, 'pods'].filter((name) =>
    runs.some(({ summary }) => Object.hasOwn(summary.total.utilisation, name)),
  );
}

export function captionOf({ file, summary }: Run, index: number, runs: readonly Run[]): string {
  return `${runs.length > 1 ? letterOf(index) : 'Policy'}: ${file}, ${spell(summary.makespanSeconds)} from first job to last`;
}

/** A row for each queue and one for all. Where two policies differ, a cell holds both values. */
export function figuresTable(runs: readonly Run[], resources: readonly string[]): Table {
  const percent = (part: number | undefined): string => (part === undefined ? '-' : `${Math.round(part * 100)}%`);
  type Measure = [string, (figures: Figures) => string];
  const timedOut: Measure = ['Out of time', ({ outOfTime }) => String(outOfTime)];
  const measures: Measure[] = [
    ['Jobs', ({ jobs }) => String(jobs)],
    ['Mean wait', ({ meanWaitSeconds }) => spell(meanWaitSeconds)],
    ['p50', ({ p50WaitSeconds }) => spell(p50WaitSeconds)],
    ['p90', ({ p90WaitSeconds }) => spell(p90WaitSeconds)],
    ['p99', ({ p99WaitSeconds }) => spell(p99WaitSeconds)],
    ...limitedIn(runs, resources).map((name): Measure => [name, ({ utilisation }) => percent(utilisation[name])]),
    ['Evictions', ({ evictions }) => String(evictions)],
    ...limitedIn(runs, resources)
      .filter((name) => runs.some(({ summary }) => summary.total.lostWork[name]))
      .map((name): Measure => [`Lost ${name}`, ({ lostWork }) => finePercent(lostWork[name] ?? 0)]),
    ...(runs.some(({ summary }) => summary.total.outOfTime > 0) ? [timedOut] : []),
    ['Never ran', ({ neverRan }) => String(neverRan)],
  ];
  const row = (name: string, each: (Figures | undefined)[]): string[] => [
    name,
    ...measures.map(([, show]) => [...new Set(each.map((figures) => (figures ? show(figures) : '-')))].join(' → ')),
  ];
  const byName = runs.map(({ summary }) => new Map(Object.entries(summary.queues)));
  return {
    heading: ['Queue', ...measures.map(([name]) => name)],
    rows: [
      ...queuesOf(runs).map((name) =>
        row(
          name,
          byName.map((queues) => queues.get(name)),
        ),
      ),
      row(
        '(all)',
        runs.map(({ summary }) => summary.total),
      ),
    ],
  };
}

export function neverRanTable({ summary: { neverRan } }: Run): Table & { title: string } {
  const shown = neverRan.slice(0, NEVER_RAN_SHOWN);
  return {
    title: `Never ran${shown.length < neverRan.length ? ` (${shown.length} of ${neverRan.length}; -o json lists all)` : ''}`,
    heading: ['Row', 'Queue', 'Reason', 'Figures'],
    rows: shown.map(({ row, queue, reason = '', figures = '' }) => [String(row), queue, reason, figures]),
  };
}
