import type { Command } from 'commander';
import { clusterCommand, nonEmpty, port } from './options.ts';
import type { UiOptions } from './ui.ts';

export function addUi(podgate: Command): void {
  clusterCommand(podgate, 'ui')
    .description('serve a live, read-only page of queues and waiting pods on 127.0.0.1')
    .option('-n, --namespace <name>', "list only this namespace's pods (default: all, or else the context's)", nonEmpty)
    .option('--podgate-namespace <name>', 'where podgate is installed (default: found, or podgate-system)', nonEmpty)
    .option('--port <port>', 'the port to serve on, or 0 for any free one', port, 8642)
    .action(async (options: UiOptions) => (await import('./ui.ts')).ui(options));
}
