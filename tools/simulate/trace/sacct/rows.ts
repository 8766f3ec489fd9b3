import { Refusal } from '../../../../policies/errors.ts';
import type { Sheet } from '../sheet.ts';
import { ELAPSED, ID, readerOf, type Row } from './fields.ts';

/** `123.batch`, `123_4.0` and `123+1.extern` are steps of `123`, `123_4` and `123+1`. */
const STEP = /^(\d[\d_+]*)[.,]\w+(?:\+\d+)?$/;
/** sacct leaves these empty on a step's row. */
const ONLY_ON_JOBS = ['Partition', 'User', 'Timelimit'];
/** The states that only a job that has started can have. */
const STARTED = /^(?:COMPLET|FAILED|RUNNING|TIMEOUT|OUT_OF_ME|NODE_FAIL|PREEMPTED|SUSPENDED)/i;

/** Throws for a row whose cells cannot be trusted, or that could be a step with nothing to tell it by. */
function checkRows({ header, headerRow, rows, delimiter }: Sheet): void {
  const idOf = readerOf(header, ID);
  const nameOf = readerOf(header, ['JobName']);
  const onlyOnJobs = readerOf(header, ONLY_ON_JOBS);
  rows.forEach((row, i) => {
    const refuse = (detail: string): never => {
      throw new Refusal('InvalidValue', `row ${headerRow + 1 + i} ${detail}`);
    };
    if (!row.some(Boolean)) return;
    // sacct quotes nothing, so a bar in a job's name shifts the cells, and a quote swallows the rows below.
    if (delimiter === '|' && (row.length > header.length || row.some((cell) => /\n.*\|/.test(cell))))
      refuse("has a bar or a quote inside a cell. Leave JobName and other free text out of sacct's --format.");
    if (idOf(row) === undefined && (onlyOnJobs(row) === '' || /^(?:batch|extern)$/.test(nameOf(row) ?? '')))
      refuse(
        "looks like a job step, and no column says whose. Add JobID to sacct's --format, or give it --allocations.",
      );
  });
}

/** The dump's rows, one for each run of a job. The others are emptied, so that every row keeps its number. */
export function jobRowsOf(sheet: Sheet): { rows: Row[]; notes: string[] } {
  checkRows(sheet);
  const { header } = sheet;
  const field = (...names: string[]): ((row: Row) => string | undefined) => readerOf(header, names);
  const idOf = field(...ID);
  const clusterOf = field('Cluster');
  const submitOf = field('Submit');
  const elapsedOf = field(...ELAPSED);
  const stateOf = field('State');
  const startOf = field('Start');
  const parentOf = (row: Row): string | undefined => STEP.exec(idOf(row) ?? '')?.[1];
  // Where every id has a fraction of zero, a program has saved whole numbers so.
  const idsAreFloats = sheet.rows.every((row) => !idOf(row) || /^\d+\.0$/.test(idOf(row) ?? ''));
  const withSteps = new Set(idsAreFloats ? [] : sheet.rows.map(parentOf).filter(Boolean));
  const neverStarted = (row: Row): boolean =>
    /^(?:none|unknown)$/i.test(startOf(row) ?? '') ||
    (/^0[0:.]*$/.test(elapsedOf(row) ?? '') && !STARTED.test(stateOf(row) ?? '') && !withSteps.has(idOf(row)));

  const onlyOnJobs = field(...ONLY_ON_JOBS);
  const jobs = new Set<string>();
  const jobOf = (row: Row): string => `${clusterOf(row)} ${idOf(row)}`;
  // A spreadsheet saves step 123.0 as 123, and then only its empty cells tell it from its job.
  const isStep = (row: Row): boolean =>
    (!idsAreFloats && parentOf(row) !== undefined) || (onlyOnJobs(row) === '' && jobs.has(jobOf(row)));

  const left = { steps: 0, unstarted: 0, repeats: 0 };
  const rows: Row[] = [];
  /** Where each run is. A job that is requeued keeps its id, and gets a new submit time. */
  const runs = new Map<string, number>();
  for (const row of sheet.rows) {
    const index = rows.push([]) - 1;
    if (!row.some(Boolean) || row.every((cell, i) => cell === header[i])) continue;
    if (isStep(row)) left.steps++;
    else if (neverStarted(row)) left.unstarted++;
    else {
      rows[index] = row;
      if (!idOf(row)) continue;
      const run = `${jobOf(row)} ${submitOf(row) ?? index}`;
      const earlier = runs.get(run);
      if (earlier !== undefined) {
        rows[earlier] = [];
        left.repeats++;
      }
      runs.set(run, index);
      jobs.add(jobOf(row));
    }
  }
  const running = rows.filter((row) => /^(?:RUNNING|SUSPENDED)/i.test(stateOf(row) ?? '')).length;
  const counts: [string, number][] = [
    ['Rows of job steps, left out since their jobs hold the resources', left.steps],
    ['Rows of jobs that never started, left out since their duration is unknown', left.unstarted],
    ['Rows left out since a later one has the same job and submit time', left.repeats],
    ['Further runs of requeued jobs, each counted as a job', runs.size - jobs.size],
    ['Jobs that still ran, counted with their time so far', running],
  ];
  const notes = counts.filter(([, count]) => count > 0).map(([what, count]) => `${what}: ${count}.`);
  if (idOf(header) === undefined)
    notes.push('There is no JobID column, so every row counts as a job. That is right only for sacct --allocations.');
  return { rows, notes };
}
