import { randomUUID } from 'node:crypto';
import type { ObjectMeta } from '../../policies/kubernetes.ts';
import { controllerOf, type GroupIdentity } from '../../policies/pods/identity.ts';
import { lastingIdOf } from '../../policies/workloads/membership.ts';
import type { View } from '../../policies/engine/view.ts';

const REMEMBER_MS = 10_000;

/** Group ids for new pods. A new group's id is remembered until the watch can have shown its first member. */
export class GroupIds {
  readonly #minted = new Map<string, { id: string; until: number }>();

  constructor(private readonly view: () => View) {}

  idFor({ kind, key }: GroupIdentity, pod: ObjectMeta, now: number, dryRun: boolean): string {
    const view = this.view();
    if (kind === 'lone') return view.keptId(controllerOf(pod)?.uid) ?? randomUUID();
    for (const [oldest, { until }] of this.#minted) {
      if (until > now) break;
      this.#minted.delete(oldest);
    }
    const minted = this.#minted.get(key)?.id;
    const known = view.liveId(key, now) ?? (minted && !view.hasEnded(minted) ? minted : undefined);
    if (known) return known;
    const lasting = lastingIdOf(pod);
    const id = lasting && !view.hasEnded(lasting) ? lasting : randomUUID();
    if (!dryRun) {
      this.#minted.delete(key);
      this.#minted.set(key, { id, until: now + REMEMBER_MS });
    }
    return id;
  }
}
