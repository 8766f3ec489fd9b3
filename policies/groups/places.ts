import { includeUnder } from '../collections.ts';
import type { Group } from './group.ts';
import type { Member } from './member.ts';

/** Keeps the place of interrupted work. A group keeps its own. A lone pod's goes to the next pod of its controller. */
export class Places {
  /** The lone groups whose pod has no replacement yet, by the UID of its controller. */
  readonly #open = new Map<string, Set<Group>>();
  readonly #owners = new Map<Group, string>();

  /** The group whose place a new lone pod of this controller would take. */
  openTo(owner: string | undefined): Group | undefined {
    const [first] = this.#open.get(owner ?? '') ?? [];
    return first;
  }

  /** Notes that a member is leaving because podgate has interrupted it. */
  keep(group: Group, { pod, groupId }: Member, now: number): void {
    const isLone = group.kind === 'lone';
    if (!pod.owner || (isLone && group.idleSince !== undefined)) return;
    group.place = { age: Math.min(group.since, pod.queuedAt), id: groupId };
    if (!isLone) return;
    group.idleSince = now;
    this.#owners.set(group, pod.owner.uid);
    includeUnder(this.#open, pod.owner.uid, group, true);
  }

  /** Gives a lone group's place to its replacement. */
  handOver(from: Group, to: Group): void {
    to.place = from.place;
    this.#withdraw(from);
    from.place = undefined;
  }

  /** Says that no replacement is awaited for this group. */
  close(group: Group): void {
    if (group.kind === 'lone') group.idleSince = undefined;
    this.#withdraw(group);
  }

  #withdraw(group: Group): void {
    const owner = this.#owners.get(group);
    if (owner === undefined) return;
    this.#owners.delete(group);
    includeUnder(this.#open, owner, group, false);
  }
}
