import { ensure } from '../../../policies/collections.ts';
import { GATE, NODE, QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import { formatDuration } from '../../../policies/pods/duration.ts';
import { recordOf } from '../../../policies/workloads/pod-record.ts';
import { counted } from '../terminal/output.ts';
import { describeStart, together, type Start } from './start.ts';

/** What `why` says of one pod. */
export interface Answer {
  reason: string;
  figures: string;
  remedy: string;
  /** From 1, in its queue's line. */
  place?: number | undefined;
  /** With no place: it is not among this many at the head of the line. */
  placeAfter?: number | undefined;
}

export interface SharedAnswer extends Answer, Start {
  pods: string[];
  queue: string | undefined;
  /** Whether podgate holds these pods back. */
  gated: boolean;
  /** When the first of them reaches its run limit, or their broken gang is interrupted. RFC 3339. */
  endsAt?: string | undefined;
}

const answer = (reason: string, figures: string, remedy = ''): Answer => ({ reason, figures, remedy });

function outOfTime({ spec }: Pod): Answer {
  const seconds = spec?.activeDeadlineSeconds;
  return answer(
    'Finished',
    `it ran out of time: the kubelet ended it at its run limit${seconds ? ` of ${formatDuration(seconds * 1000)}` : ''}`,
    "The limit is the least of its max-runtime, its activeDeadlineSeconds and its queue's maxRuntime. Raise it, or save checkpoints.",
  );
}

/** The answer for a pod that podgate does not hold back, which the pod itself gives. */
export function pastTheGate(pod: Pod): Answer | undefined {
  const { outcome, deletedAt, evictedFor, interruptedBy, gated, gates, scheduled, started, queue } = recordOf(pod);
  if (outcome === 'outOfTime') return outOfTime(pod);
  if (outcome) return answer('Finished', `its phase is ${pod.status?.phase}`);
  if (deletedAt !== undefined)
    return answer('Terminating', (evictedFor ?? interruptedBy) ? 'podgate evicted it' : 'it is being deleted');
  if (gated) return undefined;
  const lead = queue === '' ? `it has no label ${QUEUE}, so podgate does not hold it` : 'podgate has released it';
  if (started) return answer('Running', lead);
  if (scheduled) {
    const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
    const [cause] = [...initContainerStatuses, ...containerStatuses].flatMap(
      ({ state }) => state?.waiting?.reason ?? [],
    );
    return answer('Starting', `${lead}; it is on node ${pod.spec?.nodeName}${cause ? ` (${cause})` : ''}`);
  }
  const [gate] = gates.filter((name) => name !== GATE);
  if (gate) return answer('OtherGate', `${lead}; it has the gate ${gate}`, 'Its controller must remove that gate.');
  return schedulersAnswer(pod, lead);
}

function schedulersAnswer(pod: Pod, lead: string): Answer {
  const verdict = pod.status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  // The API server's own SchedulingGated condition stays until the scheduler first tries the pod.
  if (!verdict || verdict.reason === 'SchedulingGated') {
    return answer('Released', `${lead}; the scheduler has not tried it yet`, 'If this lasts, check the scheduler.');
  }
  const pin = pod.metadata?.annotations?.[NODE];
  if (pin !== undefined) {
    const figures = `${lead} to node ${pin}, which cannot take it now; the scheduler says: ${verdict.message ?? verdict.reason}`;
    return answer(
      'PinLost',
      figures,
      `A pin cannot be undone. If this lasts, ${recordOf(pod).owner ? 'podgate has the pod made again' : 'delete the pod and create it again'}.`,
    );
  }
  return answer(
    'Unschedulable',
    `${lead}; the scheduler says: ${verdict.message ?? verdict.reason}`,
    'It starts when a node suits it.',
  );
}

/** Pods with the same answer are told once, at their best place. Those that wait come first. */
export function fold(answers: readonly SharedAnswer[]): SharedAnswer[] {
  const rank = ({ place }: Answer): number => place ?? Number.MAX_SAFE_INTEGER;
  const folded = new Map<string, { first: SharedAnswer; all: SharedAnswer[] }>();
  for (const each of [...answers].sort((a, b) => Number(b.gated) - Number(a.gated) || rank(a) - rank(b))) {
    const key = JSON.stringify([each.queue, each.reason, each.figures, each.remedy]);
    ensure(folded, key, () => ({ first: each, all: [] })).all.push(each);
  }
  return [...folded.values()].map(({ first, all }) => ({
    ...first,
    ...together(all),
    endsAt: all.flatMap(({ endsAt }) => endsAt ?? []).sort()[0],
    pods: all.flatMap(({ pods }) => pods),
  }));
}

export function describeAnswer(shared: SharedAnswer, now: number): string[] {
  const { pods, queue, reason, figures, remedy, place, placeAfter, endsAt } = shared;
  const names = pods.slice(0, 3).join(', ') + (pods.length > 3 ? ` and ${counted(pods.length - 3, 'other')}` : '');
  const rows = [
    [pods.length > 1 ? 'Pods' : 'Pod', names],
    ['Queue', queue],
    ['Reason', reason],
    ['Details', figures],
    ['Place', place ? `${place} in line` : placeAfter ? `behind the first ${placeAfter} in line` : ''],
    ['Starts', describeStart(shared, now)],
    ['Left', endsAt && `${formatDuration(Math.max(0, Date.parse(endsAt) - now))}, until ${endsAt}`],
    ['Next', remedy],
  ];
  return rows.filter(([, text]) => text).map(([label, text]) => `${`${label}:`.padEnd(10)}${text}`);
}
