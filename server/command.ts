import { createRequire } from 'node:module';
import { Command, InvalidArgumentError } from 'commander';
import { EXIT } from './exit.ts';
import type { ServeOptions } from './serve.ts';
import { untilSignalled } from './signals.ts';

export function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError('Write a port from 0 to 65535.');
}

export const clusterCommand = (parent: Command, name: string): Command =>
  parent
    .command(name)
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: as kubectl, or the cluster that it runs in)')
    .option('--context <name>', "the kubeconfig's context to use");

/** `podgate` with `serve` as its one command. The tools add theirs to it. */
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
    .option('--health-port <port>', 'the port for /healthz, /readyz and /metrics', port, 8080)
    .option('--cert-dir <folder>', 'serve tls.crt and tls.key from this folder, and leave caBundle alone')
    .action(async (options: ServeOptions) => {
      const signalled = untilSignalled();
      await (await import('./serve.ts')).serve(options, signalled);
    });
  return podgate;
}
