import { places } from '../../../policies/config/policy.ts';
import type { Group } from '../../../policies/groups/group.ts';
import type { PodSet } from '../../../policies/groups/pod-set.ts';
import { isInLine, traitsOf } from '../../../policies/explain/reason-traits.ts';
import { explainer } from '../../../policies/explain/reasons.ts';
import type { Wait } from '../../../policies/explain/wait.ts';
import type { LineEntry, QueueStatus, Status } from '../../../policies/explain/status.ts';
import { compareWaiting, ROOM_UNREPORTED, unreportedRoom, waitsOf } from '../../../policies/explain/survey.ts';
import type { Answer } from './answer.ts';
import type { LocalBooks } from './books.ts';

const RELEASING: Answer = {
  reason: 'Releasing',
  figures: 'nothing in sight holds it back',
  remedy: 'Its release is due. If this lasts, check that podgate runs.',
};

const UNREPORTED: Answer = { ...ROOM_UNREPORTED, reason: 'Unknown' };

const OUT_OF_SIGHT: Answer = {
  reason: 'Unknown',
  figures: 'its queue has quota for it, and podgate has not said yet what holds it back',
  remedy: 'Ask again once the pod has an Event. podgate status shows the reasons in its queue.',
};

const LEFT_OUT: Answer = {
  reason: 'Unknown',
  figures: "podgate's memory is full, and it leaves some waiting pods out",
  remedy: "It is taken up once other pods have gone, or an operator raises podgate's memory limit.",
};

export interface Joined extends Answer {
  /** False if reading again in a moment may well give another answer. */
  settled: boolean;
  /** True if the status has another reason in its queue that might be this pod's, so that only its Event can tell. */
  isDoubtful?: boolean;
}

const followsFromGroup = ({ reason }: Pick<Answer, 'reason'>): boolean => traitsOf(reason)?.knownFrom === 'group';
const onlyLeaderKnows = (reason: string): boolean => traitsOf(reason)?.knownFrom === 'leader';

function entryAmong(entries: readonly LineEntry[], own?: Answer, event?: Answer): LineEntry | undefined {
  const saying = (wait: Answer | undefined): LineEntry | undefined => entries.find((e) => e.reason === wait?.reason);
  return saying(own) ?? saying(event) ?? entries[0];
}

function mayWaitOtherwise(own: Wait | undefined, { reasons }: QueueStatus): boolean {
  if (!own) return true;
  return !followsFromGroup(own) && reasons.some((other) => other.reason !== own.reason && !followsFromGroup(other));
}

/** Joins fresh local books with the leader's word, which knows more but lags. */
export class Join {
  readonly #places = new Map<PodSet, number>();
  readonly #waiting = new Map<string | undefined, number>();
  readonly #queues: ReadonlyMap<string | undefined, QueueStatus>;
  readonly #entries = new Map<PodSet, LineEntry[]>();
  /** Room on nodes also decides who holds up whom, and these books know no node. */
  readonly #lacksNodes: boolean;
  readonly #omitsPods: boolean;
  readonly #explain: (uid: string) => Wait | undefined;

  constructor(
    private readonly books: LocalBooks,
    status: Status,
    now: number,
  ) {
    this.#omitsPods = status.omitsPods === true;
    this.#explain = explainer(books.view, now);
    this.#queues = new Map(status.queues.map((queue) => [queue.name, queue]));
    this.#lacksNodes = books.view.policy !== undefined && places(books.view.policy);
    const waits = waitsOf(books.view, now, (pod) => unreportedRoom(books.view, pod));
    const lengths = new Map<string | undefined, number>();
    for (const { queue, podSet } of [...waits].sort(compareWaiting)) {
      const name = queue?.policy.name;
      const place = (lengths.get(name) ?? 0) + 1;
      lengths.set(name, place);
      this.#places.set(podSet, place);
      this.#waiting.set(name, (this.#waiting.get(name) ?? 0) + podSet.members.size);
    }
  }

  /** `event` is the wait in the pod's latest Event. `ids` are its group's, where `uid` only stands in for it. */
  answer(uid: string, event: Answer | undefined, ids?: ReadonlySet<string>): Joined {
    const { view } = this.books;
    const member = view.roster.members.get(uid);
    const [group, podSet] = member?.pod.gated ? [view.roster.groupOf(member), view.roster.podSetOf(member)] : [];
    if (!group || !podSet) return { ...RELEASING, settled: false };
    const own = this.#own(uid, group);
    const queue = this.#queues.get(view.queueOf(group)?.policy.name);
    if (!queue) return { ...(own ?? event ?? RELEASING), settled: true, isDoubtful: !own };

    const entries = ids
      ? queue.line.filter(({ groupId = '' }) => ids.has(groupId))
      : this.#entriesOf(group, podSet, queue);
    const entry = entryAmong(entries, own, event);
    const cutShort = queue.line.reduce((sum, { pods }) => sum + pods, 0) < queue.waiting;
    const told = entry ?? (cutShort ? event : undefined);
    const { reason, figures, remedy } = this.#choose(group, own, told) ?? this.#unexplained(group, cutShort);
    const position = this.#position(podSet, queue, entry, cutShort);
    const sure = followsFromGroup(own ?? RELEASING) && position.place !== undefined;
    const settled = sure || this.#isFinal(own, told, cutShort);
    const isDoubtful = !entry && mayWaitOtherwise(own, queue);
    return { reason, figures, remedy, ...(isInLine(reason) && position), settled, isDoubtful };
  }

  #isFinal(own: Wait | undefined, told: Answer | undefined, cutShort: boolean): boolean {
    if (!told && !cutShort) return false;
    if (own) return true;
    // An excerpt lacks the work ahead, so reading it again would tell no more.
    if (this.books.isExcerpt && cutShort) return true;
    return told !== undefined && (onlyLeaderKnows(told.reason) || (this.#lacksNodes && !followsFromGroup(told)));
  }

  #unexplained(group: Group, cutShort: boolean): Answer {
    if (this.#omitsPods) return LEFT_OUT;
    if (cutShort && this.books.view.queueOf(group)?.policy.placement) return UNREPORTED;
    return cutShort && this.books.isExcerpt ? OUT_OF_SIGHT : RELEASING;
  }

  #choose(group: Group, own: Wait | undefined, told: Answer | undefined): Answer | undefined {
    if (!told || (own && followsFromGroup(own))) return own;
    // The caller may not have been able to list what its device claims cost.
    if (onlyLeaderKnows(told.reason) || (!own && group.podSets.some(({ sample }) => sample.devices))) return told;
    if (followsFromGroup(told)) return this.#isBlind(group) ? told : own;
    return own && ((this.books.whole && !this.#lacksNodes) || own.reason === told.reason) ? own : told;
  }

  #position(podSet: PodSet, queue: QueueStatus, entry: LineEntry | undefined, cutShort: boolean): Partial<Answer> {
    // The leader puts a group that no nodes could hold at the end of the line.
    if (entry && this.#lacksNodes) return { place: entry.place };
    const seesLine = this.books.whole || (cutShort && (this.#waiting.get(queue.name) ?? 0) >= queue.waiting);
    const place = (seesLine ? this.#places.get(podSet) : undefined) ?? entry?.place;
    return place === undefined && cutShort ? { placeAfter: queue.line.length } : { place };
  }

  /** Whether its queue selects namespaces by labels that the caller may not read. */
  #isBlind(group: Group): boolean {
    const { view } = this.books;
    const lineage = view.queueOf(group)?.lineage ?? [];
    return !view.namespaces.has(group.namespace) && lineage.some(({ policy }) => policy.namespaceSelector);
  }

  #own(uid: string, group: Group): Wait | undefined {
    const wait = this.#explain(uid);
    return wait?.reason === 'NamespaceNotAllowed' && this.#isBlind(group) ? undefined : wait;
  }

  /** Until its release a group's members can carry different ids, and the leader's may be any of them. */
  #entriesOf(group: Group, podSet: PodSet, { line }: QueueStatus): LineEntry[] {
    let entries = this.#entries.get(podSet);
    if (!entries) {
      const ids = new Set([
        group.id,
        ...group.podSets.flatMap(({ members }) => [...members].map(({ pod }) => pod.groupId)),
      ]);
      entries = line.filter(({ groupId }) => groupId !== undefined && ids.has(groupId));
      this.#entries.set(podSet, entries);
    }
    return entries;
  }
}
