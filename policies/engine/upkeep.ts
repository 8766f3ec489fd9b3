import { hasPreemption, type QueuePolicy } from '../config/policy.ts';
import type { Group } from '../groups/group.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import type { Nodes } from '../nodes/nodes.ts';
import type { Devices } from './devices.ts';
import type { Timeouts } from './timeouts.ts';

/** Brings a group that has changed up to date, before the cache takes it in. */
export class Upkeep {
  #isListed = false;

  constructor(
    private readonly groups: Groups,
    private readonly devices: Devices,
    private readonly timeouts: Timeouts,
    private readonly nodes: Nodes,
  ) {}

  setListed(listed: boolean): void {
    this.#isListed = listed;
    for (const group of listed ? this.groups.byKey.values() : []) if (!group.alive) this.groups.changed.add(group);
  }

  /** Returns the times at which it must be done again. */
  follow(group: Group, queue: QueuePolicy | undefined, now: number): number[] {
    const { groups, timeouts } = this;
    const spentAt = this.#forgetFinished(group, now);
    groups.retire(group, now);
    timeouts.assess(group, queue, now);
    if (group.broken && queue?.placement && hasPreemption(queue)) this.#dropUselessPlaceholders(group, now);
    return [
      spentAt,
      group.id === undefined ? Infinity : groups.lifetimes.endOf(group),
      groups.lifetimes.keptUntil(group),
      timeouts.follow(group, queue, now),
    ];
  }

  /** Finished pods stay in the cluster until someone deletes them, and must not fill podgate's memory meanwhile. */
  #forgetFinished(group: Group, now: number): number {
    const finished = group.kind === 'lone' || this.#isListed ? group.in('succeeded', 'ended') : [];
    const spentAt = finished.length > 0 ? this.groups.lifetimes.spentAt(group) : Infinity;
    for (const { pod, evicted } of spentAt <= now ? membersOf(finished) : [])
      if (pod.deletedAt === undefined && !evicted) this.devices.remove(pod.uid, now);
    return spentAt;
  }

  /** Work with a placeholder does not preempt. So a replacement gives up one whose node is lost, and is first in line instead. */
  #dropUselessPlaceholders(group: Group, now: number): void {
    if (group.in('waiting').length === 0) return;
    this.groups.placeholders.drop(group, now, ({ node }) => node !== undefined && !this.nodes.byName.get(node)?.usable);
  }
}
