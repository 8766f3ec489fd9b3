import { ensure } from '../../policies/collections.ts';
import { GATE, QUEUE } from '../../policies/keys.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { endOf } from '../../policies/pods/run-limit.ts';
import {
  chargeOf,
  idOf,
  NOT_YET,
  secretOfBroken,
  secretsOf,
  type Answers,
  type Entry,
  type Explanation,
} from '../../policies/published/answers.ts';
import { timeOf } from '../../policies/pods/time.ts';
import type { Start } from './start.ts';

/** What `list`, `why` and the page say of a pod. */
export interface Answer extends Start, Pick<Explanation, 'queue' | 'reason' | 'figures' | 'remedy' | 'unlimited'> {
  /** From 1, in its queue's line. Work that cannot ask for quota yet has none. */
  readonly place?: number | undefined;
  /** With no place: so many are ahead of it at least. */
  readonly placeAfter?: number | undefined;
  /** The place and the first start are those of the first of its controller's pods that share this answer. */
  readonly isShared?: true | undefined;
  readonly reservedNodes?: readonly string[] | undefined;
}

const answer = (reason: string, figures: string, remedy = ''): Answer => ({ reason, figures, remedy });

const UNANSWERED = answer('Unknown', 'podgate has not answered for it yet', 'If this lasts, check that podgate runs.');
const NONE: Answers = { version: 1, explanations: [], entries: {}, waiting: 0, downNodes: [], renamed: {} };

export const isHeldBack = ({ gated, outcome, deletedAt }: PodRecord): boolean =>
  gated && !outcome && deletedAt === undefined;

/** How far a pod has come that has no gate of podgate's, and has not ended. */
function progressOf({ queue, started, scheduled, refused, gates, node, owner }: PodRecord): Answer {
  const lead = queue === '' ? `it has no label ${QUEUE}, so podgate does not hold it` : 'podgate has released it';
  if (started) return answer('Running', lead);
  if (scheduled) return answer('Starting', `${lead}; it is on node ${node}`);
  const gate = gates.find((name) => name !== GATE);
  if (gate) return answer('OtherGate', `${lead}; it has the gate ${gate}`, 'Its controller must remove that gate.');
  if (!refused)
    return answer('Released', `${lead}; the scheduler has not tried it yet`, 'If this lasts, check the scheduler.');
  if (node === undefined) return answer('Unschedulable', lead, 'It starts when a node suits it.');
  const next = owner ? 'podgate has the pod made again' : 'delete the pod and create it again';
  const figures = `${lead} to node ${node}, which cannot take it now`;
  return answer('PinLost', figures, `A pin cannot be undone. If this lasts, ${next}.`);
}

/** Joins what the leader has published to the pods that the caller may read. It works no reason out itself. */
export class AnswerReader {
  readonly #downNodes: ReadonlySet<string>;
  readonly #renamed: ReadonlyMap<string, string>;
  readonly #shared = new Map<string, Answer | null>();

  /** `otherwise` answers for a waiting pod that has no entry. */
  constructor(
    readonly published: Answers = NONE,
    private readonly otherwise?: (pod: PodRecord) => Answer,
  ) {
    this.#downNodes = new Set(published.downNodes);
    this.#renamed = new Map(Object.entries(published.renamed));
  }

  of(pod: PodRecord): Answer {
    const { outcome, deletedAt, evictedFor, interruptedBy, gated } = pod;
    if (outcome) return answer('Finished', `it has ${outcome === 'outOfTime' ? 'run out of time' : outcome}`);
    if (deletedAt !== undefined)
      return answer('Terminating', (evictedFor ?? interruptedBy) ? 'podgate evicted it' : 'it is being deleted');
    if (gated) return this.#waitOf(pod) ?? this.otherwise?.(pod) ?? UNANSWERED;
    return this.#brokenGangOf(pod) ?? this.stateOf(pod);
  }

  /** A released pod's own state, whatever that of its gang. */
  stateOf(pod: PodRecord): Answer {
    const isGuess = this.published === NONE;
    if (!pod.scheduled || !(isGuess ? pod.seemsOnDownNode : this.#downNodes.has(pod.node ?? '')))
      return progressOf(pod);
    const remedy = 'It goes on if the node comes back. Otherwise Kubernetes evicts it, by default after five minutes.';
    return answer('NodeNotReady', `its node ${pod.node} ${isGuess ? 'seems not to be' : 'is not'} Ready`, remedy);
  }

  /** False if the leader is likely to say more in a moment. */
  isFinal(pod: PodRecord): boolean {
    if (!isHeldBack(pod) || this.otherwise) return true;
    const found = this.#waitOf(pod);
    return found !== undefined && found.noEstimate !== NOT_YET && found.reason !== 'Releasing';
  }

  /** The queue that it waits in or is charged to, by its name in the policy. */
  queueOf(pod: PodRecord): string {
    if (pod.gated) return this.#waitOf(pod)?.queue ?? pod.queue;
    const { key, queue } = chargeOf(pod);
    return this.#renamed.get(key) ?? queue;
  }

  /** When a released pod reaches its run limit, or its broken gang is interrupted. */
  endOf(pod: PodRecord): number {
    if (pod.gated || pod.outcome || pod.deletedAt !== undefined) return Infinity;
    const until = pod.groupSize > 1 ? this.#entryOf(secretOfBroken(pod.groupId ?? ''))?.until : undefined;
    return Math.min(endOf(pod), 1000 * (until ?? Infinity));
  }

  #brokenGangOf({ groupSize, groupId }: PodRecord): Answer | undefined {
    return groupSize > 1 && groupId !== undefined ? this.#sharedBy(secretOfBroken(groupId)) : undefined;
  }

  #waitOf(pod: PodRecord): Answer | undefined {
    const { own, kin, rest } = secretsOf(pod);
    const found = this.#answerIn(this.#entryOf(own)) ?? (kin === undefined ? undefined : this.#sharedBy(kin));
    const farBack = found ? undefined : this.#sharedBy(rest);
    if (!farBack) return found;
    const { place } = farBack;
    return { ...farBack, place: undefined, placeAfter: place && place - 1, firstStartsBy: undefined };
  }

  #sharedBy(secret: string): Answer | undefined {
    return ensure(this.#shared, secret, () => this.#answerIn(this.#entryOf(secret)) ?? null) ?? undefined;
  }

  #entryOf(secret: string): Entry | undefined {
    const id = idOf(secret);
    return Object.hasOwn(this.published.entries, id) ? this.published.entries[id] : undefined;
  }

  #answerIn(entry: Entry | undefined): Answer | undefined {
    const explanation = entry && this.published.explanations[entry.why];
    if (!entry || !explanation) return undefined;
    const { place, isShared, reservedNodes } = entry;
    const [startsBy, firstStartsBy] = [entry.startsBy, entry.firstStartsBy].map((at) =>
      at === undefined ? undefined : timeOf(1000 * at),
    );
    return { ...explanation, place, isShared, startsBy, firstStartsBy, reservedNodes };
  }
}
