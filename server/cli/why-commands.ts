import { InvalidArgumentError, type Command } from 'commander';
import { nonEmpty, reportingCommand } from './options.ts';
import type { StatusOptions } from './status/status.ts';
import type { Target } from './why/target.ts';
import type { WhyOptions } from './why/why.ts';

function target(text: string): Target {
  const [, kind = 'pod', name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(text) ?? [];
  if (name !== undefined) return { kind, name };
  throw new InvalidArgumentError("Write a pod's name, or KIND/NAME as in job/train.");
}

export function addWhyAndStatus(podgate: Command): void {
  const observing = (name: string): Command =>
    reportingCommand(podgate, name).option(
      '--podgate-namespace <name>',
      'where podgate is installed (default: where its webhooks point, or podgate-system)',
      nonEmpty,
    );

  observing('why')
    .description('say why a pod waits, its place in line, and what would end the wait')
    .argument('<pod>', "a pod's name, or a workload as in job/train", target)
    .option('-n, --namespace <name>', "the pod's namespace (default: the context's)", nonEmpty)
    .action(async (asked: Target, options: WhyOptions) => (await import('./why/why.ts')).why(asked, options));

  observing('status')
    .description('show the queue tree with its usage, borrowing and waiting work')
    .option('-w, --watch', 'keep showing it as it changes', false)
    .action(async (options: StatusOptions) => (await import('./status/status.ts')).status(options));
}
