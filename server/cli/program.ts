import { createRequire } from 'node:module';
import { Command, InvalidArgumentError } from 'commander';
import type { ServeOptions } from './serve.ts';

// Each command's code is imported when it runs, so that `--help` loads none of it.

function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError('Write a port from 0 to 65535.');
}

function clusterCommand(parent: Command, name: string): Command {
  return parent
    .command(name)
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: as kubectl, or the cluster that it runs in)')
    .option('--context <name>', "the kubeconfig's context to use");
}

export function program(): Command {
  const load: (name: string) => { version: string } = createRequire(import.meta.url);
  const podgate = new Command('podgate')
    .description('Makes Kubernetes pods wait their turn for quota.')
    .version(load('podgate/package.json').version);

  clusterCommand(podgate, 'serve')
    .description('run the admission webhook and the quota engine')
    .option('--namespace <name>', 'the namespace that podgate is installed in', 'podgate-system')
    .option('--host <ip>', 'the address that both ports bind (default: every address)')
    .option('--port <port>', 'the TLS port for admission reviews', port, 9443)
    .option('--health-port <port>', 'the port for /healthz and /readyz', port, 8080)
    .action(async (options: ServeOptions) => (await import('./serve.ts')).serve(options));

  return podgate;
}
