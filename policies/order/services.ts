import { ensure, include } from '../collections.ts';
import { hasPreemption } from '../config/policy.ts';
import { allOf } from '../pods/amounts.ts';
import type { PodRecord } from '../pods/record.ts';
import { membersOf, type PodSet } from '../groups/pod-set.ts';
import { Finder } from '../nodes/finder.ts';
import { OnNodes, type Free } from '../nodes/node.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import { Usage } from '../quota/usage.ts';
import { goesFirst, isRollout, type Candidate } from './candidate.ts';
import type { Bucket } from './line.ts';
import type { Room } from './room.ts';

/** The running members of one group that will not end by themselves. */
export interface Service {
  readonly queue: Queue;
  readonly podSets: readonly PodSet[];
  readonly cost: Cost;
}

/** Quota and nodes as they would be once all the work that can end, or that a candidate may evict, is gone. */
interface AtBest {
  readonly usage: Usage;
  readonly finder: Finder;
}

interface AfterEvictions {
  /** Without the services of its own queue that it may evict, and then also without those that borrow. */
  readonly own: AtBest;
  readonly all: AtBest;
}

/** The services of one tree. Keeping anything for a group that would not fit beside them would be in vain. */
export class Services {
  readonly usage = new Usage();
  readonly #all = new Set<Service>();
  readonly #forPreemptors = new Map<string, AfterEvictions>();

  constructor(
    private readonly room: Room,
    private readonly isUnderBudget: (pod: PodRecord) => boolean,
  ) {}

  enter(service: Service, by: 1 | -1): void {
    include(this.#all, service, by > 0);
    this.usage.add(service.queue, service.cost, by);
  }

  /** Says that the services, the quotas or the disruption budgets have changed. */
  changed(): void {
    this.#forPreemptors.clear();
  }

  /** What they hold of the candidate's queue for good. */
  used(candidate: Candidate, slot: Slot): bigint {
    return this.#afterEvictions(candidate).own.usage.used(candidate.queue, slot);
  }

  /** The most quota that they leave it. */
  available(candidate: Candidate, slot: Slot): bigint {
    return this.#leftAfter(this.#atBest(candidate), candidate, slot);
  }

  /** The most that they leave any of a bucket. Its head may evict all that a later one may, but for its size. */
  availableToAny({ head }: Bucket, slot: Slot): bigint {
    return this.#leftAfter(this.#afterEvictions(head).all, head, slot);
  }

  /** Unmanaged pods and those that hang in Terminating count too. A rollout's old pods do end. */
  readonly leaveRoom = (candidate: Candidate): boolean => {
    const { shape } = candidate;
    if (!shape || !this.room.nodes.knowAllFor(shape) || isRollout(candidate) || goesFirst(candidate)) return true;
    return this.#atBest(candidate).finder.fits(shape);
  };

  roomFor(candidate: Candidate): Free {
    return this.#atBest(candidate).finder.free;
  }

  /** Only work that is within its queue's quota of everything may reclaim. */
  #atBest(candidate: Candidate): AtBest {
    const { queue, rise } = candidate;
    const { own, all } = this.#afterEvictions(candidate);
    return own !== all && allOf(rise, (slot, amount) => amount <= own.usage.unused(queue, slot)) ? all : own;
  }

  #leftAfter({ usage }: AtBest, { queue, kind }: Candidate, slot: Slot): bigint {
    return usage.available(queue, slot) + (kind === 'surge' ? queue.surge(slot) : 0n);
  }

  /** It counts only on evictions that are sure to be allowed. Where a search finds more, the preemptor reserves those. */
  #afterEvictions({ queue, priority, head, rise }: Candidate): AfterEvictions {
    const { policy } = queue;
    const { nodes, besideServices } = this.room;
    const asItIs = { usage: this.usage, finder: besideServices };
    if (this.#all.size === 0 || !hasPreemption(policy) || !head.preempts) return { own: asItIs, all: asItIs };
    const slots = [...rise.keys()].filter(({ isLocal }) => !isLocal);
    const key = [queue.path, head.namespace, priority, head.specPriority, ...slots.map(({ id }) => id)].join();
    const without = (before: AtBest, mayEvict: (service: Service, usage: Usage) => boolean): AtBest => {
      const usage = before.usage.overlay();
      const freed = new OnNodes();
      for (const service of this.#all) {
        const members = mayEvict(service, usage) ? membersOf(service.podSets) : [];
        if (members.length === 0 || members.some(({ pod }) => !pod.preemptible || this.isUnderBudget(pod))) continue;
        usage.add(service.queue, service.cost, -1);
        for (const { node, takes } of members.flatMap((one) => nodes.allocationOf(one) ?? [])) freed.add(node, takes);
      }
      const isSame = freed.amounts.size === 0;
      return {
        usage,
        finder: isSame ? before.finder : new Finder(nodes, freed.upon(before.finder.free), 'lastingVersion'),
      };
    };
    const isLower = ({ sample }: PodSet): boolean =>
      sample.namespace === head.namespace
        ? sample.priority < priority && sample.specPriority <= head.specPriority
        : sample.specPriority < head.specPriority;
    const borrows = ({ queue: other, cost }: Service, usage: Usage): boolean => {
      const levels = other.lineage.filter((level) => !queue.lineage.includes(level));
      return slots.some(
        (slot) => cost.get(slot) && levels.length > 0 && levels.every((level) => usage.borrowed(level, slot) > 0n),
      );
    };
    return ensure(this.#forPreemptors, key, () => {
      const { lowerPriority, reclaim } = policy.preemption;
      const own = lowerPriority ? without(asItIs, (one) => one.queue === queue && one.podSets.every(isLower)) : asItIs;
      return { own, all: reclaim ? without(own, borrows) : own };
    });
  }
}
