// Lays out a table within a fixed width, so that it reads the same in a terminal, a log and a ticket.
// The libraries that wrap cells spoil names that someone must type: table breaks a long one, and cli-table3 cuts it.

export const WIDTH = 100;

const GAPS = { roomy: 3, tight: 2 };
/** Where a row takes several lines, all but its first start here. */
const INDENT = 4;
/** No column is wrapped narrower than this. */
const NARROWEST = { last: 24, other: 20 };

type Cells = readonly (readonly string[])[];

interface Column {
  readonly index: number;
  /** That of its longest cell, and the least that wrapping can make it. */
  readonly full: number;
  readonly least: number;
}

const longest = (texts: readonly string[]): number => texts.reduce((most, { length }) => Math.max(most, length), 0);

const spanOf = (widths: readonly number[], gap: number): number =>
  widths.reduce((sum, width) => sum + width + gap, -gap);

function columnsOf(cells: Cells): Column[] {
  const [heading = [], ...rows] = cells;
  return heading.map((title, index) => {
    const texts = rows.map((row) => row[index] ?? '');
    const full = Math.max(title.length, longest(texts));
    // The first column may draw a tree, so it is never wrapped.
    if (index === 0) return { index, full, least: full };
    const narrowest = Math.min(longest(texts), index === heading.length - 1 ? NARROWEST.last : NARROWEST.other);
    return { index, full, least: Math.max(narrowest, longest([title, ...texts].flatMap((text) => text.split(' ')))) };
  });
}

/** Breaks only at spaces, since a word may be a name that someone must type. */
function wrap(text: string, width: number): string[] {
  if (text.length <= width) return [text];
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const line = lines.pop();
    if (line === undefined) lines.push(word);
    else lines.push(...(line.length + 1 + word.length <= width ? [`${line} ${word}`] : [line, word]));
  }
  return lines;
}

/** The last column gives way first, and then whichever is widest. */
function widthsOf(columns: readonly Column[], room: number): number[] {
  const sized = columns.map(({ full, least }) => ({ width: Math.max(least, Math.min(full, room)), least }));
  for (
    let excess =
      spanOf(
        sized.map(({ width }) => width),
        GAPS.tight,
      ) - room;
    excess > 0;
    excess--
  ) {
    const loose = sized.filter(({ width, least }) => width > least);
    const next = loose.at(-1) === sized.at(-1) ? loose.at(-1) : loose.sort((a, b) => b.width - a.width)[0];
    if (!next) break;
    next.width--;
  }
  return sized.map(({ width }) => Math.min(width, room));
}

/** The columns, in runs that each fit a line. */
function bandsOf(columns: readonly Column[]): Column[][] {
  const bands: Column[][] = [];
  for (const column of columns) {
    const band = bands.at(-1);
    const span = spanOf(
      [...(band ?? []), column].map(({ least }) => least),
      GAPS.tight,
    );
    if (band && span <= WIDTH - (bands.length > 1 ? INDENT : 0)) band.push(column);
    else bands.push([column]);
  }
  return bands;
}

function printerOf(band: readonly Column[], indent: number): (row: readonly string[]) => string[] {
  const widths = widthsOf(band, WIDTH - indent);
  const gap = ' '.repeat(spanOf(widths, GAPS.roomy) <= WIDTH - indent ? GAPS.roomy : GAPS.tight);
  return (row) => {
    const parts = band.map(({ index }, i) => wrap(row[index] ?? '', widths[i] ?? 0));
    const lines = Array.from({ length: Math.max(...parts.map(({ length }) => length)) }, (_, line) =>
      (' '.repeat(indent) + parts.map((part, i) => (part[line] ?? '').padEnd(widths[i] ?? 0)).join(gap)).trimEnd(),
    );
    return indent === 0 ? lines : lines.filter(Boolean);
  };
}

/** Whether every row can stand on one line. */
export const fitsUnwrapped = (cells: Cells): boolean =>
  spanOf(
    columnsOf(cells).map(({ full }) => full),
    GAPS.tight,
  ) <= WIDTH;

/**
 * The first row is the heading. Long cells are wrapped, and columns that still find no room go on further lines of
 * each row. Nothing is cut, so only a single word that is wider than a line can pass the width.
 */
export function layOut(cells: Cells): string[] {
  const printers = bandsOf(columnsOf(cells)).map((band, i) => printerOf(band, i === 0 ? 0 : INDENT));
  return cells.flatMap((row) => printers.flatMap((print) => print(row)));
}
