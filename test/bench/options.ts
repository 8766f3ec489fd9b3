import { Command, InvalidArgumentError, Option } from 'commander';
import { nonEmpty } from '../../tools/commands/terminal/flags.ts';
import { comparisons } from './scenarios.ts';

const compared = [...Object.keys(comparisons), 'jobs', 'job-drain'];
const all = [
  ...compared,
  'placement',
  'replay',
  'evictions',
  'queues',
  'backlog',
  'parked',
  'largest',
  'history',
  'commands',
  'engine',
  'nodes',
  'stalls',
  'sharing',
];

function scenarios(text: string) {
  const names = text.split(',');
  if (names.every((name) => all.includes(name))) return names;
  throw new InvalidArgumentError(`Choose from ${all.join(', ')}.`);
}

function rounds(text: string) {
  if (/^[1-9]\d?$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Write a whole number from 1 to 99.');
}

function scale(text: string) {
  if (Number(text) > 0 && Number(text) <= 1) return Number(text);
  throw new InvalidArgumentError('Write a number above 0 and at most 1.');
}

export function readOptions() {
  const kueueHelp = 'drive a Kueue that already runs, in place of podgate';
  const command = new Command('make bench')
    .usage("BENCH='[options]'")
    .description('Measures podgate against the least that a scheduling gate can cost. See test/bench/README.md.')
    .option('--only <a,b>', `some of ${all.join(', ')}`, scenarios)
    .option('--rounds <n>', 'how often to measure each figure', rounds, 3)
    .option('--scale <fraction>', "shrink every scenario but the engine's, for a smoke test", scale, 1)
    .option('--json <file>', 'also write the figures to this file', nonEmpty)
    .option('--profile <dir>', 'save a V8 CPU profile of podgate in a burst, and print its top', nonEmpty)
    .addOption(new Option('--kueue', kueueHelp).conflicts('profile'))
    .option('--kubeconfig <file>', 'the cluster for --kueue', nonEmpty)
    .parse();
  const { kueue, kubeconfig, only = kueue ? compared : all, ...rest } = command.opts();
  if (Boolean(kueue) !== Boolean(kubeconfig))
    command.error('error: give --kueue and --kubeconfig together, or neither');
  if (kueue && !only.every((name) => compared.includes(name))) {
    command.error(`error: with --kueue, choose --only from ${compared.join(', ')}`);
  }
  return { ...rest, kubeconfig, only };
}
