import { setTimeout as sleep } from 'node:timers/promises';
import { noSuchQueue } from '../../policies/errors.ts';
import type { Status } from '../../policies/published/status.ts';
import { withClient } from '../../server/kube/client.ts';
import { messageOf } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { readPublished } from './cluster/status-source.ts';
import { coloured, describeStatus, wantsColour } from './status/view.ts';
import { EXIT } from '../../server/exit.ts';
import { plain, render, type OutputOptions } from './terminal/output.ts';
import { delayOfAnswers, describeDelay } from './cluster/leader.ts';
import { leftAt } from '../../policies/published/calendar.ts';

export interface StatusOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  watch: boolean;
}

/** The leader writes no more often than this, and the ages on a terminal tick at the same pace. */
const POLL_MS = 1000;
const CLEAR_SCREEN = '\x1b[H\x1b[J';

/** The status with what its budgets have left at this time. */
function asOf(status: Status, now: number): Status {
  const at = new Date(now).toISOString();
  const queues = status.queues.map(({ budgets, ...queue }) => ({
    ...queue,
    budgets: budgets?.map((budget) => ({ ...budget, left: leftAt(budget, now), at })),
  }));
  return { ...status, queues };
}

function show(status: Status, options: StatusOptions): string {
  const text = render(
    { data: asOf(status, Date.now()), lines: describeStatus(status, Date.now()), complete: true },
    options,
  );
  return options.output === 'text' && wantsColour(process.stdout.isTTY, process.env) ? coloured(text) : text;
}

/** A terminal is redrawn. A pipe gets each change once: a table, or one line of JSON. */
async function follow(first: Status, read: () => Promise<Status>, options: StatusOptions): Promise<never> {
  const redraws = options.output === 'text' && process.stdout.isTTY && process.env.TERM !== 'dumb';
  let shown: string | undefined;
  for (let latest: Status | string = first; ; latest = await sleep(POLL_MS).then(read).catch(messageOf)) {
    const json = JSON.stringify(latest);
    if (typeof latest === 'string') {
      if (json !== shown) process.stderr.write(`podgate: ${plain(latest)} (trying again)\n`);
    } else if (redraws) process.stdout.write(CLEAR_SCREEN + show(latest, options));
    else if (json !== shown)
      process.stdout.write(`${options.output === 'json' ? plain(json) : show(latest, options)}\n`);
    shown = json;
  }
}

/** The part of a status that is about one queue and its descendants. */
function under(name: string, all: Status): Status {
  const parents = new Map(all.queues.map((queue) => [queue.name, queue.parent]));
  if (!parents.has(name)) throw new Error(noSuchQueue('status', name, parents.keys()));
  const isUnder = (one: string | undefined): boolean =>
    one !== undefined && (one === name || isUnder(parents.get(one)));
  const queues = all.queues.filter((queue) => isUnder(queue.name));
  return { ...all, queues: queues.map((queue) => (queue.name === name ? { ...queue, parent: undefined } : queue)) };
}

export async function status(queue: string | undefined, options: StatusOptions): Promise<void> {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
    process.exit(EXIT.done);
  });
  await withClient(options, async (client) => {
    const home = await homeOf(client, options);
    const read = async (): Promise<Status> => {
      const all = (await readPublished(client, home)).status;
      return queue === undefined ? all : under(queue, all);
    };
    for (const note of describeDelay(await delayOfAnswers(client, home))) process.stderr.write(`podgate: ${note}\n`);
    if (!options.watch) return void process.stdout.write(show(await read(), options));
    for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(EXIT.done));
    await follow(await read(), read, options);
  });
}
