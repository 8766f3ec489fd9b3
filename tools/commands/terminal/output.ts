import { plain } from '../../../policies/errors.ts';
import { layOut } from './columns.ts';
import { EXIT } from '../../../server/exit.ts';

export const OUTPUT_FORMATS = ['text', 'json'] as const;

export interface OutputOptions {
  output: (typeof OUTPUT_FORMATS)[number];
}

/** A command's result, once for programs and once for people. */
export interface Report {
  data: object;
  lines: string[];
  /** False if some of what was asked for is not done. */
  complete: boolean;
}

export { plain };

/** Aligned columns, as kubectl prints them, within 100 characters. With no rows there is no heading either. */
export function table(heading: readonly string[], rows: readonly (readonly string[])[]): string[] {
  return rows.length === 0 ? [] : layOut([heading, ...rows].map((row) => row.map(plain)));
}

export const warningLines = (warnings: readonly string[]): string[] => warnings.map((text) => `Warning: ${text}`);

/** Notes go to standard error, so that the result can be piped. */
export function printNotes(notes: readonly string[]): void {
  process.stderr.write(notes.map((note) => `note: ${plain(note)}\n`).join(''));
}

export function render({ data, lines }: Report, { output }: OutputOptions): string {
  const shown = output === 'json' ? JSON.stringify(data, undefined, 2).split('\n') : lines;
  return shown.map((line) => `${plain(line)}\n`).join('');
}

/** Prints text as it is, with nothing escaped. */
export function printText(text: string): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    // A reader such as `head` may leave early.
    if (error.code !== 'EPIPE') throw error;
  });
  process.stdout.write(text);
}

/** Prints the report and sets the exit status. */
export function print(report: Report, options: OutputOptions): void {
  process.exitCode = report.complete ? EXIT.done : EXIT.incomplete;
  printText(render(report, options));
}
