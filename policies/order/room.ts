import { ensure } from '../collections.ts';
import { membersOf } from '../groups/pod-set.ts';
import { Finder } from '../nodes/finder.ts';
import { isOfDriver } from '../nodes/inventory.ts';
import { OnNodes, type Free, type Node } from '../nodes/node.ts';
import type { Nodes } from '../nodes/nodes.ts';
import { Packer, type Seats } from '../nodes/pack.ts';
import { Shapes, type Shape } from '../nodes/shape.ts';
import type { Queue } from '../quota/queue.ts';
import { compareCandidates, isClaim, isOwed, isRollout, type Candidate } from './candidate.ts';
import type { Timeline } from './timeline.ts';

/** Room on nodes that is reserved for a queue's overdue group. */
export interface Hold {
  readonly candidate: Candidate;
  readonly taken: OnNodes;
}

/** Room that running pods hold, or that a claim waits for, is not free. */
export const unclaimed: Free = (node, resource) => {
  const { total, present, planned, held } = node.row(resource);
  return total - Math.max(present, planned) - held;
};

/** What is free once the pods that are leaving have left. */
export const onceLeft: Free = (node, resource) => {
  const { total, planned, held } = node.row(resource);
  return total - planned - held;
};

export const whenEmpty: Free = (node, resource) => node.row(resource).total;

/** What is free once all the work that ends by itself has ended. Nobody knows when a device claim ends, so it may. */
export const atBest: Free = (node, resource) => {
  const { total, fixed } = node.row(resource);
  return isOfDriver(resource) ? total : total - fixed;
};

/** The nodes as the candidates of one policy see them. All trees share it. */
export class Room {
  readonly shapes: Shapes;
  readonly holds = new Map<Queue, Hold>();
  /** By the queues whose holds they may use. */
  readonly #finders = new Map<string, Finder>();
  readonly #clearAt = new WeakMap<Hold, { version: number; at: number }>();
  readonly #possible = new WeakMap<Shape, { layoutVersion: number; possible: boolean }>();
  readonly #blocked = new WeakMap<Shape, { version: number; isBlocked: boolean }>();

  constructor(
    readonly nodes: Nodes,
    levels: readonly string[],
    private readonly timeline: Timeline,
  ) {
    this.shapes = new Shapes(nodes, levels);
  }

  setHold(queue: Queue, hold: Hold | undefined): void {
    if (hold) this.holds.set(queue, hold);
    else if (!this.holds.delete(queue)) return;
    for (const key of this.#finders.keys()) if (key) this.#finders.delete(key);
  }

  /** The longest run limit that ends before the work on a hold's nodes has made way. */
  windowOf(hold: Hold): number {
    const { ends, now } = this.timeline;
    const version = this.nodes.version + ends.version;
    let known = this.#clearAt.get(hold);
    if (known?.version !== version) this.#clearAt.set(hold, (known = { version, at: this.#whenClear(hold) }));
    return hold.candidate.queue.policy.backfillFor === 0 ? 0 : Math.min(known.at - now, Number.MAX_SAFE_INTEGER);
  }

  /** False if not even empty nodes could hold it. */
  isPossible(shape: Shape): boolean {
    const { known, layoutVersion } = this.nodes;
    if (!known) return true;
    const found = this.#possible.get(shape);
    if (found?.layoutVersion === layoutVersion) return found.possible;
    const possible = new Packer(this.nodes.layout, shape).place(whenEmpty) !== undefined;
    this.nodes.searched += this.nodes.byName.size;
    this.#possible.set(shape, { layoutVersion, possible });
    return possible;
  }

  /** Whether only pods that never end could make room for it. Then keeping anything for it would be in vain. */
  isBlockedByServices(candidate: Candidate): boolean {
    const [{ shape, possible }, { known, lastingVersion: version }] = [candidate, this.nodes];
    // A rollout's old pods do end, and what is owed has its room already.
    if (!shape || !possible || !known || isRollout(candidate) || isOwed(candidate)) return false;
    let found = this.#blocked.get(shape);
    if (found?.version !== version) {
      this.#blocked.set(
        shape,
        (found = { version, isBlocked: new Packer(this.nodes.layout, shape).place(atBest) === undefined }),
      );
      this.nodes.searched += this.nodes.byName.size;
    }
    return found.isBlocked;
  }

  seatsFor(candidate: Candidate, shape: Shape, when: 'present' | 'planned'): Seats | undefined {
    if (!this.nodes.known) return undefined;
    if (when === 'planned' || isOwed(candidate) || shape.isOwn)
      return new Packer(this.nodes.layout, shape).place(this.freeFor(candidate, when));
    const open = this.#openTo(candidate, when);
    const key = open.map((hold) => hold.candidate.queue.path).join();
    return ensure(
      this.#finders,
      key,
      () =>
        new Finder(
          this.nodes,
          open.reduce((free, { taken }) => taken.upon(free), unclaimed),
        ),
    ).seatsFor(shape);
  }

  /** A group may use its own claims and held shares. What else is owed may also use what is reserved for overdue groups. */
  freeFor(candidate: Candidate, when: 'present' | 'planned'): Free {
    const own = { present: new OnNodes(), planned: new OnNodes() };
    for (const member of membersOf(candidate.group.in('claiming', 'vacating', 'vacant'))) {
      const booking = this.nodes.bookingOf(member);
      for (const column of ['present', 'planned'] as const) {
        if (booking?.columns.includes(column)) own[column].add(booking.node, booking.takes);
      }
    }
    const [owed, open] = [isOwed(candidate) && !isClaim(candidate), this.#openTo(candidate, when)];
    return (node, resource) => {
      const { total, present, planned, held } = node.row(resource);
      const now = when === 'present' ? present - own.present.get(node, resource) : 0;
      const kept = owed ? 0 : open.reduce((left, { taken }) => left - taken.get(node, resource), held);
      const ours = own.planned.get(node, resource);
      const free = total - Math.max(now, planned - ours);
      return Math.max(free - kept, Math.min(free, ours));
    };
  }

  /** A hold is open to its group, to work ahead of that in its line, and to work that will have ended in time. */
  #openTo(candidate: Candidate, when: 'present' | 'planned'): Hold[] {
    const { queue, group, limit } = candidate;
    return [...this.holds.values()].filter((hold) => {
      const holder = hold.candidate;
      if (holder.queue === queue && (holder.group === group || compareCandidates(candidate, holder) < 0)) return true;
      return when === 'present' && limit < Infinity && limit <= this.windowOf(hold);
    });
  }

  #whenClear({ taken }: Hold): number {
    const freed = new OnNodes();
    const lacks = (node: Node): boolean =>
      [...(taken.amounts.get(node)?.keys() ?? [])].some(
        (resource) => onceLeft(node, resource) + freed.get(node, resource) < 0,
      );
    const short = new Set([...taken.amounts.keys()].filter(lacks));
    if (short.size === 0) return -Infinity;
    for (const { at, member } of this.timeline.ends.sorted) {
      const booking = this.nodes.bookingOf(member);
      if (!booking || !short.has(booking.node)) continue;
      freed.add(booking.node, booking.takes);
      if (!lacks(booking.node) && short.delete(booking.node) && short.size === 0) return at;
    }
    return Infinity;
  }
}
