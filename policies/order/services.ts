import { ensure, include } from '../collections.ts';
import { evictsBorrowers, hasPreemption } from '../config/policy.ts';
import { membersOf, type PodSet } from '../groups/pod-set.ts';
import { Finder } from '../nodes/finder.ts';
import { OnNodes, type Free } from '../nodes/node.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import { Usage } from '../quota/usage.ts';
import { goesFirst, isRollout, type Candidate } from './candidate.ts';
import { atBest, type Room } from './room.ts';

/** The running members of one group that will not end by themselves. */
export interface Service {
  readonly queue: Queue;
  readonly podSets: readonly PodSet[];
  readonly cost: Cost;
  /** `Infinity` if they cannot be preempted. */
  readonly priority: number;
}

/** Quota and nodes as they would be once all the work that can end, or that a candidate may evict, is gone. */
interface AtBest {
  readonly usage: Usage;
  readonly finder: Finder;
}

/** The services of one tree. Keeping anything for a group that would not fit beside them would be in vain. */
export class Services {
  readonly usage = new Usage();
  readonly #all = new Set<Service>();
  readonly #forPreemptors = new Map<string, AtBest>();

  constructor(private readonly room: Room) {}

  enter(service: Service, by: 1 | -1): void {
    include(this.#all, service, by > 0);
    this.usage.add(service.queue, service.cost, by);
  }

  /** Says that the services or the quotas have changed. */
  changed(): void {
    this.#forPreemptors.clear();
  }

  /** What they hold of the candidate's queue for good. */
  used(candidate: Candidate, slot: Slot): bigint {
    return this.#atBest(candidate).usage.used(candidate.queue, slot);
  }

  /** The most quota that they leave it. */
  available(candidate: Candidate, slot: Slot): bigint {
    const { queue, kind } = candidate;
    return this.#atBest(candidate).usage.available(queue, slot) + (kind === 'surge' ? queue.surge(slot) : 0n);
  }

  /** Unmanaged pods and those that hang in Terminating count too. A rollout's old pods do end. */
  readonly leaveRoom = (candidate: Candidate): boolean => {
    const { shape } = candidate;
    if (!shape || !this.room.nodes.known || isRollout(candidate) || goesFirst(candidate)) return true;
    return this.#atBest(candidate).finder.fits(shape);
  };

  roomFor(candidate: Candidate): Free {
    return this.#atBest(candidate).finder.free;
  }

  #atBest({ queue, priority, head }: Candidate): AtBest {
    const [{ policy }, { nodes, besideServices }] = [queue, this.room];
    if (this.#all.size === 0 || !hasPreemption(policy) || !head.preempts)
      return { usage: this.usage, finder: besideServices };
    const below = policy.preemption.lowerPriority ? priority : -Infinity;
    const borrows = ({ queue, cost }: Service): boolean =>
      [...cost.keys()].some((slot) => this.usage.borrowed(queue, slot) > 0n);
    return ensure(this.#forPreemptors, `${queue.path} ${below}`, () => {
      const [usage, freed] = [this.usage.overlay(), new OnNodes()];
      for (const service of this.#all) {
        const isOwn = service.queue === queue;
        if (!(isOwn ? service.priority < below : evictsBorrowers(policy) && borrows(service))) continue;
        usage.add(service.queue, service.cost, -1);
        for (const { node, takes } of membersOf(service.podSets).flatMap((one) => nodes.allocationOf(one) ?? []))
          freed.add(node, takes);
      }
      const finder = freed.amounts.size > 0 ? new Finder(nodes, freed.upon(atBest), 'lastingVersion') : besideServices;
      return { usage, finder };
    });
  }
}
