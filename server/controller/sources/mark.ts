import { randomUUID } from 'node:crypto';
import type { Pod } from '../../../policies/kubernetes.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath } from '../../kube/paths.ts';

/** Outside `podgate.dev/`, so that no release of podgate refuses a pod that has it. */
const TERM = 'leader.podgate.dev/term';
const PATIENCE_MS = 3000;

/**
 * Proves that a watch of pods has caught up, by writing a value that nobody can know to one pod and waiting to see it.
 * etcd puts all writes in one order, and a watch keeps that order. So a watch that shows the mark has shown every write
 * before it.
 */
export class Mark {
  readonly #awaited = new Map<string, () => void>();

  constructor(private readonly client: KubeClient) {}

  /** Takes each pod that the watch delivers, once the engine has it. */
  note({ metadata }: Pod): void {
    this.#awaited.get(metadata?.annotations?.[TERM] ?? '')?.();
  }

  /** False if the write failed, or the watch did not show it in time. */
  async comesBack({ namespace, name, uid }: PodRecord): Promise<boolean> {
    const value = randomUUID();
    const path = resourcePath('v1/pods', { namespace, name });
    const seen = new Promise<boolean>((resolve) => {
      this.#awaited.set(value, () => resolve(true));
      setTimeout(resolve, PATIENCE_MS, false).unref();
      this.client.mergePatch(path, { metadata: { uid, annotations: { [TERM]: value } } }).catch(() => resolve(false));
    });
    return seen.finally(() => this.#awaited.delete(value));
  }
}
