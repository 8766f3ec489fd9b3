import { ensure, include, includeUnder } from '../collections.ts';
import { addTo, NOTHING, type Amounts } from '../pods/amounts.ts';
import type { Revision } from '../pods/identity.ts';
import type { Group } from './group.ts';

interface Rollout<Key> {
  /** Both are by template, and have no empty entry. */
  readonly charges: Map<string, Map<Key, bigint>>;
  readonly waiting: Map<string, Set<Group>>;
}

/** A replica that a rollout has added stays until all others are replaced, so it counts as a template of its own. */
function revisionOf({ revision, kind, podSets, workloads }: Group): Revision | undefined {
  const isAdded = (podSets[0]?.sample.replica?.ordinal ?? 0) >= (workloads[0]?.record?.ordinals?.[1] ?? Infinity);
  return revision && kind === 'named' && isAdded ? { ...revision, template: `${revision.template} added` } : revision;
}

/** The rollouts of one queue. A group is part of one if it waits while pods of another template of its workload hold quota. */
export class Rollouts<Key> {
  /** Pods whose last old pod has just left. That pod's quota was meant for them, so they keep their place for one decision. */
  readonly finishing = new Set<Group>();
  readonly #workloads = new Map<string, Rollout<Key>>();
  /** The revision under which each named group is charged. Such a group outlasts its pods, and so changes revisions. */
  readonly #named = new Map<Group, Revision>();
  readonly #overlapping = new Set<Rollout<Key>>();

  /** Whether old and new pods of any workload hold quota side by side. */
  get overlap(): boolean {
    return this.#overlapping.size > 0;
  }

  kindOf(group: Group): 'surge' | 'finishing' | undefined {
    if (!group.revision) return undefined;
    return this.#oldCharges(group).length > 0 ? 'surge' : this.finishing.has(group) ? 'finishing' : undefined;
  }

  /** What the pods that this group replaces are charged. */
  oldCharge(group: Group, key: Key): bigint {
    if (!group.revision) return 0n;
    return this.#oldCharges(group).reduce((sum, charge) => sum + (charge.get(key) ?? 0n), 0n);
  }

  /** Follows a change in a group's charge. Returns the waiting groups whose kind may have changed. */
  update(group: Group, old: Amounts<Key>, next: Amounts<Key>, waits: boolean): Iterable<Group> {
    const revision = revisionOf(group);
    const before = this.#named.get(group) ?? revision;
    if (revision && group.kind === 'named' && (waits || next.size > 0)) this.#named.set(group, revision);
    else this.#named.delete(group);
    if (before?.template === revision?.template) return this.#update(group, revision, old, next, waits);
    return [
      ...this.#update(group, before, old, NOTHING, false),
      ...this.#update(group, revision, NOTHING, next, waits),
    ];
  }

  #update(
    group: Group,
    revision: Revision | undefined,
    old: Amounts<Key>,
    next: Amounts<Key>,
    waits: boolean,
  ): Group[] {
    if (!revision) return [];
    const { workload: name, template } = revision;
    const rollout = ensure(this.#workloads, name, () => ({
      charges: new Map<string, Map<Key, bigint>>(),
      waiting: new Map<string, Set<Group>>(),
    }));
    const { charges, waiting } = rollout;
    includeUnder(waiting, template, group, waits);
    if (!waits) this.finishing.delete(group);
    const held = charges.has(template);
    const charge = addTo(addTo(charges.get(template) ?? new Map<Key, bigint>(), old, -1n), next);
    const holds = [...charge.values()].some((amount) => amount > 0n);
    if (holds) charges.set(template, charge);
    else charges.delete(template);
    include(this.#overlapping, rollout, charges.size > 1);
    if (charges.size + waiting.size === 0) this.#workloads.delete(name);
    if (held === holds) return [];
    const others = [...waiting].flatMap(([other, groups]) => (other === template ? [] : [...groups]));
    for (const other of held ? others : []) this.finishing.add(other);
    return others;
  }

  #oldCharges(group: Group): Amounts<Key>[] {
    const revision = revisionOf(group);
    const charges = revision && this.#workloads.get(revision.workload)?.charges;
    return [...(charges ?? [])].flatMap(([template, charge]) => (template === revision?.template ? [] : [charge]));
  }
}
