import { pauseOf } from '../config/pause.ts';
import type { QueuePolicy } from '../config/policy.ts';
import { quote } from '../errors.ts';
import type { Candidate } from '../order/candidate.ts';
import type { Queue } from '../quota/queue.ts';
import { timeOf } from '../pods/time.ts';
import { wait, type Wait } from '../published/reasons.ts';

/** `name` is what the pod calls the queue, which may be an alias. */
function describePause(queue: QueuePolicy, name: string, flavor?: string): string | undefined {
  const pause = pauseOf(queue, flavor);
  if (!pause) return undefined;
  const where =
    pause.queue === queue
      ? `queue ${quote(name)}`
      : `queue ${quote(pause.queue.name)}, which ${quote(name)} is part of,`;
  const what = flavor === undefined ? where : `flavor ${quote(flavor)} of ${where}`;
  return `${what} is paused${pause.because ? ` (${pause.because})` : ''}`;
}

const paused = (figures: string, until = Infinity): Wait =>
  wait('QueuePaused', figures, until < Infinity ? `It resumes at ${timeOf(until)}.` : 'An operator must resume it.');

export function pausedQueue(queue: QueuePolicy, name: string): Wait | undefined {
  const figures = queue.enforce && queue.paused ? describePause(queue, name) : undefined;
  return figures === undefined ? undefined : paused(figures, pauseOf(queue)?.until);
}

/** The wait for the paused flavors that these choices could run in, if there are any. */
export function pausedFlavors(choices: readonly Candidate[], queue: Queue, name: string): Wait | undefined {
  const flavors = choices.flatMap(({ possible, parts }) =>
    possible ? parts.flatMap(({ flavor }) => flavor ?? []) : [],
  );
  const figures = [...new Set(flavors)].flatMap((flavor) => describePause(queue.policy, name, flavor) ?? []);
  return figures.length > 0 ? paused(figures.slice(0, 2).join('; ')) : undefined;
}
