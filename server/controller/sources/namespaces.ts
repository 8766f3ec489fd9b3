import { namesQueue } from '../../../policies/admission/mutate.ts';
import type { NamespaceRecord } from '../../../policies/config/policy.ts';
import { DEFAULT_QUEUE } from '../../../policies/keys.ts';
import type { Namespace, Pod } from '../../../policies/kubernetes.ts';
import type { Engine } from '../../../policies/engine/engine.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';

export class Namespaces {
  readonly watcher: Watcher<Namespace>;

  constructor(
    private readonly context: Context,
    private readonly engine: Engine,
    changed: () => void,
  ) {
    const set = (name: string, labels: Record<string, string> | undefined): void => {
      engine.apply({ kind: 'namespace', name, labels }, context.client.now());
      changed();
    };
    this.watcher = new Watcher<Namespace>({
      ...context,
      path: resourcePath('v1/namespaces'),
      onPut: ({ metadata }) => set(metadata?.name ?? '', metadata?.labels ?? {}),
      onRemove: ({ name }) => set(name, undefined),
    });
  }

  /**
   * From memory, unless the cache must be behind: the namespace is not in it, or the API server sent an unlabelled
   * pod, which it does only for a `default-queue` that the cache lacks.
   */
  async forReview(name: string, pod: Pod, kueueLabels = false): Promise<NamespaceRecord> {
    const cached = this.engine.view().namespaces.get(name);
    if (cached && (namesQueue(pod.metadata, kueueLabels) || cached.labels[DEFAULT_QUEUE] !== undefined)) return cached;
    const path = /^[a-z0-9-]+$/.test(name) ? resourcePath('v1/namespaces', { name }) : undefined;
    const found = path ? await this.context.client.find<Namespace>(path, { timeoutMs: 5000 }) : undefined;
    return { name, labels: found?.metadata?.labels ?? {} };
  }
}
