import { ensure } from '../collections.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import { Finder } from '../nodes/finder.ts';
import { isOfClass } from '../nodes/inventory.ts';
import { OnNodes, type Free, type Node } from '../nodes/node.ts';
import type { Nodes } from '../nodes/nodes.ts';
import { Packer, type NodeAssignment } from '../nodes/pack.ts';
import { Shapes, type Shape } from '../nodes/shape.ts';
import type { Queue } from '../quota/queue.ts';
import { compareCandidates, isReserving, goesFirst, type Candidate } from './candidate.ts';
import type { Timeline } from './timeline.ts';
import type { Closures } from '../nodes/closures.ts';

/** The nodes of a queue's overdue group. */
export interface ReservedNodes {
  readonly owner: Candidate;
  /** Each carries its part as its reservation. */
  readonly members: readonly Member[];
  readonly taken: OnNodes;
}

/** Room that running pods hold, or that is reserved, is not free. */
export const freeNow: Free = (node, resource) => {
  const { total, present, planned, reserved } = node.row(resource);
  return total - Math.max(present, planned) - reserved;
};

/** What is free once the pods that are leaving have left. */
export const onceLeft: Free = (node, resource) => {
  const { total, planned, reserved } = node.row(resource);
  return total - planned - reserved;
};

export const whenEmpty: Free = (node, resource) => node.row(resource).total;

/** What is free once all the work that ends by itself has ended. Nobody knows when a device claim ends, so it may. */
export const atBest: Free = (node, resource) => {
  const { total, fixed } = node.row(resource);
  return isOfClass(resource) ? total : total - fixed;
};

/** The nodes as the candidates of one policy see them. All trees share it. */
export class Room {
  readonly shapes: Shapes;
  readonly reserved = new Map<Queue, ReservedNodes>();
  readonly besideServices: Finder;
  readonly #whenEmpty: Finder;
  /** By the queues whose reserved nodes they may use. */
  readonly #finders = new Map<string, Finder>();
  readonly #clearAt = new WeakMap<ReservedNodes, { version: number; at: number }>();

  constructor(
    readonly nodes: Nodes,
    readonly closures: Closures,
    levels: readonly string[],
    private readonly timeline: Timeline,
  ) {
    this.shapes = new Shapes(nodes, levels);
    this.besideServices = new Finder(nodes, atBest, 'lastingVersion');
    this.#whenEmpty = new Finder(nodes, whenEmpty, 'layoutVersion');
  }

  setReserved(queue: Queue, reserved: ReservedNodes | undefined): void {
    if (reserved) this.reserved.set(queue, reserved);
    else if (!this.reserved.delete(queue)) return;
    for (const key of this.#finders.keys()) if (key) this.#finders.delete(key);
  }

  /** The longest run limit that ends before the work on these nodes has made way. */
  gapBefore(reserved: ReservedNodes): number {
    const { ends, now } = this.timeline;
    const version = this.nodes.version + ends.version;
    let known = this.#clearAt.get(reserved);
    if (known?.version !== version) this.#clearAt.set(reserved, (known = { version, at: this.#whenClear(reserved) }));
    return reserved.owner.queue.policy.backfillFor === 0 ? 0 : Math.min(known.at - now, Number.MAX_SAFE_INTEGER);
  }

  /** False if not even empty nodes could hold it. */
  isPossible(shape: Shape): boolean {
    return !this.nodes.knowAllFor(shape) || this.#whenEmpty.fits(shape);
  }

  assignIfEmpty(shape: Shape): NodeAssignment | undefined {
    return this.#whenEmpty.assign(shape);
  }

  assign(candidate: Candidate, shape: Shape, when: 'present' | 'planned'): NodeAssignment | undefined {
    if (!this.nodes.knowAllFor(shape)) return undefined;
    if (when === 'planned' || goesFirst(candidate) || shape.isOwn)
      return new Packer(this.nodes.layout, shape).place(this.freeFor(candidate, when));
    const open = this.#openTo(candidate, when);
    const free = open.reduce((free, { taken }) => taken.upon(free), freeNow);
    const key = open.map(({ owner }) => owner.queue.path).join();
    return ensure(this.#finders, key, () => new Finder(this.nodes, free)).assign(shape);
  }

  /** A group may use its own reservations. Other work that goes first may also use what is reserved for overdue groups. */
  freeFor(candidate: Candidate, when: 'present' | 'planned'): Free {
    const own = { present: new OnNodes(), planned: new OnNodes() };
    for (const member of membersOf(candidate.group.in('reserving', 'vacating', 'vacant'))) {
      const allocation = this.nodes.allocationOf(member);
      for (const column of ['present', 'planned'] as const) {
        if (allocation?.columns.includes(column)) own[column].add(allocation.node, allocation.takes);
      }
    }
    const takesAll = goesFirst(candidate) && !isReserving(candidate);
    const open = this.#openTo(candidate, when);
    const ahead = this.reserved.get(candidate.queue);
    const closed = ahead && !takesAll && !open.includes(ahead) ? ahead.taken : undefined;
    return (node, resource) => {
      const { total, present, planned, reserved } = node.row(resource);
      const now = when === 'present' ? present - own.present.get(node, resource) : 0;
      const kept = takesAll ? 0 : open.reduce((left, { taken }) => left - taken.get(node, resource), reserved);
      const ours = own.planned.get(node, resource);
      const free = total - Math.max(now, planned - ours);
      // A preemptor may have what it frees on reserved nodes, unless those are for work ahead of it in its own line.
      return Math.max(free - kept, Math.min(free - (ours > 0 ? 0 : (closed?.get(node, resource) ?? 0)), ours));
    };
  }

  /** Reserved nodes are open to their owner, to work ahead of that in its line, and to work that will have ended in time. */
  #openTo(candidate: Candidate, when: 'present' | 'planned'): ReservedNodes[] {
    const { queue, group, limit } = candidate;
    return [...this.reserved.values()].filter((reserved) => {
      const { owner } = reserved;
      if (owner.queue === queue && (owner.group === group || compareCandidates(candidate, owner) < 0)) return true;
      return when === 'present' && limit < Infinity && limit <= this.gapBefore(reserved);
    });
  }

  #whenClear({ taken }: ReservedNodes): number {
    const freed = new OnNodes();
    const lacks = (node: Node): boolean =>
      [...(taken.amounts.get(node)?.keys() ?? [])].some(
        (resource) => onceLeft(node, resource) + freed.get(node, resource) < 0,
      );
    const short = new Set([...taken.amounts.keys()].filter(lacks));
    if (short.size === 0) return -Infinity;
    for (const { at, member } of this.timeline.ends.sorted) {
      const allocation = this.nodes.allocationOf(member);
      if (!allocation || !short.has(allocation.node)) continue;
      freed.add(allocation.node, allocation.takes);
      if (!lacks(allocation.node) && short.delete(allocation.node) && short.size === 0) return at;
    }
    return Infinity;
  }
}
