import { quote } from '../../policies/errors.ts';
import { HOSTNAME } from '../../policies/keys.ts';
import type { KueueObject, Note, Objects } from './objects.ts';
import type { Specs } from './schema.ts';

/** Where Kueue had topology-aware scheduling on, and with which levels. */
export class Topologies {
  /** By ResourceFlavor: widest first, without the host. */
  readonly #levels = new Map<string, readonly string[]>();
  /** The levels of the whole policy, if every such flavor has the same. */
  readonly shared: readonly string[] | undefined;

  constructor(
    { ResourceFlavor, Topology, ClusterQueue }: Objects,
    private readonly note: Note,
  ) {
    const listed = new Set(ClusterQueue.flatMap(flavorsOf));
    for (const flavor of ResourceFlavor) {
      const { topologyName } = flavor.spec;
      if (topologyName === undefined || !listed.has(flavor.name)) continue;
      const levels = Topology.find(({ name }) => name === topologyName)?.spec.levels.map(({ nodeLabel }) => nodeLabel);
      if (levels)
        this.#levels.set(
          flavor.name,
          levels.filter((level) => level !== HOSTNAME),
        );
      else {
        const cause = `its Topology ${quote(topologyName)} is not in the input, or you may not list it`;
        note(flavor, `${cause}, so its pods are released on quota alone. Add the Topology, and import again.`, 'start');
      }
    }
    const lists = [...this.#levels.values()];
    this.shared = new Set(lists.map(String)).size === 1 ? lists[0] : undefined;
  }

  has(flavor: string): boolean {
    return this.#levels.has(flavor);
  }

  places(queue: KueueObject<Specs['ClusterQueue']>): boolean {
    return flavorsOf(queue).some((flavor) => this.has(flavor));
  }

  /** A flavor's keys in the policy. `isPlaced` says whether a queue with placement lists it. */
  keysOf(flavor: KueueObject<Specs['ResourceFlavor']>, isPlaced: boolean): object {
    const topology = this.#levels.get(flavor.name);
    if (topology) return this.shared ? {} : { topology };
    if (!isPlaced) return {};
    const effect = 'so it is marked autoscaled, and its pods are released on quota alone, as under Kueue.';
    this.note(flavor, `it has no topology, ${effect} Remove the mark if its nodes are always there.`);
    return { autoscaled: true };
  }
}

export const flavorsOf = ({ spec }: KueueObject<Specs['ClusterQueue']>): string[] =>
  (spec.resourceGroups ?? []).flatMap(({ flavors }) => flavors.map(({ name }) => name));
