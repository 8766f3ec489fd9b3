import { PREEMPTIONS } from '../../../policies/pods/causes.ts';
import { formatQuantity, UNIT } from '../../../policies/pods/quantity.ts';
import { lenientQuantity } from '../../../policies/pods/record.ts';
import { valueOf } from '../../../policies/pods/selector.ts';
import { formatWorkload } from '../../../policies/pods/workload.ts';
import type { Run } from '../../../policies/published/runs.ts';
import { csvOf } from '../terminal/csv.ts';

/** The interruptions that a replay makes again by itself. */
const REPLAYED: readonly (string | undefined)[] = [...PREEMPTIONS, 'window'];

/** A job of a trace has equal pods. So a launcher counts as part of its workers, which keep their whole devices. */
const sizeOf = ({ pods, devicePods = pods }: Run): number => Math.max(1, devicePods);

/** Never with three decimals, which a reader could take for thousands. */
function quantityOf(run: Run, resource: string): string | number {
  const amount = lenientQuantity(valueOf(run.resources, resource) ?? '0') / BigInt(sizeOf(run));
  const text = formatQuantity(amount, resource);
  if (text.includes('.')) return amount % (UNIT / 1000n) === 0n ? `${amount / (UNIT / 1000n)}m` : `${amount}n`;
  return /^\d{1,15}$/.test(text) ? Number(text) : text;
}

/**
 * A row for each run, which `simulate` reads as it is. Work that was preempted and ran again is one job to a replay: its
 * last run has the first one's `submit`, and the others have `replay` set to `no`.
 */
export function traceLines(runs: readonly Run[]): string[] {
  const resources = [...new Set(runs.flatMap((run) => Object.keys(run.resources)))].sort();
  const interrupted = new Map<string, Run>();
  const submits = new Map<Run, string>();
  const repeated = new Set<Run>();
  for (const run of runs) {
    const before = interrupted.get(run.group);
    submits.set(run, (before && submits.get(before)) ?? run.submittedAt);
    if (before) repeated.add(before);
    if (REPLAYED.includes(run.interruptedBy)) interrupted.set(run.group, run);
    else interrupted.delete(run.group);
  }
  const columns: [heading: string, cell: (run: Run) => string | number | undefined][] = [
    ['queue', (run) => run.queue],
    ['submit', (run) => submits.get(run)],
    ['duration', (run) => Math.round((Date.parse(run.endedAt) - Date.parse(run.startedAt)) / 10) / 100],
    ['size', sizeOf],
    ['priority', (run) => run.priority],
    ['limit', (run) => run.limitSeconds],
    ['user', (run) => run.user],
    ['topology', (run) => run.topology],
    ...resources.map((name): (typeof columns)[number] => [name, (run) => quantityOf(run, name)]),
    ['replay', (run) => (repeated.has(run) ? 'no' : 'yes')],
    ['namespace', (run) => run.namespace],
    ['workload', formatWorkload],
    ['flavor', (run) => run.flavor],
    ['nodes', (run) => run.nodes.join(' ')],
    ['started', (run) => run.startedAt],
    ['ended', (run) => run.endedAt],
    ['outcome', (run) => run.outcome],
    ['interrupted by', (run) => run.interruptedBy],
    ['preemptor', ({ preemptor }) => preemptor && `${preemptor.namespace}/${formatWorkload(preemptor)}`],
    ...resources.map((name): (typeof columns)[number] => [
      `${name} hours`,
      ({ hours }) => (Object.hasOwn(hours, name) ? hours[name] : 0),
    ]),
  ];
  return csvOf([columns.map(([heading]) => heading), ...runs.map((run) => columns.map(([, cell]) => cell(run) ?? ''))]);
}
