import { listOf } from '../../policies/errors.ts';
import { faultIn, type KueueObject, type Note, type Objects, type Subject } from './objects.ts';
import { resourcesOf, type Owner } from './quotas.ts';
import type { Specs } from './schema.ts';

/** A ClusterQueue or Cohort in its place. */
export interface Place<Spec> extends Owner, KueueObject<Spec> {
  /** Its cohort's name in Kueue. */
  readonly above: string | undefined;
}

interface Forest {
  readonly cohorts: ReadonlyMap<string, Place<Specs['Cohort']>>;
  readonly queues: readonly Place<Specs['ClusterQueue']>[];
  readonly trees: readonly (readonly Owner[])[];
}

/** `parents` is the field under each version's name for it. */
function place<Spec extends Pick<Specs['Cohort'], 'resourceGroups'>>(
  object: KueueObject<Spec>,
  parents: (string | undefined)[],
  isQueue = false,
): Place<Spec> {
  return { ...object, groups: object.spec.resourceGroups ?? [], above: parents.find(Boolean), isQueue };
}

export function forestOf({ Cohort, ClusterQueue }: Objects, note: Note): Forest {
  const queues = ClusterQueue.map((queue) => place(queue, [queue.spec.cohortName, queue.spec.cohort], true));
  const cohorts = new Map(Cohort.map((each) => [each.name, place(each, [each.spec.parentName, each.spec.parent])]));
  // Naming a cohort is enough to make one.
  for (const { above: name, source } of [...queues, ...cohorts.values()]) {
    if (name === undefined || cohorts.has(name)) continue;
    const cohort = { name, namespace: undefined, source, title: `Cohort ${JSON.stringify(name)}`, spec: {} };
    cohorts.set(name, place(cohort, []));
    note(cohort, 'it has no object in the input, so it became a parent with no quota of its own.', 'naming');
  }
  const trees = new Map<Subject, Owner[]>();
  for (const member of [...cohorts.values(), ...queues]) {
    const path = new Set<Place<object>>([member]);
    let root: Place<object> = member;
    for (let up = cohorts.get(root.above ?? ''); up; up = cohorts.get(up.above ?? '')) {
      if (path.has(up)) {
        throw faultIn(up, `its parents form a cycle: ${listOf([...path, up].map(({ name }) => name))}. Remove one.`);
      }
      path.add((root = up));
    }
    trees.set(root, [...(trees.get(root) ?? []), member]);
  }
  const countsPods = ({ groups }: Owner): boolean => resourcesOf(...groups).includes('pods');
  for (const tree of [...trees.values()].filter((members) => members.some(countsPods))) {
    for (const queue of tree.filter((member) => member.isQueue && !countsPods(member))) {
      note(queue, 'Kueue did not count its pods. Its tree limits them, so it must now borrow. Give it a pods quota.');
    }
  }
  return { cohorts, queues, trees: [...trees.values()] };
}
