import { lineageOf } from '../../../policies/config/policy.ts';
import type { Cohort } from '../../../policies/quota/group.ts';
import type { Member } from '../../../policies/quota/member.ts';
import { traitsOf } from '../../../policies/quota/reason-traits.ts';
import { explain, type Wait } from '../../../policies/quota/reasons.ts';
import type { LineEntry, QueueStatus, Status } from '../../../policies/quota/status.ts';
import { compareWaiting, waitsOf } from '../../../policies/quota/survey.ts';
import type { Answer } from './answer.ts';
import type { LocalBooks } from './books.ts';

const RELEASING: Answer = {
  reason: 'Releasing',
  figures: 'nothing in sight holds it back',
  remedy: 'Its release is due. If this lasts, check that podgate runs.',
};

export interface Joined extends Answer {
  /** False if reading again in a moment may well give another answer. */
  settled: boolean;
}

const followsFromGroup = ({ reason }: Answer): boolean => traitsOf(reason)?.knownFrom === 'group';
const onlyLeaderKnows = (reason: string): boolean => traitsOf(reason)?.knownFrom === 'leader';

/** Joins fresh local books with the leader's word, which knows more but lags. */
export class Join {
  readonly #places = new Map<Cohort, number>();
  readonly #waiting = new Map<string | undefined, number>();
  readonly #queues: ReadonlyMap<string | undefined, QueueStatus>;
  readonly #entries = new Map<Cohort | undefined, LineEntry[]>();

  constructor(
    private readonly books: LocalBooks,
    status: Status,
    private readonly now: number,
  ) {
    this.#queues = new Map(status.queues.map((queue) => [queue.name, queue]));
    const lengths = new Map<string | undefined, number>();
    for (const { group, cohort } of [...waitsOf(books.engine, now)].sort(compareWaiting)) {
      const name = group.queue?.policy.name;
      const place = (lengths.get(name) ?? 0) + 1;
      lengths.set(name, place);
      this.#places.set(cohort, place);
      this.#waiting.set(name, (this.#waiting.get(name) ?? 0) + cohort.members.length);
    }
  }

  /** `event` is the wait in the pod's latest Event. */
  answer(uid: string, event: Answer | undefined): Joined {
    const member = this.books.engine.roster.members.get(uid);
    if (!member?.pod.gated || !member.cohort) return { ...RELEASING, settled: false };
    const own = this.#own(member);
    const queue = this.#queues.get(member.group.queue?.policy.name);
    if (!queue) return { ...(own ?? event ?? RELEASING), settled: true };

    const entries = this.#entriesOf(member, queue);
    const saying = (wait: Answer | undefined): LineEntry | undefined => entries.find((e) => e.reason === wait?.reason);
    const entry = saying(own) ?? saying(event) ?? entries[0];
    const cutShort = queue.line.reduce((sum, { pods }) => sum + pods, 0) < queue.waiting;
    const told = entry ?? (cutShort ? event : undefined);
    const { reason, figures, remedy } = this.#choose(member, own, told) ?? RELEASING;
    const position = this.#position(member.cohort, queue, entry, cutShort);
    const heard = entry !== undefined || cutShort;
    const sure = own !== undefined && followsFromGroup(own) && position.place !== undefined;
    const settled = sure || (heard && (own !== undefined || onlyLeaderKnows(reason)));
    return { reason, figures, remedy, ...position, settled };
  }

  #choose(member: Member, own: Wait | undefined, told: Answer | undefined): Answer | undefined {
    if (!told || (own && followsFromGroup(own))) return own;
    if (onlyLeaderKnows(told.reason)) return told;
    if (followsFromGroup(told)) return this.#isBlind(member) ? told : own;
    return own && (this.books.whole || own.reason === told.reason) ? own : told;
  }

  #position(cohort: Cohort, queue: QueueStatus, entry: LineEntry | undefined, cutShort: boolean): Partial<Answer> {
    const seesLine = this.books.whole || (cutShort && (this.#waiting.get(queue.name) ?? 0) >= queue.waiting);
    const place = (seesLine ? this.#places.get(cohort) : undefined) ?? entry?.place;
    return place === undefined && cutShort ? { placeAfter: queue.line.length } : { place };
  }

  /** Whether its queue selects namespaces by labels that the caller may not read. */
  #isBlind({ pod, group }: Member): boolean {
    const lineage = group.queue ? lineageOf(group.queue.policy) : [];
    return !this.books.engine.namespace(pod.namespace) && lineage.some(({ namespaceSelector }) => namespaceSelector);
  }

  #own(member: Member): Wait | undefined {
    const wait = explain(this.books.engine, member.pod.uid, this.now);
    return wait?.reason === 'NamespaceNotAllowed' && this.#isBlind(member) ? undefined : wait;
  }

  /** Until its release a group's members can carry different ids, and the leader's may be any of them. */
  #entriesOf({ group, cohort }: Member, { line }: QueueStatus): LineEntry[] {
    let entries = this.#entries.get(cohort);
    if (!entries) {
      const ids = new Set([group.id, ...group.cohorts.flatMap(({ members }) => members.map(({ pod }) => pod.groupId))]);
      entries = line.filter(({ groupId }) => groupId !== undefined && ids.has(groupId));
      this.#entries.set(cohort, entries);
    }
    return entries;
  }
}
