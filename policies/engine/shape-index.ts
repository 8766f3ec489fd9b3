import { ensure } from '../collections.ts';
import type { Group } from '../groups/group.ts';
import type { Shape } from '../nodes/shape.ts';
import type { Room } from '../order/room.ts';
import type { Candidate } from '../order/candidate.ts';

/** The waiting groups by shape, so that a change of nodes concerns only those for which it changes what is possible. */
export class ShapeIndex {
  readonly #byShape = new Map<Shape, { possible: boolean; groups: Set<Group> }>();
  readonly #byGroup = new Map<Group, readonly Shape[]>();
  readonly #doubted = new Set<Shape>();
  #layoutVersion = 0;

  constructor(private readonly room: Room) {}

  enter(group: Group, candidates: readonly Candidate[]): void {
    const shapes = candidates.flatMap(({ shape, windows }) => shape ?? windows?.shape ?? []);
    for (const shape of this.#byGroup.get(group) ?? []) {
      const groups = this.#byShape.get(shape)?.groups;
      if (groups?.delete(group) && groups.size === 0) this.#byShape.delete(shape);
    }
    if (shapes.length > 0) this.#byGroup.set(group, shapes);
    else this.#byGroup.delete(group);
    for (const shape of shapes)
      ensure(this.#byShape, shape, () => ({ possible: this.room.isPossible(shape), groups: new Set() })).groups.add(
        group,
      );
    this.room.shapes.sweep(this.#byShape);
  }

  /** Looks at one more shape since the nodes changed, and gives the groups that it concerns. Nothing, once all are done. */
  nextChanged(): Iterable<Group> | undefined {
    const { layoutVersion } = this.room.nodes;
    if (layoutVersion !== this.#layoutVersion) for (const shape of this.#byShape.keys()) this.#doubted.add(shape);
    this.#layoutVersion = layoutVersion;
    const [shape] = this.#doubted;
    if (!shape) return undefined;
    this.#doubted.delete(shape);
    const entry = this.#byShape.get(shape);
    if (!entry || entry.possible === this.room.isPossible(shape)) return [];
    entry.possible = !entry.possible;
    return entry.groups;
  }
}
