import { listOf, counted } from '../../../policies/errors.ts';
import { type Figures, figuresOf } from '../summary.ts';
import { letterOf, spell, type Run } from './tables.ts';
import { ensure } from '../../../policies/collections.ts';
import type { Attempt, Replay } from '../replay.ts';

/** The jobs that go to one queue under the first policy and to one under the second. */
interface Share {
  readonly queues: readonly [string, string];
  readonly figures: readonly [Figures, Figures];
}

/** Queues are matched by their jobs, not their names, since an alias can rename, merge or split them. */
function sharesOf(a: Replay, b: Replay): Share[] {
  const queueUnderB = new Map(b.attempts.map(({ job, queue }) => [job.row, queue]));
  const byQueues = new Map<string, { queues: [string, string]; underA: Attempt[]; underB: Attempt[] }>();
  const underB = new Map<number, Attempt[]>();
  for (const attempt of a.attempts) {
    const queues: [string, string] = [attempt.queue, queueUnderB.get(attempt.job.row) ?? attempt.queue];
    const share = ensure(byQueues, queues.join(' '), () => ({ queues, underA: [], underB: [] }));
    share.underA.push(attempt);
    underB.set(attempt.job.row, share.underB);
  }
  for (const attempt of b.attempts) underB.get(attempt.job.row)?.push(attempt);
  const figures = (attempts: readonly Attempt[]): Figures => figuresOf(attempts, new Map(), 0);
  return [...byQueues.values()].map((share) => ({
    queues: share.queues,
    figures: [figures(share.underA), figures(share.underB)],
  }));
}

const QUEUES_SHOWN = 12;
/** A smaller difference in the mean wait, as a fraction of the longer one, is a tie. */
const TIE = 0.01;

interface Lead {
  /** The index of the better policy. */
  readonly winner: number;
  readonly margin: string;
  /** Seconds of waiting saved in all, to put the largest difference first. */
  readonly weight: number;
}

/** A job that does not finish makes the mean wait look better, so those are counted first. */
function leadOf(a: Figures, b: Figures): Lead | undefined {
  const unfinished = ({ neverRan, outOfTime }: Figures): number => neverRan + outOfTime;
  const waitOf = ({ meanWaitSeconds }: Figures): number => meanWaitSeconds ?? 0;
  const byJobs = unfinished(a) - unfinished(b);
  const winner = (byJobs || waitOf(a) - waitOf(b)) > 0 ? 1 : 0;
  const [better, worse] = winner ? [b, a] : [a, b];
  const waits = `mean wait ${spell(better.meanWaitSeconds)} against ${spell(worse.meanWaitSeconds)}`;
  if (byJobs)
    return {
      winner,
      margin: `it finishes ${counted(Math.abs(byJobs), 'more job')}; ${waits}`,
      weight: Number.MAX_VALUE,
    };
  const saved = waitOf(worse) - waitOf(better);
  if (saved <= TIE * waitOf(worse)) return undefined;
  return { winner, margin: `${waits}, ${Math.round((100 * saved) / waitOf(worse))}% less`, weight: saved * a.jobs };
}

function compared(runs: readonly Run[], a: Run, b: Run): string[] {
  const shares = sharesOf(a.replay, b.replay);
  const leads = shares.flatMap(({ queues, figures }) => {
    const lead = leadOf(...figures);
    return lead ? { name: [...new Set(queues)].join(' → '), ...lead } : [];
  });
  const moved = shares.filter(({ queues: [from, to] }) => from !== to).map(({ queues }) => queues.join(' → '));
  const overall = leadOf(a.summary.total, b.summary.total);
  const nameOf = (index: number): string => `${letterOf(index)} (${runs[index]?.file})`;
  const wins = (index: number): number => leads.filter(({ winner }) => winner === index).length;
  const counts = (title: string, key: 'neverRan' | 'outOfTime' | 'evictions', rest = ''): string[] => {
    const underA = a.summary.total[key];
    const underB = b.summary.total[key];
    return underA + underB > 0 ? [`${title}: ${underA} under A, ${underB} under B.${rest}`] : [];
  };
  // A queue that loses by the better policy is the one that an operator must not miss.
  const isUpset = ({ winner }: Lead): number => Number(winner !== overall?.winner);
  leads.sort((x, y) => isUpset(y) - isUpset(x) || y.weight - x.weight);
  return [
    overall
      ? `${nameOf(overall.winner)} is better overall: ${overall.margin}.`
      : `${nameOf(0)} and ${nameOf(1)} are level overall: mean wait ${spell(a.summary.total.meanWaitSeconds)}.`,
    ...counts('Jobs that never ran', 'neverRan', ' The waits leave them out.'),
    ...counts('Jobs that ran out of time', 'outOfTime'),
    ...counts('Evictions', 'evictions'),
    ...(moved.length > 0 ? [`Under B, jobs go to another queue: ${listOf(moved, QUEUES_SHOWN)}.`] : []),
    ...(leads.length > 0 ? [`A serves ${counted(wins(0), 'queue')} better, and B ${wins(1)}:`] : []),
    ...leads.slice(0, QUEUES_SHOWN).map(({ name, winner, margin }) => `- ${name} under ${letterOf(winner)}: ${margin}`),
    ...(leads.length > QUEUES_SHOWN ? [`- and ${leads.length - QUEUES_SHOWN} more, in the table`] : []),
  ];
}

function alone({ summary: { total, queues } }: Run): string[] {
  const served = Object.entries(queues).filter(([, { meanWaitSeconds }]) => meanWaitSeconds !== null);
  const [name, worst] = served.sort(([, a], [, b]) => Number(b.meanWaitSeconds) - Number(a.meanWaitSeconds))[0] ?? [];
  const longest =
    served.length > 1 && worst?.meanWaitSeconds ? ` Queue ${name} waits longest: ${spell(worst.meanWaitSeconds)}.` : '';
  return [
    ...(worst ? [`A job waits ${spell(total.meanWaitSeconds)} on average.${longest}`] : []),
    ...(total.neverRan > 0 ? [`${counted(total.neverRan, 'job')} of ${total.jobs} never ran.`] : []),
    ...(total.outOfTime > 0 ? [`${counted(total.outOfTime, 'job')} of ${total.jobs} ran out of time.`] : []),
  ];
}

/** The answer that a report opens with, as lines. */
export function verdictOf(runs: readonly Run[]): string[] {
  const [a, b] = runs;
  return a ? (b ? compared(runs, a, b) : alone(a)) : [];
}
