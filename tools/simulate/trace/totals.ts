/** What spreadsheets and databases write at the start of a row that sums up others, as in "vision Total" or "(3 rows)". */
const LABEL =
  /(?:^|\s)(?:(?:sub-?)?total[es]?|sum(?:me|mary)?|gesamt(?:ergebnis)?|average|mean)(?:\s*:|\s+\(?\d|$)|^totals?\s|^\(\d+ rows?\)$/i;

export const isLabelOfTotals = (cell: string): boolean => LABEL.test(cell);

export const rowOfTotals = (row: number): string => `row ${row} looks like a row of totals, not a job. Remove it.`;

/** Whether a row that is no job sums up others: it says so, or it is the last and has amounts but no queue or time. */
export function looksLikeTotals(cells: readonly string[], isLast: boolean, queue: string, submit: string): boolean {
  const filled = cells.filter(Boolean);
  const amounts = filled.filter((cell) => /^[\d=]/.test(cell)).length;
  const isNameless = queue === '' || amounts === filled.length;
  return isLabelOfTotals(filled[0] ?? '') || (isLast && submit === '' && amounts > 0 && isNameless);
}
