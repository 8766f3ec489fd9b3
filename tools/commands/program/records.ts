import { Option, type Command } from 'commander';
import { clusterCommand } from '../../../server/command.ts';
import type { HistoryOptions } from '../history.ts';
import { nonEmpty, time } from '../terminal/flags.ts';
import { OUTPUT_FORMATS } from '../terminal/output.ts';
import type { UsageOptions } from '../usage.ts';
import { HOME, NODE, outputOption } from './shared.ts';

// The commands that read the past.

const TIME = 'a date or a time in UTC, or a duration before now';

const recordCommand = (podgate: Command, name: string, since: Option): Command =>
  clusterCommand(podgate, name)
    .addOption(since.argParser(time))
    .option('--until <time>', `where to stop: ${TIME} (default: now)`, time)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .addOption(outputOption().choices([...OUTPUT_FORMATS, 'csv']))
    .hook('preAction', (command) => {
      const { since = -Infinity, until = Infinity } = command.opts<{ since?: number; until?: number }>();
      if (until <= since)
        command.error('error: --until must be later than --since. A date means the start of that day');
    });

export function addRecords(podgate: Command): void {
  recordCommand(
    podgate,
    'usage',
    new Option('--since <time>', `where to start: ${TIME} (default: 7 days before the end)`),
  )
    .description('report the resource-hours that each queue has held, in whole days of UTC')
    .addOption(
      new Option('--by <what>', "what to split each queue's hours by")
        .choices(['queue', 'user', 'flavor', 'namespace'])
        .default('queue'),
    )
    .action(async (options: UsageOptions) => (await import('../usage.ts')).usage(options));

  recordCommand(podgate, 'history', new Option('--since <time>', `where to start: ${TIME} (default: all that is kept)`))
    .description('list the runs that have ended, and how; as CSV, it is a trace for simulate')
    .option('--queue <name>', 'only this queue and its descendants', nonEmpty)
    .option('--user <name>', "only this user's work", nonEmpty)
    .option('--node <node>', `only what ran there: ${NODE}`, nonEmpty)
    .option('-n, --namespace <name>', 'only this namespace (default: all)', nonEmpty)
    .action(async (options: HistoryOptions) => (await import('../history.ts')).history(options));
}
