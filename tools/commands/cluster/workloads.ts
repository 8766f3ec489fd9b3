import type { PodRecord } from '../../../policies/pods/record.ts';
import type { WorkloadRef } from '../../../policies/pods/workload.ts';
import type { Workload } from '../../../policies/workloads/fields.ts';
import { job } from '../../../policies/workloads/job.ts';
import type { Kind } from '../../../policies/workloads/kind.ts';
import { kindNamed, KINDS } from '../../../policies/workloads/kinds.ts';
import { isKept, refTo, workloadRecordOf, type WorkloadRecord } from '../../../policies/workloads/record.ts';
import { WorkloadApi } from '../../../server/controller/workload-api.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';
import { isKind, type Target } from './target.ts';

/** The kinds that can be without pods because podgate has parked or interrupted them. */
export const SUSPENDABLE: readonly Kind[] = KINDS.filter((kind) => kind.suspension);

/** One kind's, in the whole cluster or else in those of the namespaces where the caller may list it. */
async function listKind(
  api: WorkloadApi,
  kind: Kind,
  scopes: readonly (string | undefined)[],
): Promise<WorkloadRecord[]> {
  const resource = await ifAllowed(api.resourceOf(kind));
  const trim = (item: Workload): WorkloadRecord | undefined => {
    const record = workloadRecordOf(kind, item);
    return isKept(record) ? record : undefined;
  };
  const records: WorkloadRecord[][] = [];
  for (const namespace of resource === undefined ? [] : scopes) {
    const listed = await ifAllowed(api.client.listAs(resourcePath(resource ?? '', { namespace }), trim));
    records.push(listed ?? []);
    if (listed && namespace === undefined) break;
  }
  return records.flat();
}

/**
 * All workloads of these kinds, of the kinds of these pods, and of the kinds that made any of those. In `scopes`,
 * `undefined` is the whole cluster, and must come first.
 */
export async function workloadsOf(
  client: KubeClient,
  pods: readonly PodRecord[] | Promise<readonly PodRecord[]>,
  scopes: readonly (string | undefined)[],
  kinds: readonly Kind[] = [],
): Promise<WorkloadRecord[]> {
  const api = new WorkloadApi(client);
  const listed = new Set<Kind>();
  const kindsOf = (refs: readonly (WorkloadRef | undefined)[]): Kind[] =>
    [...new Set(refs.map((ref) => ref?.kind ?? ''))].flatMap((name) => kindNamed(name) ?? []);
  const withParents = async (wanted: readonly Kind[]): Promise<WorkloadRecord[]> => {
    const fresh = wanted.filter((kind) => !listed.has(kind) && listed.add(kind));
    const found = (await Promise.all(fresh.map((kind) => listKind(api, kind, scopes)))).flat();
    return found.length === 0 ? [] : found.concat(await withParents(kindsOf(found.map(({ parent }) => parent))));
  };
  const [given, all] = await Promise.all([withParents(kinds), pods]);
  const own = kindsOf(all.map(({ workloadRef }) => workloadRef));
  // A JobSet's Jobs say how much of its gang has finished.
  return given.concat(await withParents([...own, ...(own.some((kind) => kind.jobSpecs) ? [job] : [])]));
}

/** The same for a few workloads, each read by itself. */
export async function readWorkloads(client: KubeClient, refs: readonly WorkloadRef[]): Promise<WorkloadRecord[]> {
  const api = new WorkloadApi(client);
  const records = new Map<string, WorkloadRecord | undefined>();
  const read = async (ref: WorkloadRef | undefined): Promise<void> => {
    if (!ref || records.has(ref.key)) return;
    records.set(ref.key, undefined);
    const stored = await ifAllowed(api.read(ref));
    const record = stored && workloadRecordOf(stored.kind, stored.workload);
    records.set(ref.key, record);
    await read(record?.parent);
  };
  await Promise.all(refs.map(read));
  return [...records.values()].flatMap((record) => record ?? []);
}

/** A bare name is taken for any kind that can be suspended. */
export async function workloadNamed(
  client: KubeClient,
  namespace: string,
  target: Target,
): Promise<WorkloadRecord | undefined> {
  const kinds = target.kind ? KINDS.filter(({ name }) => isKind(target, name)) : SUSPENDABLE;
  const [record] = await readWorkloads(
    client,
    kinds.map((kind) => refTo(kind, namespace, target.name, undefined)),
  );
  return record;
}
