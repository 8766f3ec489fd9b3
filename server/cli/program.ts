import { createRequire } from 'node:module';
import { Argument, Command, InvalidArgumentError } from 'commander';
import type { AdoptOptions } from './adopt.ts';
import { EXIT } from './exit.ts';
import type { ImportOptions } from './import.ts';
import { clusterCommand, nonEmpty, port, reportingCommand } from './options.ts';
import { addPolicyCommands } from './policy-commands.ts';
import type { ReleaseOptions } from './release.ts';
import type { ServeOptions } from './serve.ts';
import { untilSignalled } from './signals.ts';
import { addSimulate } from './simulate-command.ts';
import { addUi } from './ui-command.ts';
import type { UninstallOptions } from './uninstall.ts';
import { addWhyAndStatus } from './why-commands.ts';

// Each command's code is imported when it runs, so that `--help` loads none of it.

function seconds(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 600) return Number(text);
  throw new InvalidArgumentError('Write whole seconds from 0 to 600.');
}

export function program(): Command {
  const load: (name: string) => { version: string } = createRequire(import.meta.url);
  const podgate = new Command('podgate')
    .description('Makes Kubernetes pods wait their turn for quota.')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.done : EXIT.usage))
    .version(load('podgate/package.json').version);

  clusterCommand(podgate, 'serve')
    .description('run the admission webhook and the quota engine')
    .option('--namespace <name>', 'the namespace that podgate is installed in', 'podgate-system')
    .option('--host <ip>', 'the address that both ports bind (default: every address)')
    .option('--port <port>', 'the TLS port for admission reviews', port, 9443)
    .option('--health-port <port>', 'the port for /healthz and /readyz', port, 8080)
    .option('--cert-dir <folder>', 'serve tls.crt and tls.key from this folder, and leave caBundle alone')
    .action(async (options: ServeOptions) => {
      const signalled = untilSignalled();
      await (await import('./serve.ts')).serve(options, signalled);
    });

  addWhyAndStatus(podgate);
  addUi(podgate);

  reportingCommand(podgate, 'release')
    .description('let waiting pods run now, whatever the quota; works while podgate is down')
    .argument('[pod...]', 'the pods to release')
    .option('-n, --namespace <name>', "the pods' namespace (default: the context's for named pods, else all)", nonEmpty)
    .option('--queue <name>', 'release every pod that waits in this queue', nonEmpty)
    .option('--all', "release every pod that has podgate's gate")
    .option('--dry-run', 'show what would happen, and change nothing', false)
    .action(async (names: string[], options: ReleaseOptions, command: Command) => {
      const choices = [names.length > 0, options.queue !== undefined, options.all].filter(Boolean);
      if (choices.length !== 1) command.error('error: give exactly one of pod names, --queue and --all');
      await (await import('./release.ts')).release(names, options);
    });

  reportingCommand(podgate, 'adopt')
    .description('charge pods that were running before podgate came, without restarting them')
    .argument('[pod...]', 'the pods to adopt (default: each that would be queued if it were created now)')
    .option('-n, --namespace <name>', "the pods' namespace (default: the context's for named pods, else all)", nonEmpty)
    .option('--queue <name>', "the queue for pods that name none (default: their namespace's default-queue)", nonEmpty)
    .option('--dry-run', 'show what would happen, and change nothing', false)
    .action(async (names: string[], options: AdoptOptions, command: Command) => {
      if (options.queue !== undefined && options.namespace === undefined && names.length === 0)
        command.error('error: with --queue, give --namespace or pod names');
      await (await import('./adopt.ts')).adopt(names, options);
    });

  reportingCommand(podgate, 'uninstall')
    .description("delete podgate's webhooks, then release every waiting pod")
    .option('--podgate-namespace <name>', 'refuse unless podgate is installed here (default: wherever it is)', nonEmpty)
    .option('--settle <seconds>', 'how long to wait for pods that were being created', seconds, 10)
    .option('--dry-run', 'show what would happen, and change nothing', false)
    .action(async (options: UninstallOptions) => (await import('./uninstall.ts')).uninstall(options));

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

  addPolicyCommands(podgate);
  addSimulate(podgate);

  return podgate;
}
