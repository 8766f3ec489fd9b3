import { ensure, firstBy } from '../../../policies/collections.ts';
import type { View } from '../../../policies/engine/view.ts';
import type { Group } from '../../../policies/groups/group.ts';
import type { Member } from '../../../policies/groups/member.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';

/** Pods differ in size, so one that is kept frees more than its own place. */
const DISPLACED = 2;

/** Whether a group has started, and would not be whole with the members that podgate has, less `without` of them. */
export function isShort(group: Group | undefined, without = 0): boolean {
  if (!group || group.kind === 'lone') return false;
  const { running, waiting, blocked, quorum } = group.census();
  return running > 0 && running + waiting + blocked - without < quorum;
}

/** Chooses which waiting pods to leave out while memory does not hold them all: those at the end of the longest line. */
export class Overflow {
  /** UIDs by queue label, oldest first. Some have been released or deleted since. */
  readonly #lines = new Map<string, string[]>();

  constructor(private readonly view: Pick<View, 'members' | 'groupsByKey'>) {
    const waiting = [...view.members.values()].filter((member) => this.#maySpare(member));
    for (const { pod } of waiting.sort((a, b) => a.pod.queuedAt - b.pod.queuedAt)) this.#lineOf(pod).push(pod.uid);
  }

  /** Notes a pod that is kept with no other left out for it. */
  add(pod: PodRecord): void {
    if (!this.#isNeeded(pod)) this.#lineOf(pod).push(pod.uid);
  }

  /** The pods to leave out so that this one is kept. Nothing if it is left out itself. */
  displacedBy(pod: PodRecord): PodRecord[] | undefined {
    const longest = firstBy(this.#lines.values(), (a, b) => b.length - a.length) ?? [];
    if (!this.#isNeeded(pod) && this.#lineOf(pod).length + DISPLACED >= longest.length) return undefined;
    const displaced: PodRecord[] = [];
    while (displaced.length < DISPLACED && longest.length > 0) {
      const member = this.view.members.get(longest.pop() ?? '');
      if (member && this.#maySpare(member, displaced)) displaced.push(member.pod);
    }
    this.add(pod);
    return displaced;
  }

  #lineOf({ queue }: PodRecord): string[] {
    return ensure(this.#lines, queue, () => []);
  }

  /** Without a released pod, its quota would be handed out twice. Without the rest of its group, that would stay half placed. */
  #isNeeded({ gated, group }: PodRecord, without = 0): boolean {
    return !gated || isShort(this.view.groupsByKey.get(group.key), without);
  }

  #maySpare({ pod, reservation }: Readonly<Member>, besides: readonly PodRecord[] = []): boolean {
    const siblings = besides.filter(({ group }) => group.key === pod.group.key);
    return !reservation && !pod.standIn && !this.#isNeeded(pod, 1 + siblings.length);
  }
}
