import { InvalidArgumentError, Option, type Command } from 'commander';
import { orRefusal, Refusal } from '../../policies/errors.ts';
import { parseColumns, type Columns } from '../../policies/simulation/columns.ts';
import { DATE_ORDERS, TIME_UNITS } from '../../policies/simulation/dates.ts';
import { DECIMAL_MARKS } from '../../policies/simulation/numbers.ts';
import { OUTPUT_FORMATS } from './output.ts';
import type { SimulateOptions } from './simulate/simulate.ts';

function columns(text: string): Columns {
  const parsed = orRefusal(() => parseColumns(text));
  if (parsed instanceof Refusal) throw new InvalidArgumentError(parsed.detail);
  return parsed;
}

function policies(file: string, earlier: readonly string[] = []): string[] {
  if (earlier.length < 2) return [...earlier, file];
  throw new InvalidArgumentError('Give one policy, or two to compare.');
}

export function addSimulate(podgate: Command): void {
  podgate
    .command('simulate')
    .description('replay a trace of jobs under a policy, in virtual time; needs no cluster')
    .requiredOption('--policy <file>', 'a policy or its ConfigMap; give it twice to compare two', policies)
    .requiredOption('--trace <file>', 'a CSV file with a row for each job, or - for standard input')
    .option('--columns <list>', 'FIELD=COLUMN,... for queue, submit, duration, size, priority and resources', columns)
    .addOption(new Option('--decimal <mark>', "the trace's decimal mark, where it is unclear").choices(DECIMAL_MARKS))
    .addOption(new Option('--dates <order>', 'day or month first, where it is unclear').choices(DATE_ORDERS))
    .addOption(new Option('--times <unit>', 'what a submit time counts, where it is unclear').choices(TIME_UNITS))
    .option('--html <file>', 'also write a self-contained report with plots')
    .addOption(new Option('-o, --output <format>', 'how to print the result').choices(OUTPUT_FORMATS).default('text'))
    .action(async (options: SimulateOptions) => (await import('./simulate/simulate.ts')).simulate(options));
}
