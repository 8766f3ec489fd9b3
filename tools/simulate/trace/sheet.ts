import { CsvError, parse } from 'csv-parse/sync';
import { Refusal } from '../../../policies/errors.ts';
import { folded, REQUIRED, type Columns } from './columns.ts';

/** A table of trimmed cells. Rows are numbered from 1, as a spreadsheet shows them. */
export interface Sheet {
  readonly delimiter: string;
  readonly header: readonly string[];
  readonly headerRow: number;
  readonly rows: readonly (readonly string[])[];
}

const DELIMITERS = [',', ';', '\t', '|'];
/** How far down the header is looked for. */
const TITLE_ROWS = 50;

function cellsOf(text: string, delimiter: string): string[][] {
  const rows = parse(text, {
    delimiter,
    record_delimiter: '\n',
    relax_column_count: true,
    relax_quotes: true,
    ltrim: delimiter !== '\t',
  });
  return rows.map((row) => row.map((cell) => cell.trim()));
}

/** A title may hold a stray quote, so each line is tried alone. */
function cellsOfLine(line: string, delimiter: string): string[] {
  try {
    return cellsOf(line, delimiter)[0] ?? [];
  } catch (error) {
    if (error instanceof CsvError) return [];
    throw error;
  }
}

/** The header is the first line with the most wanted headings or, if none has any, with the most cells. */
function findHeader(lines: readonly string[], headings: readonly string[]): { line: number; delimiter: string } {
  const wanted = headings.map(folded);
  let best = { line: 0, delimiter: ',', score: 0 };
  lines.forEach((text, line) => {
    for (const delimiter of DELIMITERS) {
      const cells = cellsOfLine(text, delimiter).filter(Boolean).map(folded);
      const score = wanted.filter((heading) => cells.includes(heading)).length + cells.length / (cells.length + 1);
      if (score > best.score) best = { line, delimiter, score };
    }
  });
  return best;
}

/** Reads CSV as spreadsheets save it. */
export function sheetOf(content: string, columns: Columns | undefined): Sheet {
  const refuse = (detail: string): Refusal => new Refusal('InvalidValue', detail);
  if (content.trim() === '') throw refuse('the file is empty. It needs a header and a row for each job.');
  if (content.slice(0, 4096).includes('\0')) throw refuse('the file is not text. Unpack it, or save it as CSV.');
  const text = content.replace(/\r*\n|\r/g, '\n');
  const lines = text.split('\n', TITLE_ROWS);
  const { line, delimiter } = findHeader(lines, columns ? [...columns.values()] : REQUIRED);
  const offset = lines.slice(0, line).reduce((sum, { length }) => sum + length + 1, 0);
  try {
    const [header = [], ...rows] = cellsOf(text.slice(offset), delimiter);
    return { delimiter, header, headerRow: line + 1, rows };
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw refuse(
      `row ${line + 1 + Number(error['records'])} has a quote that is not closed (${error.code}). Close or remove it.`,
    );
  }
}
