import { ensure, tally } from '../collections.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import { placeByClearing } from '../nodes/clear.ts';
import { countOn, fitOn, OnNodes, type Free, type Node } from '../nodes/node.ts';
import type { Allocation, Nodes } from '../nodes/nodes.ts';
import { Packer, takenBy, type NodeAssignment } from '../nodes/pack.ts';
import type { Shape } from '../nodes/shape.ts';
import { workLost } from './offers.ts';
import type { Victim } from './victims.ts';
import { domainOf, isHard } from '../nodes/neighbours.ts';
import { isCounter } from '../nodes/records.ts';

const membersIn = ({ member, podSets }: Victim): Member[] => (member ? [member] : membersOf(podSets));

/** A node's price goes by the highest rank of its victims, and then by their work lost, which is far less than this. */
const RANK = 2 ** 40;

/** The nodes that a preemptor has chosen, and what they still lack as victims are taken and spared. */
export class Clearing {
  readonly #lacks = new OnNodes();
  readonly #short = new Set<Node>();
  /** A member can go both as an extra and with its whole group. */
  readonly #going = new Map<Member, number>();

  constructor(
    private readonly nodes: Nodes,
    private readonly shape: Shape,
    readonly assigned: NodeAssignment,
    private readonly free: Free,
  ) {
    const seen = new Packer(nodes.layout, shape).seen(free);
    for (const [node, amounts] of takenBy(shape, assigned).amounts) {
      const lacks = [...amounts].map(([resource, amount]) => [resource, amount - seen(node, resource)] as const);
      this.#add({ node, takes: lacks.filter(([resource, amount]) => amount > 0 || !isCounter(resource)) }, 1);
    }
    for (const { key, ties } of shape.pods) {
      for (const tie of ties.filter((one) => one.kind === 'anti-affinity' && isHard(one))) {
        const domains = new Set(assigned.get(key)?.flatMap((node) => domainOf(node, tie) ?? []));
        for (const node of nodes.layout.all.filter((one) => domains.has(domainOf(one, tie) ?? ' ')))
          this.#add(
            { node, takes: [[tie.counter, countOn(node, tie.counter, free) - this.#lacks.get(node, tie.counter)]] },
            1,
          );
      }
    }
  }

  /** Whether the preemptor would have room with no more victims than those that are taken. A spread constraint may need others. */
  isEnough(): boolean {
    if (this.shape.pods.every(({ ties }) => ties.length === 0)) return true;
    const freed = new OnNodes();
    for (const { node, takes } of [...this.#going.keys()].flatMap((one) => this.nodes.allocationOf(one) ?? []))
      freed.add(node, takes);
    return new Packer(this.nodes.layout, this.shape).place(freed.upon(this.free)) !== undefined;
  }

  /** The nodes that lack something yet. */
  get short(): ReadonlySet<Node> {
    return this.#short;
  }

  helps(victim: Victim): boolean {
    return membersIn(victim).some((member) => {
      const allocation = this.nodes.allocationOf(member);
      return allocation?.takes.some(([resource]) => this.#lacks.get(allocation.node, resource) > 0);
    });
  }

  count(victim: Victim, by: 1 | -1): void {
    for (const member of membersIn(victim)) {
      const went = this.#going.has(member);
      tally(this.#going, member, by);
      const allocation = went === this.#going.has(member) ? undefined : this.nodes.allocationOf(member);
      const lacks = allocation && this.#lacks.amounts.get(allocation.node);
      if (lacks)
        this.#add({ node: allocation.node, takes: allocation.takes.filter(([resource]) => lacks.has(resource)) }, -by);
    }
  }

  #add({ node, takes }: Omit<Allocation, 'columns'>, times: number): void {
    const lacks = this.#lacks.add(node, takes, times).amounts.get(node);
    if ([...(lacks?.values() ?? [])].some((amount) => amount > 0)) this.#short.add(node);
    else this.#short.delete(node);
  }
}

/** What some victims hold on each node. From that it chooses the nodes to clear. */
export class Occupants {
  readonly #freed = new OnNodes();
  readonly #onNode = new Map<Node, { allocation: Allocation; rank: number; work: number }[]>();
  readonly #ruledOut = new Set<Node>();

  /** `victims` come cheapest first, each with its rank. */
  constructor(
    private readonly nodes: Nodes,
    readonly victims: ReadonlyMap<Victim, number>,
    now: number,
  ) {
    const seen = new Set<Member>();
    for (const [victim, rank] of victims) {
      const members = membersIn(victim);
      const work = victim.stamped ? 0 : workLost(victim, now);
      for (const member of members) {
        const allocation = seen.has(member) ? undefined : nodes.allocationOf(member);
        if (!allocation) continue;
        seen.add(member);
        this.#freed.add(allocation.node, allocation.takes);
        ensure(this.#onNode, allocation.node, () => []).push({ allocation, rank, work });
      }
    }
  }

  /** These could not be cleared after all, as when a disruption budget ran out. */
  ruleOut(nodes: Iterable<Node>): void {
    for (const node of nodes) this.#ruledOut.add(node);
  }

  clearingFor(shape: Shape, now: Free): Clearing | undefined {
    const cleared: Free = (node, resource) =>
      now(node, resource) + (this.#ruledOut.has(node) ? 0 : this.#freed.get(node, resource));
    const { takes = [], count = 1 } = shape.pods[0] ?? {};
    const priceOf = (node: Node): number => {
      const wanted = Math.min(count, fitOn(node, takes, cleared));
      const left = new OnNodes();
      let highest = 0;
      let total = 0;
      for (const { allocation, rank, work } of this.#onNode.get(node) ?? []) {
        highest = rank;
        total = total + work;
        if (fitOn(node, takes, left.add(node, allocation.takes).upon(now)) >= wanted) break;
      }
      return highest * RANK + total;
    };
    const assigned = this.victims.size > 0 && placeByClearing(this.nodes.layout, shape, { now, cleared, priceOf });
    return assigned ? new Clearing(this.nodes, shape, assigned, now) : undefined;
  }
}
