import type { KubeNode, Pod } from '../../policies/kubernetes.ts';
import { nodeRecordOf, type NodeRecord } from '../../policies/nodes/records.ts';
import type { Context } from '../../server/controller/context.ts';
import { OUTSIDERS } from '../../server/controller/sources/nodes.ts';
import { messageOf } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import type { Freshness, Watch } from './freshness.ts';
import type { Absent } from './browser/view.ts';
import { unmanagedOf, type PodOnNode } from './node-shares.ts';

export interface SeenNodes {
  readonly nodes: ReadonlyMap<string, NodeRecord>;
  readonly outsiders: ReadonlyMap<string, PodOnNode | undefined>;
}

/** The nodes and the unmanaged pods on them, watched only while they are wanted. */
export class NodeWatch {
  #running: { watches: Watch[]; seen: SeenNodes | Absent } | undefined;

  constructor(
    private readonly context: () => Context,
    private readonly freshness: Freshness,
  ) {}

  seen(): SeenNodes | Absent | undefined {
    return this.#running?.seen;
  }

  follow(wanted: boolean): void {
    if (wanted) {
      if (!this.#running) void this.#start();
      return;
    }
    this.freshness.stop(this.#running?.watches ?? []);
    this.#running = undefined;
  }

  async #start(): Promise<void> {
    const nodes = new Map<string, NodeRecord>();
    const outsiders = new Map<string, PodOnNode | undefined>();
    const watches = [
      new Watcher<KubeNode>({
        ...this.context(),
        path: resourcePath('v1/nodes'),
        onPut: (node) => nodes.set(node.metadata?.name ?? '', nodeRecordOf(node)),
        onRemove: ({ name }) => nodes.delete(name),
      }),
      new Watcher<Pod>({
        ...this.context(),
        path: resourcePath('v1/pods'),
        query: OUTSIDERS,
        onPut: (pod) => outsiders.set(pod.metadata?.uid ?? '', unmanagedOf(pod)),
        onRemove: ({ uid }) => outsiders.delete(uid),
      }),
    ];
    const running = (this.#running = { watches, seen: { note: 'Listing the nodes…' } });
    const seen = await this.freshness.startIfAllowed(watches).then(
      (allowed) => (allowed ? { nodes, outsiders } : { note: 'You may not list and watch nodes.' }),
      (error: unknown) => ({ note: `Cannot list the nodes: ${messageOf(error)}` }),
    );
    if (this.#running === running) this.#running = { watches, seen };
  }
}
