import { readsNodes } from '../../../policies/config/percentages.ts';
import { places, type Policy } from '../../../policies/config/policy.ts';
import type { Engine } from '../../../policies/engine/engine.ts';
import { healthOf } from '../../../policies/groups/down-nodes.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { CsiNode, DaemonSet, KubeNode, PersistentVolume, Pod } from '../../../policies/kubernetes.ts';
import {
  nodeRecordOf,
  outsiderOf,
  volumeLimitsOf,
  volumeOf,
  type NodeChange,
} from '../../../policies/nodes/records.ts';
import type { Context } from '../context.ts';
import { Watches } from './watches.ts';
import { daemonOf } from '../../../policies/engine/daemons.ts';
import { OutsiderLabels } from './outsider-labels.ts';

/** The pods that podgate does not manage and that may hold room on a node. */
export const OUTSIDERS = {
  labelSelector: `!${QUEUE}`,
  fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed',
};

interface Watched {
  'v1/nodes': KubeNode;
  'v1/pods': Pod;
  'v1/persistentvolumes': PersistentVolume;
  'storage.k8s.io/v1/csinodes': CsiNode;
  'apps/v1/daemonsets': DaemonSet;
}

/**
 * Watches nodes while the policy has a percentage, a window on nodes or `placement`, and with the last also all else that takes room.
 * Otherwise it watches only which nodes are Ready, and only from the first gang that runs or pod that seems to be on
 * a node that is down.
 */
export class NodeSource {
  readonly watches: Watches<Watched>;
  readonly labels: OutsiderLabels;
  readonly #health: Watches<Watched>;
  #isWatching = false;
  #needsHealth = false;

  constructor(
    private readonly context: Context,
    private readonly engine: Engine,
    private readonly changed: () => void,
  ) {
    this.watches = new Watches(context, () => this.#tellKnown());
    this.labels = new OutsiderLabels(context, engine, OUTSIDERS, (change) => this.#apply(change));
    this.#health = new Watches(context, () => undefined);
    engine.apply({ kind: 'nodesKnown', known: false }, context.client.now());
  }

  follow(policy: Policy): void {
    const placing = places(policy);
    const { watches } = this;
    this.#isWatching = readsNodes(policy);
    this.#watchHealth();
    watches.set('v1/nodes', this.#isWatching, ({ name }, node) => {
      this.#apply({ kind: 'node', name, node: node && nodeRecordOf(node) });
      this.#tellHealth(name, node, this.#isWatching);
    });
    watches.set(
      'v1/pods',
      placing,
      ({ uid }, pod) => this.#apply({ kind: 'outsider', uid, pod: pod && outsiderOf(pod, this.labels.areWanted) }),
      OUTSIDERS,
    );
    watches.set('v1/persistentvolumes', placing, ({ name }, volume) =>
      this.#apply({ kind: 'volume', name, volume: volume && volumeOf(volume) }),
    );
    watches.set('storage.k8s.io/v1/csinodes', placing, ({ name }, node) =>
      this.#apply({ kind: 'volumeLimits', name, limits: node && volumeLimitsOf(node) }),
    );
    watches.set('apps/v1/daemonsets', placing, ({ uid }, set) =>
      this.#apply({ kind: 'daemonSet', uid, daemon: set && daemonOf(set) }),
    );
    this.#tellKnown();
  }

  followHealth(): void {
    if (this.#needsHealth) return;
    this.#needsHealth = true;
    this.#watchHealth();
  }

  stop(): void {
    this.watches.stop();
    this.#health.stop();
    this.labels.stop();
  }

  #watchHealth(): void {
    this.#health.set('v1/nodes', this.#needsHealth && !this.#isWatching, ({ name }, node) =>
      this.#tellHealth(name, node, !this.#isWatching),
    );
  }

  /** A watch that is stopped says of every node that it is gone, which is no word on its health. */
  #tellHealth(name: string, node: KubeNode | undefined, isWatching: boolean): void {
    if (!isWatching) return;
    const before = this.engine.view().nodesVersion;
    this.engine.apply({ kind: 'nodeHealth', name, health: healthOf(node) }, this.context.client.now());
    if (this.engine.view().nodesVersion !== before) this.changed();
  }

  #tellKnown(): void {
    this.#apply({ kind: 'nodesKnown', known: this.watches.current });
  }

  #apply(change: NodeChange): void {
    const before = this.engine.view().nodesVersion;
    this.engine.apply(change, this.context.client.now());
    // Most changes to a node are heartbeats, and most to a pod are to its status.
    if (this.engine.view().nodesVersion !== before || (change.kind !== 'node' && change.kind !== 'outsider'))
      this.changed();
  }
}
