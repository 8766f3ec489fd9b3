import { ensure } from '../../../policies/collections.ts';
import { listOf, counted } from '../../../policies/errors.ts';
import { GATE } from '../../../policies/keys.ts';
import type { Pod, PodSpec } from '../../../policies/kubernetes.ts';
import type { Answer } from '../../work/answers.ts';
import { describeStart, together } from '../../work/start.ts';
import type { Workload } from './unlimited.ts';
import { formatDuration } from '../../../policies/pods/time.ts';

/** An answer of `why -o json`. */
export interface SharedAnswer extends Omit<Answer, 'unlimited' | 'isShared'> {
  pods: string[];
  /** For parked work, how many pods it will make. */
  parkedPods?: number | undefined;
  /** Whether podgate holds these pods back. */
  gated: boolean;
  /** When the first of them reaches its run limit, or their broken gang is interrupted. RFC 3339. */
  endsAt?: string | undefined;
  /** Those of the workloads without a run limit in its way that the caller may list. */
  unlimited?: Workload[] | undefined;
}

/** The leader publishes no name that a tenant chose. */
function withNames(answer: Answer, { schedulingGates = [], resourceClaims = [] }: Partial<PodSpec> = {}): Answer {
  const gates = schedulingGates.map(({ name }) => name);
  const byReason: Record<string, string[] | undefined> = {
    OtherGate: gates.includes(GATE) ? gates.filter((name) => name !== GATE) : [],
    AwaitingClaim: resourceClaims.flatMap((claim) => claim.resourceClaimName ?? claim.resourceClaimTemplateName ?? []),
  };
  const names = byReason[answer.reason] ?? [];
  return names.length > 0 ? { ...answer, figures: `${answer.figures}; it names ${listOf(names)}` } : answer;
}

/** What the pod itself adds to the figures of its answer. */
export function withDetails(answer: Answer, { spec, status }: Pod): Answer {
  const { reason, figures } = answer;
  if (reason === 'Finished' && status?.reason === 'DeadlineExceeded') {
    const limit = spec?.activeDeadlineSeconds ? ` of ${formatDuration(1000 * spec.activeDeadlineSeconds)}` : '';
    const remedy =
      "The limit is the least of its max-runtime, its activeDeadlineSeconds and its queue's maxRuntime. Raise it, or save checkpoints.";
    return { reason, figures: `it ran out of time: the kubelet ended it at its run limit${limit}`, remedy };
  }
  if (reason === 'Finished') return { ...answer, figures: `its phase is ${status?.phase}` };
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const [cause] = reason === 'Starting' ? containers.flatMap(({ state }) => state?.waiting?.reason ?? []) : [];
  if (cause) return { ...answer, figures: `${figures} (${cause})` };
  const verdict = status?.conditions?.find((condition) => condition.reason === 'Unschedulable');
  if (verdict && (reason === 'Unschedulable' || reason === 'PinLost'))
    return { ...answer, figures: `${figures}; the scheduler says: ${verdict.message ?? verdict.reason}` };
  return withNames(answer, spec);
}

/** Pods with the same answer are told once, at their best place. Those that wait come first. */
export function fold(answers: readonly SharedAnswer[]): SharedAnswer[] {
  const rank = ({ place }: SharedAnswer): number => place ?? Number.MAX_SAFE_INTEGER;
  const folded = new Map<string, { first: SharedAnswer; all: SharedAnswer[] }>();
  for (const each of [...answers].sort((a, b) => Number(b.gated) - Number(a.gated) || rank(a) - rank(b))) {
    const key = JSON.stringify([each.queue, each.reason, each.figures, each.remedy]);
    ensure(folded, key, () => ({ first: each, all: [] })).all.push(each);
  }
  return [...folded.values()].map(({ first, all }) => ({
    ...first,
    ...together(all),
    unlimited: all.find(({ unlimited }) => unlimited)?.unlimited,
    reservedNodes: all.find(({ reservedNodes }) => reservedNodes)?.reservedNodes,
    endsAt: all.flatMap(({ endsAt }) => endsAt ?? []).sort()[0],
    parkedPods: all.reduce((sum, { parkedPods = 0 }) => sum + parkedPods, 0) || undefined,
    pods: all.flatMap(({ pods }) => pods),
  }));
}

export function describeAnswer(shared: SharedAnswer, now: number): string[] {
  const { pods, queue, reason, figures, remedy, place, placeAfter, endsAt, reservedNodes, unlimited = [] } = shared;
  const names = pods.slice(0, 3).join(', ') + (pods.length > 3 ? ` and ${counted(pods.length - 3, 'other')}` : '');
  const inTheWay = unlimited.map(({ kind, namespace, name }) => `${kind} ${namespace}/${name}`);
  const rows = [
    [pods.length > 1 ? 'Pods' : 'Pod', names],
    [
      'Parked',
      shared.parkedPods && `it is suspended until its turn, and then makes ${counted(shared.parkedPods, 'pod')}`,
    ],
    ['Queue', queue],
    ['Reason', reason],
    ['Details', figures],
    ['Place', place ? `${place} in line` : placeAfter ? `behind the first ${placeAfter} in line` : ''],
    ['Reserved', reservedNodes && listOf(reservedNodes, 8)],
    ['Starts', describeStart(shared, now) + (inTheWay.length > 0 ? `, such as ${listOf(inTheWay)}` : '')],
    ['Left', endsAt && `${formatDuration(Math.max(0, Date.parse(endsAt) - now))}, until ${endsAt}`],
    ['Next', remedy],
  ];
  return rows.filter(([, text]) => text).map(([label, text]) => `${`${label}:`.padEnd(10)}${text}`);
}
