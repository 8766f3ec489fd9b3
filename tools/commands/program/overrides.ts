import type { Command } from 'commander';
import type { AdoptOptions } from '../adopt.ts';
import type { EvictOptions } from '../evict.ts';
import type { ReleaseOptions } from '../release.ts';
import { nonEmpty, seconds } from '../terminal/flags.ts';
import type { UninstallOptions } from '../uninstall.ts';
import { DRY_RUN, HOME, NODE, PODS_NAMESPACE, reportingCommand } from './shared.ts';

// The commands with which an operator acts on pods directly, outside their turn.

function addRelease(podgate: Command): void {
  reportingCommand(podgate, 'release')
    .description('let waiting pods run now, whatever the quota; works while podgate is down')
    .argument('[pod...]', 'the pods to release, or workloads as in job/train')
    .option('-n, --namespace <name>', PODS_NAMESPACE, nonEmpty)
    .option('--queue <name>', 'release every pod that waits in this queue', nonEmpty)
    .option('--all', "release every pod that has podgate's gate")
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .option('--dry-run', DRY_RUN, false)
    .action(async (names: string[], options: ReleaseOptions, command: Command) => {
      const choices = [names.length > 0, options.queue !== undefined, options.all].filter(Boolean);
      if (choices.length !== 1) command.error('error: give exactly one of pod names, --queue and --all');
      await (await import('../release.ts')).release(names, options);
    });
}

function addEvict(podgate: Command): void {
  reportingCommand(podgate, 'evict')
    .description('drain a queue or some nodes through the Eviction API, so that disruption budgets hold')
    .option('--queue <name>', 'evict what is charged to this queue or its descendants', nonEmpty)
    .option('--node <node>', `evict what runs there, and the rest of its gang: ${NODE}`, nonEmpty)
    .option('--flavor <name>', 'only the pods that hold this flavor', nonEmpty)
    .option('-n, --namespace <name>', "only this namespace's pods (default: all)", nonEmpty)
    .option('--podgate-namespace <name>', HOME, nonEmpty)
    .option('--dry-run', DRY_RUN, false)
    .action(async (options: EvictOptions, command: Command) => {
      if ((options.queue ?? options.node) === undefined) command.error('error: give --queue, --node or both');
      await (await import('../evict.ts')).evict(options);
    });
}

function addAdopt(podgate: Command): void {
  reportingCommand(podgate, 'adopt')
    .description('charge pods that were running before podgate came, without restarting them')
    .argument(
      '[pod...]',
      'pods, or workloads as in job/train (default: each that would be queued if it were created now)',
    )
    .option('-n, --namespace <name>', PODS_NAMESPACE, nonEmpty)
    .option('--queue <name>', "the queue for pods that name none (default: their namespace's default-queue)", nonEmpty)
    .option('--resume', 'also resume the workloads that Kueue left suspended, so that their pods queue')
    .option('--dry-run', DRY_RUN, false)
    .action(async (names: string[], options: AdoptOptions, command: Command) => {
      if (options.queue !== undefined && options.namespace === undefined && names.length === 0)
        command.error('error: with --queue, give --namespace or pod names');
      await (await import('../adopt.ts')).adopt(names, options);
    });
}

function addUninstall(podgate: Command): void {
  reportingCommand(podgate, 'uninstall')
    .description("delete podgate's webhooks, then release every waiting pod")
    .option('--podgate-namespace <name>', 'refuse unless podgate is installed here (default: wherever it is)', nonEmpty)
    .option('--settle <seconds>', 'how long to wait for pods that were being created', seconds, 10)
    .option('--dry-run', DRY_RUN, false)
    .action(async (options: UninstallOptions) => (await import('../uninstall.ts')).uninstall(options));
}

export function addOverrides(podgate: Command): void {
  for (const add of [addRelease, addEvict, addAdopt, addUninstall]) add(podgate);
}
