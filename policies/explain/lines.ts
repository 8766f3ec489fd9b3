import TinyQueue from 'tinyqueue';
import { ensure, largest } from '../collections.ts';
import type { View } from '../engine/view.ts';
import { countIn, oldestIn } from '../groups/pod-set.ts';
import { compareAges, compareCandidates, type Standing } from '../order/candidate.ts';
import { halfLifeOfUsers, type Turn } from '../order/ranks.ts';
import { addTo } from '../pods/amounts.ts';
import { isInLine } from '../published/reasons.ts';
import type { Queue } from '../quota/queue.ts';
import { SortedSet } from '../sorted-set.ts';
import type { Stepwise } from '../stepwise.ts';
import type { Waiting } from './survey.ts';

/** A queue's waiting groups. */
export interface OrderedLine {
  /** In the order in which they are to start. The first has place 1. */
  readonly inLine: readonly Waiting[];
  /** Those that cannot ask for quota yet, or are about to be released. The oldest is first. */
  readonly aside: readonly Waiting[];
}

/** Work whose queue is not in the policy has a line too. */
export type Lines = ReadonlyMap<Queue | undefined, OrderedLine>;

interface Queued extends Standing {
  readonly waiting: Waiting;
}

/** One user's waiting work. In a queue without `users.fair`, all of it is one user's. */
interface User {
  readonly turn: Turn | undefined;
  readonly work: TinyQueue<Queued>;
  /** The `present` of their turn, before it is rounded. */
  holds: number;
  /** The time up to which the `past` of their turn counts that. */
  countedTo: number;
}

/** Work that runs, as a part of its tree's quota. */
interface Run {
  readonly user: User;
  readonly share: number;
  readonly endsAt: number;
  readonly since: number;
}

/** For so many places, every user's past is brought up to date at each end. Further back, only that of its own user. */
const EXACT_PLACES = 500;

/** Shares that differ by less are the same, as they are in the engine, which adds up no rounding errors. */
const rounded = (share: number): number => Math.round(share * 1e12) / 1e12;

/** A group in a paused queue, or one that backs off, has no candidate. It will get one that stands like this. */
function queuedOf(waiting: Waiting, turn: Turn | undefined): Queued[] {
  const { group, candidate, parts } = waiting;
  const head = candidate?.head ?? (parts[0] && oldestIn(parts[0].podSet));
  if (!head) return [];
  const { kind = 'new', reserved = false, age = Math.min(group.since, head.queuedAt) } = candidate ?? {};
  const priority = candidate?.priority ?? largest(parts, ({ podSet }) => podSet.sample.priority);
  return [{ waiting, group, kind, reserved, priority, turn, age, head, choice: 0 }];
}

/** Puts one queue's work in order. */
class Ordering {
  readonly aside = new TinyQueue<Queued>([], compareAges);
  /** What runs in it, with the first to end on top. */
  readonly running = new TinyQueue<Run>([], (a, b) => a.endsAt - b.endsAt || a.since - b.since);
  readonly #users = new Map<string, User>();
  /** The first work of each user. */
  readonly #next = new SortedSet<Queued>(compareCandidates);
  readonly #halfLife: number | undefined;
  #clock: number;

  constructor(
    private readonly queue: Queue | undefined,
    private readonly view: View,
    private readonly now: number,
  ) {
    this.#halfLife = queue && halfLifeOfUsers(queue);
    this.#clock = now;
  }

  /** With a copy of their turn, so that the engine can go on meanwhile. */
  user(name: string): User {
    const { queue, view, now } = this;
    const key = queue?.policy.users.fair ? name : '';
    return ensure(this.#users, key, () => {
      const turn = queue && view.cache.ranks.turnAt(queue, name, now);
      return {
        turn: turn && { ...turn, present: rounded(turn.present) },
        work: new TinyQueue<Queued>([], compareCandidates),
        holds: turn?.present ?? 0,
        countedTo: now,
      };
    });
  }

  add(waiting: Waiting): void {
    const hasPlace = waiting.parts.some(({ wait }) => wait && isInLine(wait.reason));
    const { turn, work } = this.user(this.queue?.policy.users.fair ? waiting.group.user : '');
    for (const queued of queuedOf(waiting, turn)) (hasPlace ? work : this.aside).push(queued);
  }

  /**
   * Between users, the order changes with each release and each end. So this plays the queue: its running work ends,
   * in the order of its limits and then oldest first, and whoever's turn it is then takes that room.
   */
  *inTurn(): Stepwise<Waiting[]> {
    const users = new Map([...this.#users.values()].map((user) => [user.turn, user]));
    for (const user of users.values()) this.#enter(user);
    const order: Waiting[] = [];
    let free = 0;
    let served = largest([...users.keys()], (turn) => turn?.served ?? 0);
    for (let first; (first = this.#next.first); yield) {
      const user = users.get(first.turn);
      const share = first.turn ? this.#shareOf(first.waiting) : 0;
      if (!user) break;
      const ending = rounded(free) < rounded(share) ? this.running.pop() : undefined;
      if (ending) {
        free += ending.share;
        this.#end(ending, order.length < EXACT_PLACES);
        continue;
      }
      order.push(first.waiting);
      free = Math.max(0, free - share);
      this.#change(user, share, ++served);
      const endsAt = this.#clock + (first.waiting.candidate?.limit ?? Infinity);
      if (first.turn) this.running.push({ user, share, endsAt, since: this.now + order.length });
    }
    return order;
  }

  /** Nobody knows how long work with no limit runs, so it takes no time. */
  #end({ user, share, endsAt }: Run, isExact: boolean): void {
    if (this.#halfLife && endsAt > this.#clock && endsAt < Infinity) {
      this.#clock = endsAt;
      for (const other of isExact ? this.#users.values() : []) if (other.holds > 0) this.#change(other, 0);
    }
    this.#change(user, -share);
  }

  /** A user holds more or less from now on. With `served`, that is because their first work starts. */
  #change(user: User, by: number, served?: number): void {
    const { turn, work, holds, countedTo } = user;
    const first = served ? work.pop() : work.peek();
    if (first) this.#next.delete(first);
    user.holds = holds + by;
    user.countedTo = this.#clock;
    if (turn) {
      turn.past += rounded(holds) * (this.#weightAt(this.#clock) - this.#weightAt(countedTo));
      turn.present = rounded(user.holds);
    }
    // However short the run, someone who has had one goes after someone who has had none.
    const trace = this.#halfLife ? Number.MIN_VALUE : 0;
    if (turn && served) Object.assign(turn, { past: turn.past + trace, served, starvedSince: Infinity });
    this.#enter(user);
  }

  /** Later use counts for more, in place of earlier use counting for less. So an idle user's past needs no update. */
  #weightAt(time: number): number {
    return 2 ** Math.min(500, (time - this.now) / (this.#halfLife ?? Infinity));
  }

  #enter({ work }: User): void {
    const head = work.peek();
    if (head) this.#next.add(head);
  }

  #shareOf({ parts, queue }: Waiting): number {
    const requests = new Map<string, bigint>();
    for (const { podSet } of parts) addTo(requests, podSet.sample.requests, BigInt(countIn(podSet)));
    return queue ? this.view.cache.ranks.shareOf(queue, requests) : 0;
  }
}

function* addRunning({ groups, cache }: View, orderings: ReadonlyMap<Queue | undefined, Ordering>): Stepwise<void> {
  for (const group of groups.byKey.values()) {
    for (const { queue, use } of cache.entriesOf(group)) {
      const ordering = use && queue.policy.users.fair ? orderings.get(queue) : undefined;
      const member = ordering && group.in('leaving', 'running')[0]?.members.first;
      if (!use || !ordering || !member) continue;
      const user = ordering.user(use.user);
      const share = cache.ranks.shareOf(queue, use.amounts);
      const endsAt = member.pod.deletedAt ?? member.endsAt;
      ordering.running.push({ user, share, endsAt, since: member.admittedAt ?? 0 });
    }
    yield;
  }
}

/** The engine may go on between two steps. */
export function* linesOf(view: View, surveyed: Iterable<Waiting>, now: number): Stepwise<Lines> {
  const orderings = new Map<Queue | undefined, Ordering>();
  for (const waiting of surveyed) {
    ensure(orderings, waiting.queue, () => new Ordering(waiting.queue, view, now)).add(waiting);
    yield;
  }
  if ([...orderings.keys()].some((queue) => queue?.policy.users.fair)) yield* addRunning(view, orderings);
  const lines = new Map<Queue | undefined, OrderedLine>();
  for (const [queue, ordering] of orderings) {
    const aside: Waiting[] = [];
    for (let queued; (queued = ordering.aside.pop()); yield) aside.push(queued.waiting);
    lines.set(queue, { inLine: yield* ordering.inTurn(), aside });
  }
  return lines;
}

/** The head of every line comes before the tail of any. */
export function* headsFirst(lines: Lines): Generator<{ waiting: Waiting; place: number | undefined }> {
  let left = [...lines.values()];
  for (let index = 0; left.length > 0; index++) {
    left = left.filter(({ inLine, aside }) => index < Math.max(inLine.length, aside.length));
    for (const { inLine, aside } of left) {
      const placed = inLine[index];
      const other = aside[index];
      if (placed) yield { waiting: placed, place: index + 1 };
      if (other) yield { waiting: other, place: undefined };
    }
  }
}
