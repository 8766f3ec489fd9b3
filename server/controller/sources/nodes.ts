import { readsNodes } from '../../../policies/config/percentages.ts';
import { places, type Policy } from '../../../policies/config/policy.ts';
import { healthOf } from '../../../policies/groups/down-nodes.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { CsiNode, DaemonSet, KubeNode, PersistentVolume, Pod } from '../../../policies/kubernetes.ts';
import { nodeRecordOf, outsiderOf, volumeLimitsOf, volumeOf } from '../../../policies/nodes/records.ts';
import type { Context, EngineFeed } from '../context.ts';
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
    context: Context,
    private readonly engine: EngineFeed,
  ) {
    this.watches = new Watches(context, () => this.#tellKnown());
    this.labels = new OutsiderLabels(context, engine, OUTSIDERS);
    this.#health = new Watches(context, () => undefined);
    engine.tell({ kind: 'nodesKnown', known: false });
  }

  follow(policy: Policy): void {
    const placing = places(policy);
    const { watches } = this;
    this.#isWatching = readsNodes(policy);
    this.#watchHealth();
    watches.set('v1/nodes', this.#isWatching, ({ name }, node) => {
      this.engine.tellOfNodes({ kind: 'node', name, node: node && nodeRecordOf(node) });
      this.#tellHealth(name, node, this.#isWatching);
    });
    watches.set(
      'v1/pods',
      placing,
      ({ uid }, pod) =>
        this.engine.tellOfNodes({ kind: 'outsider', uid, pod: pod && outsiderOf(pod, this.labels.areWanted) }),
      OUTSIDERS,
    );
    watches.set('v1/persistentvolumes', placing, ({ name }, volume) =>
      this.engine.tell({ kind: 'volume', name, volume: volume && volumeOf(volume) }),
    );
    watches.set('storage.k8s.io/v1/csinodes', placing, ({ name }, node) =>
      this.engine.tell({ kind: 'volumeLimits', name, limits: node && volumeLimitsOf(node) }),
    );
    watches.set('apps/v1/daemonsets', placing, ({ uid }, set) =>
      this.engine.tell({ kind: 'daemonSet', uid, daemon: set && daemonOf(set) }),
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
    if (isWatching) this.engine.tellOfNodes({ kind: 'nodeHealth', name, health: healthOf(node) });
  }

  #tellKnown(): void {
    this.engine.tell({ kind: 'nodesKnown', known: this.watches.current });
  }
}
