import { basename } from 'node:path';
import { orRefusal, Refusal } from '../../policies/errors.ts';
import { checkQueues } from '../simulate/job.ts';
import { needsOfJobs, replay } from '../simulate/replay.ts';
import { quotaOf, summarise } from '../simulate/summary.ts';
import { traceOf, type Trace, type TraceFormat } from '../simulate/trace/trace.ts';
import { notesOnNodes, readNodesFile } from '../simulate/nodes-flag.ts';
import { progressOn } from '../simulate/report/progress.ts';
import { reportOf } from '../simulate/report/report.ts';
import { sheetOf } from '../simulate/trace/sheet.ts';
import { captionOf, figuresTable, neverRanTable, type Run, type Table } from '../simulate/report/tables.ts';
import { verdictOf } from '../simulate/report/verdict.ts';
import { nameOfFile, readInput } from './terminal/input.ts';
import { print, printNotes, table, type OutputOptions } from './terminal/output.ts';
import { refuseToOverwrite } from './terminal/overwrite.ts';
import { readPolicyFile } from './terminal/policy-file.ts';
import { save } from './terminal/save.ts';

export interface SimulateOptions extends OutputOptions, TraceFormat {
  policy: string[];
  trace: string;
  nodes?: string;
  html?: string;
}

function naming<T>(source: string, read: () => T): T {
  const result = orRefusal(read);
  if (result instanceof Refusal) throw new Refusal(result.code, `${source}: ${result.detail}`);
  return result;
}

async function readTrace(name: string, options: SimulateOptions): Promise<Trace> {
  const text = await readInput(options.trace, 'Give --trace a CSV file.');
  return naming(name, () => traceOf(sheetOf(text, options.columns), options));
}

function linesOf(runs: readonly Run[], { resources }: Trace): string[] {
  const shout = (name: string): string =>
    name.replace(/\S+/g, (word) => (resources.includes(word) ? word : word.toUpperCase()));
  const aligned = ({ heading, rows }: Table): string[] => table(heading.map(shout), rows);
  const neverRan = runs.flatMap((run) => {
    const stuck = neverRanTable(run);
    return stuck.rows.length > 0 ? ['', `${stuck.title} under ${run.file}:`, ...aligned(stuck)] : [];
  });
  return [...verdictOf(runs), '', ...runs.map(captionOf), '', ...aligned(figuresTable(runs, resources)), ...neverRan];
}

export async function simulate(options: SimulateOptions): Promise<void> {
  const inputs = [options.trace, ...options.policy, options.nodes ?? []].flat();
  if (inputs.filter((input) => input === '-').length > 1)
    throw new Error('Only one input can be standard input. Give the others a file.');
  refuseToOverwrite('--html', options.html, inputs);
  const policies = await Promise.all(
    options.policy.map(async (file) => ({ file, policy: await readPolicyFile(file) })),
  );
  const nodes = options.nodes === undefined ? undefined : await readNodesFile(options.nodes);
  const name = nameOfFile(options.trace);
  const read = await readTrace(name, options);
  const notes = [...read.notes];
  // Both policies are checked first, so that a mistake in the second does not wait for the first one's run.
  for (const { file, policy } of policies) {
    naming(`${name} under ${file}`, () => checkQueues(read.jobs, policy));
    notes.push(...notesOnNodes(file, policy, nodes, read));
    if (nodes) naming(`${name} under ${file}`, () => needsOfJobs(policy, read.jobs));
    const limited = [...quotaOf(policy.queues.values()).keys()];
    const isAsked = (resource: string): boolean => read.jobs.some(({ requests }) => requests.has(resource));
    const free = read.resources.filter((resource) => !limited.includes(resource) && isAsked(resource));
    const idle = read.resources.filter((resource) => limited.includes(resource) && !isAsked(resource));
    const unasked = limited.filter((resource) => resource !== 'pods' && !read.resources.includes(resource));
    if (free.length > 0) notes.push(`${file} has no quota of ${free.join(', ')}, so no job waits for that.`);
    if (idle.length > 0) notes.push(`${file} limits ${idle.join(', ')}, but no job asks for that.`);
    if (unasked.length > 0) notes.push(`${file} limits ${unasked.join(', ')}, but no column is read for that.`);
  }
  const trace = { ...read, notes: [...new Set(notes)] };
  printNotes(trace.notes);

  const replays = policies.map(({ file, policy }) => {
    const progress = progressOn(process.stderr, () => performance.now());
    const show = (count: number): void => progress.show(`${file}: ${count} of ${trace.jobs.length} jobs submitted`);
    const replayed = replay(policy, trace.jobs, show, nodes);
    progress.clear();
    return { file, replay: replayed };
  });
  const end = Math.max(...replays.map(({ replay }) => replay.end));
  const runs = replays.map((run): Run => ({ ...run, summary: summarise(run.replay, end) }));
  if (options.html !== undefined) await save(options.html, reportOf(basename(name), trace, runs));
  const results = runs.map(({ file, summary }) => ({ policy: file, ...summary }));
  const [first, second] = results;
  print(
    { data: first && !second ? first : { policies: results }, lines: linesOf(runs, trace), complete: true },
    options,
  );
}
