import { includeUnder, store } from '../collections.ts';
import type { Unmet } from '../pods/record.ts';
import { formatWorkload, type WorkloadRef } from '../pods/workload.ts';
import { kindAwaitedAs } from '../workloads/after.ts';
import type { WorkloadRecord } from '../workloads/record.ts';

export type Outcome = 'succeeded' | 'failed';

/** A workload that exists. Of a finished Job, only the outcome is kept. */
interface Named {
  readonly uid: string | undefined;
  readonly record: WorkloadRecord | undefined;
  readonly outcome: Outcome | undefined;
  /** Those of its `after` that this replica has seen succeed. */
  succeeded?: readonly string[] | undefined;
}

/** The search for a cycle gives up after so many workloads. */
const MOST_VISITED = 200;

const nameOf = (ref: WorkloadRef): string => `${ref.namespace}/${formatWorkload(ref)}`;

/** All that those who wait for a workload read of it. */
const bearingOf = (named: Named | undefined): string | undefined =>
  named && `${named.outcome} ${named.record?.after?.all.join()}`;

/** Follows `after`: which workloads still wait for others, and which wait in vain. */
export class Dependencies {
  /** By the key of a workload. */
  readonly unmet = new Map<string, Unmet>();
  /** Successes that only memory holds so far, by the key of the workload that is to record them. */
  readonly toRecord = new Map<string, { workload: WorkloadRecord; succeeded: readonly string[] }>();
  /** The kinds that an `after` names, and that are still to be listed. */
  readonly unlisted = new Set<string>();
  readonly #listed = new Set<string>();
  /** These two are by namespace and name. */
  readonly #named = new Map<string, Named>();
  readonly #dependants = new Map<string, Set<string>>();

  /** A reference with no UID finds whichever has that name. */
  named(ref: WorkloadRef): Pick<Named, 'record' | 'outcome'> | undefined {
    const found = this.#named.get(nameOf(ref));
    return (ref.uid ?? found?.uid) === found?.uid ? found : undefined;
  }

  /** With no record and no outcome, it is gone. Returns the keys of the workloads whose `unmet` has changed. */
  apply(ref: WorkloadRef, record: WorkloadRecord | undefined, outcome: Outcome | undefined): string[] {
    const name = nameOf(ref);
    const uid = record?.uid ?? ref.uid;
    const old = this.#named.get(name);
    const isSame = uid === undefined || old?.uid === uid;
    const next = (record ?? outcome) && { uid, record, outcome, succeeded: isSame ? old?.succeeded : undefined };
    // Word that a workload is gone can come after another has taken its name.
    if (!next && !isSame) return [];
    this.#replace(name, old, next);
    const concernsOthers = bearingOf(old) !== bearingOf(next);
    return this.#judgeAll([name, ...((concernsOthers && this.#dependants.get(name)) || [])]);
  }

  /** From now on, a workload of this kind that is not known does not exist. */
  setListed(kind: string): string[] {
    this.#listed.add(kind);
    return this.unlisted.delete(kind) ? this.#judgeAll([...this.#dependants.values()].flatMap((all) => [...all])) : [];
  }

  #replace(name: string, old: Named | undefined, next: Named | undefined): void {
    store(this.#named, name, next);
    this.#link(name, old?.record, false);
    this.#link(name, next?.record, true);
    if (old?.record && !(next?.record?.after && next.uid === old.uid)) this.#forget(old.record);
  }

  #link(name: string, record: WorkloadRecord | undefined, is: boolean): void {
    for (const other of record?.after?.all ?? []) {
      const key = `${record?.ref.namespace}/${other}`;
      const kind = kindAwaitedAs(other)?.name;
      includeUnder(this.#dependants, key, name, is);
      if (kind !== undefined && !this.#listed.has(kind)) this.unlisted.add(kind);
    }
  }

  #forget({ ref: { key } }: WorkloadRecord): void {
    this.unmet.delete(key);
    this.toRecord.delete(key);
  }

  /** A cycle that closes or opens concerns all of its members, so that spreads to their dependants. */
  #judgeAll(names: readonly string[]): string[] {
    const toJudge: Set<string> = new Set(names);
    const changed: string[] = [];
    for (const name of toJudge) {
      const named = this.#named.get(name);
      if (!named?.record?.after) continue;
      const { key } = named.record.ref;
      const before = this.unmet.get(key);
      const after = this.#judge(name, named, named.record);
      if (before?.cause === after?.cause && before?.name === after?.name) continue;
      store(this.unmet, key, after);
      changed.push(key);
      if (before?.cause === 'cycle' || after?.cause === 'cycle')
        for (const other of this.#dependants.get(name) ?? []) toJudge.add(other);
    }
    return changed;
  }

  #judge(own: string, named: Named, workload: WorkloadRecord): Unmet | undefined {
    const { namespace, key } = workload.ref;
    const { all = [], succeeded: recorded = [] } = workload.after ?? {};
    const seen = new Set([...recorded, ...(named.succeeded ?? [])]);
    const succeeded = all.filter(
      (name) => seen.has(name) || this.#named.get(`${namespace}/${name}`)?.outcome === 'succeeded',
    );
    named.succeeded = succeeded;
    if (succeeded.every((name) => recorded.includes(name))) this.toRecord.delete(key);
    else this.toRecord.set(key, { workload, succeeded });
    const left = all.filter((name) => !succeeded.includes(name));
    const unmet = left.map((name): Unmet => ({ name, cause: this.#causeOf(`${namespace}/${name}`, name, own) }));
    return unmet.find(({ cause }) => cause !== 'pending') ?? unmet[0];
  }

  #causeOf(awaited: string, entry: string, own: string): Unmet['cause'] {
    const other = this.#named.get(awaited);
    if (!other) return this.unlisted.has(kindAwaitedAs(entry)?.name ?? '') ? 'pending' : 'missing';
    if (other.outcome) return 'failed';
    return this.#dependants.has(own) && this.#waitsFor(awaited, own) ? 'cycle' : 'pending';
  }

  #waitsFor(from: string, to: string): boolean {
    const visited = new Set([from]);
    for (const name of visited) {
      const { record, succeeded = [] } = this.#named.get(name) ?? {};
      for (const other of visited.size < MOST_VISITED ? (record?.after?.all ?? []) : [])
        if (!succeeded.includes(other)) visited.add(`${record?.ref.namespace}/${other}`);
    }
    return visited.has(to);
  }
}
