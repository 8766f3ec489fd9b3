import { drain, include } from '../collections.ts';
import type { KubeNode } from '../kubernetes.ts';
import type { Group } from './group.ts';
import type { Member } from './member.ts';
import { membersOf } from './pod-set.ts';

export interface NodeHealth {
  readonly kind: 'nodeHealth';
  readonly name: string;
  readonly health: 'ready' | 'notReady' | 'gone';
}

/** A node whose kubelet has never reported has no pod that could have been lost with it. */
export function healthOf(node: KubeNode | undefined): NodeHealth['health'] {
  if (!node) return 'gone';
  return node.status?.conditions?.some(({ type, status }) => type === 'Ready' && status !== 'True')
    ? 'notReady'
    : 'ready';
}

/** The nodes on which a pod does not run, whatever its phase says. */
export class DownNodes {
  /** Counts every change. */
  version = 0;
  readonly #down = new Set<string>();
  readonly #gone = new Set<string>();
  readonly #changed = new Set<string>();

  get any(): boolean {
    return this.#down.size > 0;
  }

  has({ pod: { node, scheduled } }: Member): boolean {
    return scheduled && node !== undefined && this.#down.has(node);
  }

  apply({ name, health }: NodeHealth): void {
    if (this.#down.has(name) !== (health !== 'ready') || health === 'gone') {
      this.#changed.add(name);
      this.version++;
    }
    include(this.#down, name, health !== 'ready');
    include(this.#gone, name, health === 'gone');
  }

  /** The members of these groups whose node has changed since the last call. It forgets deleted nodes that none is on. */
  takeChanged(groups: Iterable<Group>): Member[] {
    if (this.#changed.size === 0) return [];
    const changed = new Set(drain(this.#changed));
    const members = [...groups].flatMap((group) => membersOf(group.in('running')));
    const used = new Set(members.map(({ pod }) => pod.node));
    for (const name of this.#gone) if (!used.has(name) && this.#gone.delete(name)) this.#down.delete(name);
    return members.filter(({ pod }) => changed.has(pod.node ?? ''));
  }
}
