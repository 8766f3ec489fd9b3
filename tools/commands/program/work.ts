import { InvalidArgumentError, Option, type Command } from 'commander';
import { HOLD, PRIORITY } from '../../../policies/keys.ts';
import type { AnnotateOptions } from '../annotate.ts';
import type { Target } from '../cluster/target.ts';
import type { ListOptions } from '../list.ts';
import { nonEmpty, target } from '../terminal/flags.ts';
import type { WhyOptions } from '../why.ts';
import { HOME, NODE, outputOption, reportingCommand } from './shared.ts';
import { clusterCommand } from '../../../server/command.ts';

// The commands for people who submit work.

const TARGET = "a pod's or a workload's name, KIND/NAME as in job/train, or KIND NAME";

const workCommand = (podgate: Command, name: string, description: string): Command =>
  reportingCommand(podgate, name)
    .description(description)
    .option('-n, --namespace <name>', "its namespace (default: the context's)", nonEmpty);

function targetIn([first = '', second, extra]: readonly string[], command: Command): Target {
  if (extra !== undefined) command.error(`error: give one target: ${TARGET}`);
  try {
    return target(first, second);
  } catch (error) {
    if (!(error instanceof InvalidArgumentError)) throw error;
    return command.error(`error: ${error.message}`);
  }
}

function addList(podgate: Command): void {
  clusterCommand(podgate, 'list')
    .description('list the work that runs and waits, in order of turn')
    .option('-n, --namespace <name>', "the namespace to list (default: the context's)", nonEmpty)
    .addOption(new Option('-A, --all-namespaces', 'list every namespace').conflicts('namespace'))
    .option('--queue <name>', 'only this queue and its descendants', nonEmpty)
    .option('--user <name>', "only this user's work", nonEmpty)
    .option('--node <node>', `only work with a pod there: ${NODE}`, nonEmpty)
    .addOption(new Option('--waiting', 'only work with a pod that waits').conflicts('running'))
    .option('--running', 'only work with a pod that is released')
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .addOption(outputOption().choices(['text', 'wide', 'json']))
    .action(async (options: ListOptions) => (await import('../list.ts')).list(options));
}

export function addWorkCommands(podgate: Command): void {
  addList(podgate);

  workCommand(podgate, 'why', 'say why a pod waits, its place in line, and what would end the wait')
    .argument('<target...>', TARGET)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .action(async (words: string[], options: WhyOptions, command: Command) => {
      const asked = targetIn(words, command);
      await (await import('../why.ts')).why(asked, options);
    });

  for (const [name, value, description] of [
    ['hold', 'true', 'keep waiting work from starting; it keeps its age, and holds up nobody'],
    ['unhold', 'false', 'let held work go on waiting its turn'],
  ] as const) {
    workCommand(podgate, name, description)
      .argument('<target...>', TARGET)
      .action(async (words: string[], options: AnnotateOptions, command: Command) => {
        const asked = targetIn(words, command);
        await (await import('../annotate.ts')).annotate(asked, HOLD, value, options);
      });
  }

  workCommand(podgate, 'prioritize', 'change the priority of waiting work; higher goes first')
    .usage('[options] <target...> <priority>')
    .argument('<target...>', `${TARGET}; then the priority`)
    .action(async (words: string[], options: AnnotateOptions, command: Command) => {
      const priority = words.at(-1) ?? '';
      if (words.length < 2 || !/^[+-]?\d+$/.test(priority))
        command.error('error: end with the priority, a whole number, as in: podgate prioritize job/train 100');
      const asked = targetIn(words.slice(0, -1), command);
      await (await import('../annotate.ts')).annotate(asked, PRIORITY, priority, options);
    });
}
