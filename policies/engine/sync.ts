import { Group } from '../groups/group.ts';
import type { Groups } from '../groups/groups.ts';
import type { Member } from '../groups/member.ts';
import type { Nodes } from '../nodes/nodes.ts';
import type { Tree } from '../order/state.ts';
import { isSpent, STEPS_A_CALL, type Round } from './round.ts';

/** How many of a tree's outdated groups are taken in at one turn, and how many pod sets make a step. */
const OUTDATED_A_TURN = 32;
const POD_SETS_A_STEP = 16;
/** Of groups that are only marked. */
const GROUPS_A_STEP = 50;

/** Brings the cache up to date with the groups, the nodes and the time, a bounded amount at once. */
export class Sync {
  /** Whether the cache is far from up to date, as after a policy edit. */
  isBehind = false;
  /** The counters of the nodes and of run limits, as they were when waiting work last heard of them. */
  readonly #seen = { gains: 0, layout: 0, ends: 0, lasting: 0 };
  #toOutdate: Iterator<Group, undefined> | undefined;
  #untilSweep = STEPS_A_CALL;

  constructor(
    private readonly groups: Groups,
    private readonly nodes: Nodes,
    private readonly follow: { group(group: Group, now: number): void; member(member: Member, now: number): void },
  ) {}

  /** Has every group judged again, as after a change to the nodes that windows close. */
  outdateAll(): void {
    this.#toOutdate = this.groups.byKey.values();
  }

  /** Takes in all that any decision depends on. False if the round's work is used up first. */
  changes(round: Round): boolean {
    const { timers, changed } = this.groups;
    for (; this.#toOutdate && !isSpent(round); round.steps += 1 / GROUPS_A_STEP) {
      const { value: group } = this.#toOutdate.next();
      if (group) round.cache.outdate(group);
      else this.#toOutdate = undefined;
    }
    do {
      for (let due; !isSpent(round) && (due = timers.takeDue(round.now)); round.steps += 0.25) {
        if (due instanceof Group) changed.add(due);
        else this.follow.member(due, round.now);
      }
      for (let flipped; !isSpent(round) && (flipped = round.cache.shapes.nextChanged());)
        for (const group of flipped) round.cache.outdate(group);
      for (const group of changed) {
        if (isSpent(round)) break;
        round.steps += 1 + Math.floor(group.podSets.length / POD_SETS_A_STEP);
        changed.delete(group);
        this.follow.group(group, round.now);
        if (--this.#untilSweep < 0) this.#forgetUsers(round);
      }
    } while (!isSpent(round) && timers.next() <= round.now);
    this.#tellOfNodes(round);
    for (const group of round.cache.budgeted.review(round.now)) round.cache.outdate(group);
    this.isBehind = changed.size > 0 && (this.isBehind || changed.size > STEPS_A_CALL);
    return !isSpent(round);
  }

  /** The same, with every tree's outdated groups. */
  all(round: Round): boolean {
    const { cache } = round;
    while (this.changes(round)) if (![...cache.unsettled].some((root) => this.someOf(cache.treeOf(root)))) return true;
    return false;
  }

  /** Marks some of a tree's outdated groups as changed. False if it has none. */
  someOf({ outdated }: Tree): boolean {
    let count = 0;
    for (const group of outdated) {
      outdated.delete(group);
      if (this.groups.byKey.get(group.key) === group) this.groups.changed.add(group);
      if (++count === OUTDATED_A_TURN) break;
    }
    return count > 0;
  }

  #tellOfNodes({ cache }: Round): void {
    const seen = this.#seen;
    const { gains, layoutVersion: layout, lastingVersion: lasting } = this.nodes;
    const ends = this.groups.ends.version;
    if (seen.gains !== gains || seen.layout !== layout || seen.ends !== ends) cache.notify('nodes');
    if (seen.lasting !== lasting) cache.reviewPlacing();
    Object.assign(seen, { gains, layout, ends, lasting });
  }

  /** It looks at every group and queue, so it waits until as many changes have been taken in. */
  #forgetUsers({ cache }: Round): void {
    const users = new Set<string>();
    for (const { podSets } of this.groups.byKey.values()) for (const { sample } of podSets) users.add(sample.user);
    cache.keepUsers(users);
    this.#untilSweep = STEPS_A_CALL + this.groups.byKey.size + cache.queues.size;
  }
}
