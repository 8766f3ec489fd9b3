import type { Command } from 'commander';
import { nonEmpty, outputOption, reportingCommand } from './options.ts';
import type { OutputOptions } from './output.ts';
import type { DiffOptions } from './policy-diff.ts';

const FILE = 'a policy or its ConfigMap, or - for standard input';

export function addPolicyCommands(podgate: Command): void {
  const policy = podgate.command('policy').description('try a policy before it is applied');

  policy
    .command('check')
    .description('validate a policy, with no cluster')
    .argument('<file>', FILE, nonEmpty)
    .addOption(outputOption())
    .action(async (file: string, options: OutputOptions) =>
      (await import('./policy-check.ts')).checkPolicy(file, options),
    );

  reportingCommand(policy, 'diff')
    .description("list the cluster's pods that a policy would release, block or evict")
    .argument('<file>', FILE, nonEmpty)
    .option('--podgate-namespace <name>', 'where podgate is installed (default: where its webhooks point)', nonEmpty)
    .action(async (file: string, options: DiffOptions) => (await import('./policy-diff.ts')).diffPolicy(file, options));

  policy
    .command('schema')
    .description("print the policy's JSON Schema, for editors")
    .action(async () => {
      process.stdout.write((await import('../../policies/config/editor-schema.ts')).editorSchema());
    });
}
