import { folded, REQUIRED, type Columns } from '../columns.ts';
import type { Sheet } from '../sheet.ts';

export type Row = readonly string[];

// Slurm's fields that say the same thing. What a job got comes before what it asked for.
export const ID = ['JobID', 'JobIDRaw'];
export const ELAPSED = ['Elapsed', 'ElapsedRaw'];
export const TIMELIMIT = ['Timelimit', 'TimelimitRaw'];
export const CPUS = ['AllocCPUS', 'NCPUS', 'ReqCPUS'];
export const NODES = ['NNodes', 'AllocNodes', 'ReqNodes'];
export const TRES = ['AllocTRES', 'ReqTRES'];

/** Other schedulers' traces have a job id, `ncpus` and `nnodes` too, but none of these. */
const ONLY_SLURMS = [...TRES, 'ReqMem', 'AllocCPUS', 'ReqCPUS', 'JobIDRaw', 'ElapsedRaw', 'TimelimitRaw'];
const NAMED_STEP = /^\d[\d_+]*\.(?:batch|extern|interactive)$/;

const DEFAULTS = new Map([
  ['queue', ['Partition', 'Account']],
  ['submit', ['Submit']],
  ['duration', ELAPSED],
  ['size', [...NODES, ...TRES]],
  ['limit', TIMELIMIT],
  ['user', ['User']],
  ['cpu', ['AllocTRES', ...CPUS, 'ReqTRES']],
  ['memory', ['AllocTRES', 'ReqMem', 'ReqTRES']],
  ['nvidia.com/gpu', TRES],
]);

export const isOneOf = (fields: readonly string[], heading: string): boolean =>
  fields.some((field) => folded(field) === folded(heading));

/** Reads the first of these fields that the header has. With none, it gives nothing. */
export function readerOf(header: Row, fields: readonly string[]): (row: Row) => string | undefined {
  const headings = header.map(folded);
  const index = fields.map((field) => headings.indexOf(folded(field))).find((found) => found >= 0);
  return (row) => (index === undefined ? undefined : (row[index] ?? ''));
}

export function isSacct({ header, rows }: Sheet): boolean {
  const has = (...fields: string[]): boolean => header.some((heading) => isOneOf(fields, heading));
  const idOf = readerOf(header, ID);
  return (
    has(...ONLY_SLURMS) ||
    (has('Submit') && has('Elapsed') && has(...ID, 'JobName', 'Partition', 'Account')) ||
    (has(...ID) && rows.some((row) => NAMED_STEP.test(idOf(row) ?? '')))
  );
}

/** Columns that say where the duration is are taken as complete. Any others only change the defaults. */
export function columnsOfDump(header: Row, given: Columns): Columns {
  const isAbsent = (key: string): boolean => given.get(key) === key && !isOneOf(header, key);
  const columns = new Map(given);
  for (const [key, fields] of DEFAULTS) {
    const field = fields.find((each) => isOneOf(header, each));
    const isOpen = REQUIRED.includes(key) ? isAbsent(key) : isAbsent('duration') && !given.has(key);
    const isOtherGpu = key.endsWith('/gpu') && [...given.keys()].some((each) => each.endsWith('/gpu'));
    if (field && isOpen && !isOtherGpu) columns.set(key, field);
  }
  return columns;
}
