import { compareText, ensure } from '../collections.ts';
import type { View } from '../engine/view.ts';
import { countIn, membersOf } from '../groups/pod-set.ts';
import type { PodRecord } from '../pods/record.ts';
import {
  chargeOf,
  idOf,
  NOT_YET,
  secretOfBroken,
  secretsOf,
  type Answers,
  type Entry,
  type Explanation,
} from '../published/answers.ts';
import { hasEstimate, isInLine, inPublic, wait, type Wait } from '../published/reasons.ts';
import type { Stepwise } from '../stepwise.ts';
import type { Estimate } from './estimate.ts';
import { headsFirst, type Lines } from './lines.ts';
import { waitOfMember } from './reasons.ts';
import { describeBroken } from './recovery.ts';
import type { Waiting } from './survey.ts';
import { pauseOf } from '../config/pause.ts';

/** When a pod starts. Nothing, where no run limit exists. */
export type EstimateOf = (waiting: Waiting, uid: string) => Estimate | 'pending' | undefined;

/**
 * The first lone pods have an entry each, and later ones share their controller's. Past the most entries, all that is
 * left of a queue shares one.
 */
const MOST = { ownEntries: 1000, entries: 20_000 };

const DUE = wait('Releasing', 'nothing holds it back', 'Its release is on its way.');
const FAR_BACK = {
  reason: 'Unknown',
  figures: 'it is further back than podgate reports, among work that waits for several reasons',
  remedy: "The pod's Events have its reason.",
};

/** An entry that more pods may still join. */
interface Draft {
  said: Explanation;
  readonly place: number | undefined;
  readonly waiting: Waiting;
  isShared?: true;
  firstStartsAt: number;
  startsAt: number;
  /** Why some pod of it has no time. */
  unknown?: Pick<Explanation, 'noEstimate' | 'unlimited'>;
}

const isSame = (a: Explanation, b: Explanation): boolean =>
  a.reason === b.reason && a.figures === b.figures && a.remedy === b.remedy && a.queue === b.queue;

function whyUnknown(estimate: ReturnType<EstimateOf>): Draft['unknown'] {
  if (estimate === undefined) return {};
  if (estimate === 'pending') return { noEstimate: NOT_YET };
  if (estimate.startsBy !== undefined) return undefined;
  const unlimited = estimate.unlimited?.map(({ uid, queue }) => ({ id: idOf(uid), label: queue }));
  return { noEstimate: estimate.noEstimate, unlimited };
}

/** The pods of a group by what is said of them, the most pods first. */
function partsOf({ parts, queue }: Waiting, view: View, now: number): { said: Explanation; pods: PodRecord[] }[] {
  const found: { said: Explanation; from: Wait; pods: PodRecord[] }[] = [];
  for (const { podSet, wait: ofSet = DUE } of parts) {
    for (const member of membersOf([podSet])) {
      const from = waitOfMember(member, ofSet, view, now);
      const last = found.at(-1);
      const said = last?.from === from ? last.said : { queue: queue?.policy.name, ...inPublic(from) };
      const known = found.find((one) => isSame(one.said, said));
      if (known) known.pods.push(member.pod);
      else found.push({ said, from, pods: [member.pod] });
    }
  }
  return found.sort((a, b) => b.pods.length - a.pods.length);
}

/** The entries of waiting work, by their secrets. */
class Drafts extends Map<string, Draft> {
  #groups = 0;

  constructor(
    private readonly view: View,
    private readonly estimateOf: EstimateOf,
    private readonly now: number,
  ) {
    super();
  }

  addGroup(waiting: Waiting, groupsPlace: number | undefined): void {
    const isNearHead = ++this.#groups <= MOST.ownEntries;
    for (const [index, { said, pods }] of partsOf(waiting, this.view, this.now).entries()) {
      const place = isInLine(said.reason) ? groupsPlace : undefined;
      const pause = said.reason === 'QueuePaused' && waiting.queue ? pauseOf(waiting.queue.policy) : undefined;
      const endsByItself = pause !== undefined && pause.until < Infinity;
      const fresh = (): Draft => ({ said, place, waiting, firstStartsAt: Infinity, startsAt: -Infinity });
      for (const pod of pods) {
        const { own, kin, rest } = secretsOf(pod);
        const sharesEntry = index === 0 && kin && (waiting.group.kind !== 'lone' || !isNearHead);
        const draft =
          (sharesEntry ? this.#open(kin, said, fresh) : undefined) ??
          this.#open(own, said, fresh) ??
          this.#rest(rest, said, fresh);
        if (draft.waiting !== waiting) draft.isShared = true;
        this.#noteStart(
          draft,
          hasEstimate(said.reason) || endsByItself ? this.estimateOf(waiting, pod.uid) : undefined,
        );
      }
    }
  }

  /** Nothing, if that entry says something else, or there is no room for it. */
  #open(secret: string, said: Explanation, fresh: () => Draft): Draft | undefined {
    const draft = this.size < MOST.entries ? ensure(this, secret, fresh) : this.get(secret);
    return draft && isSame(draft.said, said) ? draft : undefined;
  }

  #rest(secret: string, said: Explanation, fresh: () => Draft): Draft {
    const draft = ensure(this, secret, () => ({ ...fresh(), isShared: true as const }));
    if (draft.said.reason !== said.reason) draft.said = { queue: said.queue, ...FAR_BACK };
    else if (!isSame(draft.said, said)) draft.said = { ...draft.said, figures: '' };
    return draft;
  }

  #noteStart(draft: Draft, estimate: ReturnType<EstimateOf>): void {
    const at = typeof estimate === 'object' ? estimate.startsBy : undefined;
    if (at === undefined) draft.unknown ??= whyUnknown(estimate);
    else {
      draft.firstStartsAt = Math.min(draft.firstStartsAt, at);
      draft.startsAt = Math.max(draft.startsAt, at);
    }
  }
}

const seconds = (time: number): number | undefined => (Number.isFinite(time) ? Math.ceil(time / 1000) : undefined);

function reservedFor({ queue, group }: Waiting, { cache }: View): string[] | undefined {
  const reserved = queue && cache.room.reserved.get(queue);
  if (reserved?.owner.group !== group) return undefined;
  return [...reserved.taken.amounts.keys()].map(({ name }) => name).sort(compareText);
}

/** What a reader cannot tell from a released pod: whether its node is up, and what its queue is called now. */
function* aboutReleased(view: View): Stepwise<Pick<Answers, 'downNodes' | 'renamed'>> {
  const downNodes = new Set<string>();
  const renamed = new Map<string, string>();
  for (const group of view.groups.byKey.values()) {
    for (const podSet of group.in('running', 'leaving')) {
      const pod = podSet.members.first?.pod;
      const name = view.queueOf(group, podSet)?.policy.name;
      const charge = pod && !pod.gated ? chargeOf(pod) : undefined;
      if (charge && name !== undefined && name !== charge.queue) renamed.set(charge.key, name);
      for (const member of view.groups.downNodes.any ? membersOf([podSet]) : [])
        if (view.groups.downNodes.has(member)) downNodes.add(member.pod.node ?? '');
    }
    yield;
  }
  return { downNodes: [...downNodes].sort(compareText), renamed: Object.fromEntries(renamed) };
}

/** What the leader publishes. The engine may go on between two steps. */
export function* answersOf(view: View, lines: Lines, estimateOf: EstimateOf, now: number): Stepwise<Answers> {
  const drafts = new Drafts(view, estimateOf, now);
  let pods = 0;
  for (const { waiting, place } of headsFirst(lines)) {
    drafts.addGroup(waiting, place);
    for (const { podSet } of waiting.parts) pods += countIn(podSet);
    yield;
  }
  const explanations: Explanation[] = [];
  const indexes = new Map<string, number>();
  const indexOf = (one: Explanation): number => ensure(indexes, JSON.stringify(one), () => explanations.push(one) - 1);
  const entries: Record<string, Entry> = {};
  for (const [secret, { said, unknown, place, isShared, waiting, startsAt, firstStartsAt }] of drafts) {
    const startsBy = unknown ? undefined : seconds(startsAt);
    const first = seconds(firstStartsAt);
    entries[idOf(secret)] = {
      why: indexOf({ ...said, ...unknown }),
      place,
      isShared,
      startsBy,
      firstStartsBy: first === startsBy ? undefined : first,
      reservedNodes: reservedFor(waiting, view),
    };
    yield;
  }
  for (const { broken, id } of view.watched) {
    if (!broken || id === undefined) continue;
    const until = broken.evicts ? seconds(broken.until) : undefined;
    entries[idOf(secretOfBroken(id))] = { why: indexOf(describeBroken(broken)), until };
  }
  return { version: 1, explanations, entries, waiting: pods, ...(yield* aboutReleased(view)) };
}
