import { Argument, Option, type Command } from 'commander';
import { DATE_ORDERS, TIME_UNITS } from '../simulate/trace/date-choices.ts';
import { DECIMAL_MARKS } from '../simulate/trace/numbers.ts';
import { clusterCommand, port, program as serverProgram } from '../../server/command.ts';
import type { Shell } from './completion.ts';
import type { DoctorOptions } from './doctor.ts';
import type { ImportOptions } from './import.ts';
import type { ApplyOptions } from './policy-apply.ts';
import type { DiffOptions } from './policy-diff.ts';
import type { GetOptions } from './policy-get.ts';
import type { SuggestOptions } from './policy-suggest.ts';
import { addOverrides } from './program/overrides.ts';
import { addRecords } from './program/records.ts';
import { addWorkCommands } from './program/work.ts';
import { DRY_RUN, HOME, outputOption, POLICY_FILE, reportingCommand } from './program/shared.ts';
import type { SimulateOptions } from './simulate.ts';
import type { StatusOptions } from './status.ts';
import { columns, nonEmpty, oneOrTwoPolicies, seconds } from './terminal/flags.ts';
import type { OutputOptions } from './terminal/output.ts';
import type { UiOptions } from './ui.ts';

// Every command but `serve` is declared here, or in program/. An action imports the file of its command's name only when it runs,
// so that no command loads another's code.

function addStatus(podgate: Command): void {
  reportingCommand(podgate, 'status')
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .description('show the queue tree with its usage, borrowing, lending and waiting work')
    .argument('[queue]', 'only this queue and its descendants')
    .option('-w, --watch', 'keep showing it as it changes', false)
    .action(async (queue: string | undefined, options: StatusOptions) =>
      (await import('./status.ts')).status(queue, options),
    );
}

function addUi(podgate: Command): void {
  clusterCommand(podgate, 'ui')
    .description('serve a live, read-only page of queues and waiting pods on 127.0.0.1')
    .option('-n, --namespace <name>', "list only this namespace's pods (default: all, or else the context's)", nonEmpty)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .option('--port <port>', 'the port to serve on, or 0 for any free one', port, 8642)
    .action(async (options: UiOptions) => (await import('./ui.ts')).ui(options));
}

function addDoctor(podgate: Command): void {
  reportingCommand(podgate, 'doctor')
    .description('check an install from outside, and say how to mend what is wrong; changes nothing')
    .option('-n, --namespace <name>', "where to try a dry-run pod (default: the context's)", nonEmpty)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .action(async (options: DoctorOptions) => (await import('./doctor.ts')).doctor(options));
}

function addImport(podgate: Command): void {
  clusterCommand(podgate, 'import')
    .description("turn Kueue's objects into a policy, and list what will differ")
    .addArgument(new Argument('<from>', 'what to import from').choices(['kueue']))
    .argument('[file...]', 'YAML or JSON manifests, or - for standard input (default: read the cluster)')
    .option('--out <file>', 'write the policy here (default: standard output)', nonEmpty)
    .action(async (_from: string, files: string[], options: ImportOptions, command: Command) => {
      if (files.length > 0 && (options.kubeconfig ?? options.context) !== undefined) {
        command.error('error: give files or a cluster, not both');
      }
      await (await import('./import.ts')).importFromKueue(files, options);
    });
}

function addPolicy(podgate: Command): void {
  const policy = podgate.command('policy').description('read, try and apply the policy');

  clusterCommand(policy, 'suggest')
    .description('print a first policy, which only observes, from the cluster as it is; needs no install')
    .option(
      '--by <label>',
      'a queue for each value of this label of namespaces (default: one for each namespace)',
      nonEmpty,
    )
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .action(async (options: SuggestOptions) => (await import('./policy-suggest.ts')).suggest(options));

  policy
    .command('check')
    .description('validate a policy, with no cluster')
    .argument('<file>', POLICY_FILE, nonEmpty)
    .addOption(outputOption())
    .action(async (file: string, options: OutputOptions) =>
      (await import('./policy-check.ts')).checkPolicy(file, options),
    );

  reportingCommand(policy, 'diff')
    .description('show what a policy changes for each queue, and the pods that it would release, block or evict')
    .argument('<file>', POLICY_FILE, nonEmpty)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .action(async (file: string, options: DiffOptions) => (await import('./policy-diff.ts')).diffPolicy(file, options));

  clusterCommand(policy, 'get')
    .description("print the cluster's policy as it was written")
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .action(async (options: GetOptions) => (await import('./policy-get.ts')).getPolicy(options));

  reportingCommand(policy, 'apply')
    .description('check a policy, show what it changes, write it, and wait until it is in force')
    .argument('<file>', POLICY_FILE, nonEmpty)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .option('--timeout <seconds>', 'how long to wait for it to be in force', seconds, 30)
    .option('--dry-run', DRY_RUN, false)
    .action(async (file: string, options: ApplyOptions) =>
      (await import('./policy-apply.ts')).applyPolicy(file, options),
    );

  policy
    .command('schema')
    .description("print the policy's JSON Schema, for editors")
    .action(async () => (await import('./policy-schema.ts')).printSchema());
}

function addSimulate(podgate: Command): void {
  podgate
    .command('simulate')
    .description('replay a trace of jobs under a policy, in virtual time; needs no cluster')
    .requiredOption('--policy <file>', 'a policy or its ConfigMap; give it twice to compare two', oneOrTwoPolicies)
    .requiredOption(
      '--trace <file>',
      'a CSV file with a row for each job, or what sacct -P prints; - is standard input',
    )
    .option('--nodes <file>', 'for placement and percentages: kubectl get nodes -o json, or a YAML list of pools')
    .option(
      '--columns <list>',
      'FIELD=COLUMN,... for queue, submit, duration, size, priority, topology, limit, user and resources',
      columns,
    )
    .addOption(new Option('--decimal <mark>', "the trace's decimal mark, where it is unclear").choices(DECIMAL_MARKS))
    .addOption(new Option('--dates <order>', 'day or month first, where it is unclear').choices(DATE_ORDERS))
    .addOption(new Option('--times <unit>', 'what a submit time counts, where it is unclear').choices(TIME_UNITS))
    .option('--html <file>', 'also write a self-contained report with plots')
    .addOption(outputOption())
    .action(async (options: SimulateOptions) => (await import('./simulate.ts')).simulate(options));
}

function addCompletion(podgate: Command): void {
  podgate
    .command('completion')
    .description('print the script that completes commands and flags in a shell')
    .addArgument(new Argument('<shell>', 'the shell to print it for').choices(['bash', 'zsh', 'fish']))
    .argument('[word...]', 'for the script itself: after --, a command line to complete')
    .action(async (shell: Shell, words: string[]) =>
      (await import('./completion.ts')).completion(podgate, shell, words),
    );
}

export function program(): Command {
  const podgate = serverProgram();
  const commands = [
    addWorkCommands,
    addStatus,
    addRecords,
    addUi,
    addDoctor,
    addOverrides,
    addImport,
    addPolicy,
    addSimulate,
    addCompletion,
  ];
  for (const add of commands) add(podgate);
  return podgate;
}
