import { include, type Worklist } from './collections.ts';
import type { Group } from './group.ts';

interface Rollout {
  /** The groups that hold quota, by ReplicaSet. */
  readonly running: Map<string, Set<Group>>;
  readonly waiting: Set<Group>;
}

/** Finds the pods of a Deployment that wait while another of its ReplicaSets still runs in their queue. */
export class Rollouts {
  readonly #byDeployment = new Map<string, Rollout>();

  constructor(private readonly changed: Worklist<Group>) {}

  update(group: Group): void {
    if (!group.revision) return;
    const { deployment, replicaSet } = group.revision;
    const rollout = this.#byDeployment.get(deployment) ?? {
      running: new Map<string, Set<Group>>(),
      waiting: new Set<Group>(),
    };
    const { running, waiting } = rollout;
    const replicaSets = running.size;
    const peers = running.get(replicaSet) ?? new Set<Group>();
    include(peers, group, group.has('running') || group.has('leaving'));
    include(waiting, group, group.has('waiting'));
    if (peers.size > 0) running.set(replicaSet, peers);
    else running.delete(replicaSet);
    if (running.size + waiting.size > 0) this.#byDeployment.set(deployment, rollout);
    else this.#byDeployment.delete(deployment);

    for (const other of running.size === replicaSets ? [group] : waiting) {
      // A pod keeps its place when the last old pod leaves, since that pod's quota was meant for it.
      const rollout = this.replaces(other) ? 'surging' : other.rollout && 'finishing';
      if (rollout !== other.rollout) this.changed.add(other);
      other.rollout = rollout;
    }
  }

  replaces({ revision }: Group): boolean {
    const running = revision && this.#byDeployment.get(revision.deployment)?.running;
    return running !== undefined && running.size > Number(running.has(revision?.replicaSet ?? ''));
  }
}
