import { quote, Refusal } from '../../../../policies/errors.ts';
import { UNIT } from '../../../../policies/pods/quantity.ts';
import type { Cells } from '../cells.ts';
import { folded, type Columns } from '../columns.ts';
import type { Sheet } from '../sheet.ts';
import { columnsOfDump, CPUS, ELAPSED, isOneOf, NODES, readerOf, TIMELIMIT, TRES, type Row } from './fields.ts';
import { jobRowsOf } from './rows.ts';

/** `c` is for each CPU and `n` for each node, up to Slurm 20.11. Some versions write `0?` for no request. */
const AMOUNT = /^(\d[\d.,]{0,30}?)([KMGTP]?)([cn?]?)$/;

/** One entry of a list such as `cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`, or else those of its types. */
function entriesOf(tres: string, name: string): string[] {
  const entries = tres.split(',').map((entry) => entry.trim().split('='));
  if (tres !== '' && entries.some(({ length }) => length !== 2))
    throw new Refusal('InvalidValue', `${quote(tres)} is not a list such as cpu=8,mem=64G. Use sacct --parsable2.`);
  const whole = entries.filter(([key]) => key === name);
  return (whole.length > 0 ? whole : entries.filter(([key]) => key?.startsWith(`${name}:`))).map(([, n = '']) => n);
}

/** Slurm's name for a resource: `nvidia.com/gpu` is `gres/gpu`. */
const tresNameOf = (resource: string): string => (resource === 'memory' ? 'mem' : resource.replace(/^.*\//, 'gres/'));

/** The columns whose cells Slurm spells in its own way. */
type Kind = 'tres' | 'memory' | 'count' | 'minutes' | 'time';

function kindOf(heading: string): Kind | undefined {
  if (/^(?:max|ave)(?:rss|vmsize)$/.test(folded(heading)))
    throw new Refusal('InvalidValue', `Slurm reports ${heading} for steps, not for jobs. Use ReqMem or AllocTRES.`);
  if (isOneOf(TRES, heading)) return 'tres';
  if (isOneOf(['ReqMem'], heading)) return 'memory';
  if (isOneOf([...CPUS, ...NODES], heading)) return 'count';
  if (isOneOf(['TimelimitRaw'], heading)) return 'minutes';
  return isOneOf([...ELAPSED, ...TIMELIMIT], heading) ? 'time' : undefined;
}

/** What `sacct --parsable2` prints, read with Slurm's meanings. A column that is not Slurm's is read as in any trace. */
export class Dump {
  readonly columns: Columns;
  readonly rows: readonly Row[];
  /** It grows as cells are read. */
  readonly notes: Set<string>;
  readonly #kinds: ReadonlyMap<string, Kind | undefined>;
  readonly #tresOf: (row: Row) => string | undefined;
  readonly #counts: Record<'cpu' | 'node', (row: Row) => string | undefined>;
  /** A spreadsheet may have cut the seconds off a time, so only sacct's own `12:30` is sure to be minutes. */
  readonly #isAsPrinted: boolean;

  constructor(sheet: Sheet, given: Columns, isChosen: boolean) {
    const { header } = sheet;
    // Slurm's Priority is a score that grows as a job waits, so it is read only on request.
    const isScore = (key: string): boolean => key === 'priority' && !isChosen && !isOneOf(header, 'duration');
    this.columns = columnsOfDump(header, new Map([...given].filter(([key]) => !isScore(key))));
    this.#kinds = new Map([...this.columns].map(([key, heading]) => [key, kindOf(heading)]));
    const { rows, notes } = jobRowsOf(sheet);
    this.rows = rows;
    const read = [...this.columns].map(([key, heading]) => `${key}=${heading}`).join(',');
    this.notes = new Set([`Read as the output of Slurm's sacct, with --columns ${read}.`, ...notes]);
    const own = (key: string): string[] => (this.#kinds.get(key) ? [] : [this.columns.get(key) ?? []].flat());
    this.#tresOf = readerOf(header, TRES);
    this.#counts = {
      cpu: readerOf(header, [...CPUS, ...own('cpu')]),
      node: readerOf(header, [...NODES, ...own('size')]),
    };
    this.#isAsPrinted = sheet.delimiter === '|';
  }

  /** A field's cell as any other trace would spell it. */
  respell(key: string, cell: string): string {
    const kind = this.#kinds.get(key);
    if (kind === 'minutes') return cell.replace(/^\d+$/, '$&m');
    if (kind === 'time')
      return this.#isAsPrinted ? cell.replace(/^(?<days>\d+-)?(?<rest>\d\d:\d\d)$/, '$<days>00:$<rest>') : cell;
    if (key !== 'size' || !kind) return cell;
    const count = kind === 'tres' ? (entriesOf(cell, 'node')[0] ?? '') : cell;
    return count.replace(/^([\d.]+)K$/, (_, thousands: string) => String(Math.round(Number(thousands) * 1024)));
  }

  /** What the whole job holds of a resource, or nothing if its column is not one of Slurm's. */
  totalOf(resource: string, cell: string, row: Row, cells: Cells): bigint | undefined {
    const kind = this.#kinds.get(resource);
    if (!kind) return undefined;
    const texts = kind === 'tres' ? entriesOf(cell, tresNameOf(resource)) : [cell];
    const isMemory = kind === 'memory' || resource === 'memory';
    const total = texts.reduce((sum, text) => sum + this.#amountOf(text, isMemory ? 'M' : '', row, cells), 0n);
    if (kind === 'memory' && total === 0n)
      this.notes.add("A ReqMem of 0 counts as no memory, though Slurm may have given all of a node's. Use AllocTRES.");
    return total;
  }

  /** Slurm's units are powers of 1024. */
  #amountOf(text: string, defaultUnit: string, row: Row, cells: Cells): bigint {
    const [, number, unit, per] = AMOUNT.exec(text) ?? [];
    if (number === undefined) return cells.quantity(text);
    const suffix = unit || defaultUnit;
    const amount = cells.quantity(suffix ? `${number}${suffix}i` : number);
    if (amount === 0n || (per !== 'c' && per !== 'n')) return amount;
    const name = per === 'c' ? 'cpu' : 'node';
    const count = this.#counts[name](row) || entriesOf(this.#tresOf(row) ?? '', name)[0];
    if (count) return (amount * cells.quantity(count.replace(/K$/, 'Ki'))) / UNIT;
    if (per === 'c')
      throw new Refusal(
        'InvalidValue',
        `${quote(text)} is for each CPU, and the row has no count of CPUs. Add AllocCPUS to sacct's --format.`,
      );
    this.notes.add("Memory for each node counts once, since no column has the nodes. Add NNodes to sacct's --format.");
    return amount;
  }
}
