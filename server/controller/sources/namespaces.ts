import { namesQueue } from '../../../policies/admission/mutate.ts';
import type { NamespaceRecord } from '../../../policies/config/policy.ts';
import { DEFAULT_QUEUE } from '../../../policies/keys.ts';
import type { Namespace, Pod } from '../../../policies/kubernetes.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context, EngineFeed } from '../context.ts';
import type { Labels } from '../../../policies/pods/selector.ts';

export class Namespaces {
  readonly watcher: Watcher<Namespace>;

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
  ) {
    const set = (name: string, labels: Labels | undefined): void => engine.tell({ kind: 'namespace', name, labels });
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
