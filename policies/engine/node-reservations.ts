import type { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import { placeByClearing, placeSoonest } from '../nodes/clear.ts';
import { OnNodes, type Free, type Node } from '../nodes/node.ts';
import type { Allocation } from '../nodes/nodes.ts';
import { takenBy, type NodeAssignment } from '../nodes/pack.ts';
import type { Shape } from '../nodes/shape.ts';
import { compareAges, goesFirst, type Candidate } from '../order/candidate.ts';
import { BEFORE_PLACING, check } from '../order/check.ts';
import { isBlocked } from '../order/constraint.ts';
import { reservedIn } from '../order/overdue.ts';
import { freeNow, onceLeft, type Room } from '../order/room.ts';
import type { State } from '../order/state.ts';
import type { Timeline } from '../order/timeline.ts';
import type { Queue } from '../quota/queue.ts';
import { Timers } from '../timers.ts';
import { reserveFor } from './node-assignment.ts';
import type { PodRecord } from '../pods/record.ts';

/** How long a choice of nodes stands. Other nodes may have come nearer to free since. */
const REVIEW_MS = 60_000;

/** For whom nodes were last sought in a queue, when, and how often they had changed by then and by the last look. */
interface Choice {
  readonly owners: string;
  readonly at: number;
  readonly changes: number;
  looked: number;
}

/** Adds nodes to one reservation of each queue: the first whose owner lacks nothing but room. Older groups choose first. */
export class NodeReservations {
  readonly reviews = new Timers<Queue>();
  readonly #choices = new Map<Queue, Choice>();
  /** How often it has changed the nodes itself. */
  #ownChanges = 0;

  constructor(
    private readonly groups: Groups,
    private readonly room: Room,
    private readonly timeline: Timeline,
  ) {}

  /** Returns a stand-in that must first be split into one for each pod, if nodes are due to that. */
  review(queue: Queue, state: State): PodRecord | undefined {
    if (!this.room.nodes.known) return undefined;
    const ready = reservedIn(queue, state).owners.flatMap((owner) =>
      owner.shape &&
      this.room.nodes.knowAllFor(owner.shape) &&
      !goesFirst(owner) &&
      !isBlocked(check(owner, state, BEFORE_PLACING))
        ? { owner, shape: owner.shape }
        : [],
    );
    const owners = ready.map(({ owner, shape }) => `${owner.head.uid} ${shape.id}`).join();
    if (this.#stands(queue, owners, state)) return undefined;
    this.drop(queue);
    for (const { owner, shape } of ready) {
      if (this.room.assign(owner, shape, 'present')) return undefined;
      if (owner.parts.some(({ podSet, count }) => count > podSet.members.size)) return owner.head;
      if (this.#reserve(owner, shape, state.tree.services.roomFor(owner))) break;
    }
    if (ready.length === 0) return undefined;
    const at = this.timeline.now;
    const changes = this.#changes;
    this.#choices.set(queue, { owners, at, changes, looked: changes });
    this.reviews.set(queue, at + REVIEW_MS);
    return undefined;
  }

  /** A reservation ends with that of any of its members, as when one is released or deleted. */
  follow(group: Group): void {
    for (const [queue, { owner, members }] of this.room.reserved)
      if (owner.group === group && members.some(({ reservation }) => reservation?.purpose !== 'overdue'))
        this.drop(queue);
  }

  drop(queue: Queue): void {
    const { reserved } = this.room;
    const { members } = reserved.get(queue) ?? {};
    this.#choices.delete(queue);
    if (!members) return;
    this.room.setReserved(queue, undefined);
    this.#own(() => {
      for (const member of members)
        if (member.reservation?.purpose === 'overdue') this.groups.reserve(member, undefined, this.timeline.now);
    });
    // A queue that found no nodes may have use for these.
    for (const other of this.#choices.keys()) if (!reserved.has(other)) this.#choices.delete(other);
  }

  dropAll(): void {
    for (const queue of this.room.reserved.keys()) this.drop(queue);
  }

  get #changes(): number {
    return this.room.nodes.version + this.timeline.ends.version - this.#ownChanges;
  }

  #own<Result>(change: () => Result): Result {
    const before = this.room.nodes.version;
    const result = change();
    this.#ownChanges += this.room.nodes.version - before;
    return result;
  }

  /** A choice gives way at once to nodes that run limits will free sooner, since estimates count on those. */
  #stands(queue: Queue, owners: string, { tree }: State): boolean {
    const choice = this.#choices.get(queue);
    const reserved = this.room.reserved.get(queue);
    const { now } = this.timeline;
    if (choice?.owners !== owners || (now >= choice.at + REVIEW_MS && choice.changes !== this.#changes)) return false;
    if (!reserved?.owner.shape || choice.looked === this.#changes) return true;
    choice.looked = this.#changes;
    const atBest = tree.services.roomFor(reserved.owner);
    const isSpoilt = ([node, amounts]: [Node, Map<string, number>]): boolean =>
      !node.usable || [...amounts].some(([resource]) => atBest(node, resource) < node.row(resource).reserved);
    if ([...reserved.taken.amounts].some(isSpoilt)) return false;
    return !this.#soonest(reserved.owner.shape, reserved.taken, now + this.room.gapBefore(reserved));
  }

  /** The nodes that run limits free first, if they do before that time. `open` is reserved room that may be taken. */
  #soonest(shape: Shape, open: OnNodes, before = Infinity): NodeAssignment | undefined {
    const { nodes } = this.room;
    const ending: Allocation[] = [];
    for (const { at, member } of this.timeline.ends.sorted) {
      if (at >= before) break;
      const allocation = nodes.allocationOf(member);
      if (allocation) ending.push(allocation);
    }
    if (ending.length > 0) nodes.searched += nodes.byName.size;
    return placeSoonest(nodes.layout, shape, open.upon(onceLeft), ending);
  }

  #reserve(owner: Candidate, shape: Shape, atBest: Free): boolean {
    const { reserved, nodes } = this.room;
    const younger = [...reserved.values()].filter((other) => compareAges(owner, other.owner) < 0);
    const open = new OnNodes();
    for (const { taken } of younger) open.addAll(taken);
    const now = open.upon(freeNow);
    /** How far from free: the largest part of any resource that the pods need and others hold. */
    const priceOf = (node: Node): number =>
      Math.max(
        ...shape.pods.flatMap(({ takes }) => takes.map(([name]) => 1 - now(node, name) / (node.row(name).total || 1))),
      );
    const cleared = open.upon((node, resource) => atBest(node, resource) - node.row(resource).reserved);
    const assigned = this.#soonest(shape, open) ?? placeByClearing(nodes.layout, shape, { now, cleared, priceOf });
    nodes.searched += nodes.byName.size;
    if (!assigned) return false;
    const chosen = takenBy(shape, assigned).amounts;
    for (const other of younger)
      if ([...other.taken.amounts.keys()].some((node) => chosen.has(node))) this.drop(other.owner.queue);
    const context = { groups: this.groups, room: this.room, now: this.timeline.now };
    const members = this.#own(() => reserveFor(owner, assigned, { purpose: 'overdue' }, context));
    const taken = new OnNodes();
    for (const { node, takes } of members.flatMap((one) => nodes.allocationOf(one) ?? [])) taken.add(node, takes);
    this.room.setReserved(owner.queue, { owner, members, taken });
    return true;
  }
}
