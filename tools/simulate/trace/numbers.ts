import { quote, Refusal } from '../../../policies/errors.ts';

// Written by hand: @internationalized/number reads 1,5 as 15 where it should refuse, and rounds a quantity to a float.

export const DECIMAL_MARKS = ['point', 'comma'] as const;
export type DecimalMark = (typeof DECIMAL_MARKS)[number];

const spelling = (decimal: string, thousands: string): RegExp =>
  new RegExp(
    `^[+-]?(?=[${decimal}]?\\d)(?:\\d*|[1-9]\\d{0,2}(?:[${thousands}'’\\s]\\d{3})+)(?:[${decimal}]\\d*)?(?:e[+-]?\\d+)?$`,
    'i',
  );

const SPELLINGS = { point: spelling('.', ','), comma: spelling(',', '.') };

function plainWith(mark: DecimalMark, cell: string): string | undefined {
  const text = cell.replace('−', '-');
  if (!SPELLINGS[mark].test(text)) return undefined;
  return mark === 'point' ? text.replace(/[,'’\s]/g, '') : text.replace(/[.'’\s]/g, '').replace(',', '.');
}

/** The mark that the cells prove, if all those that can be read in only one way agree. */
export function markProvedBy(cells: Iterable<string>): DecimalMark | undefined {
  const proved = new Set<DecimalMark>();
  for (const cell of cells) {
    if (!/[.,]/.test(cell)) continue;
    const [mark, other] = DECIMAL_MARKS.filter((each) => plainWith(each, cell) !== undefined);
    if (mark && !other) proved.add(mark);
  }
  return proved.size === 1 ? [...proved][0] : undefined;
}

/**
 * A number as programs spell it, or nothing if the cell is no number. With no `known` mark, the mark that is `usual`
 * beside the file's delimiter is taken as the decimal one, and the other is refused where it could be either.
 */
export function plainNumber(cell: string, known: DecimalMark | undefined, usual: DecimalMark): string | undefined {
  if (/^\d+$/.test(cell)) return cell;
  if (known) return plainWith(known, cell);
  const point = plainWith('point', cell);
  const comma = plainWith('comma', cell);
  if (point === undefined || comma === undefined || point === comma) return point ?? comma;
  if (cell.includes(usual === 'point' ? '.' : ',')) return usual === 'point' ? point : comma;
  throw new Refusal(
    'InvalidValue',
    `${quote(cell)} could be ${point} or ${comma}. Give --decimal point or --decimal comma.`,
  );
}
