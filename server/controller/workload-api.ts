import type { WorkloadRef } from '../../policies/pods/workload.ts';
import type { Workload } from '../../policies/workloads/fields.ts';
import type { Kind } from '../../policies/workloads/kind.ts';
import { kindNamed } from '../../policies/workloads/kinds.ts';
import type { KubeClient } from '../kube/client.ts';
import { findResource } from '../kube/discovery.ts';
import { resourcePath } from '../kube/paths.ts';

/** A workload as it is stored now. */
export interface Stored {
  readonly kind: Kind;
  readonly path: string;
  readonly workload: Workload;
}

/** Reads workloads in the version that the cluster serves, and asks nothing of a kind that it does not serve. */
export class WorkloadApi {
  readonly #resources = new Map<Kind, Promise<string | undefined>>();

  constructor(readonly client: KubeClient) {}

  /** Such as `batch/v1/jobs`. A kind that is not served may be installed later, so only a find is remembered. */
  async resourceOf(kind: Kind): Promise<string | undefined> {
    const { group, resource } = kind;
    if (!group.includes('.')) return `${group}/v1/${resource}`;
    const asked = this.#resources.get(kind) ?? findResource(this.client, group, resource);
    this.#resources.set(kind, asked);
    let found: string | undefined;
    try {
      return (found = await asked);
    } finally {
      if (found === undefined) this.forget(kind);
    }
  }

  /** Says that its CRD may have changed. */
  forget(kind: Kind): void {
    this.#resources.delete(kind);
  }

  /** Nothing, if it is gone or another has its name. */
  async read({ kind: kindName, namespace, name, uid: known }: WorkloadRef, uid = known): Promise<Stored | undefined> {
    const kind = kindNamed(kindName);
    // Tenants write the names in labels and owner references.
    const resource = kind && /^[a-z\d][a-z\d.-]*$/.test(name) ? await this.resourceOf(kind) : undefined;
    if (!kind || resource === undefined) return undefined;
    const path = resourcePath(resource, { namespace, name });
    const workload = await this.client.find<Workload>(path);
    return workload && (uid ?? workload.metadata?.uid) === workload.metadata?.uid
      ? { kind, path, workload }
      : undefined;
  }
}
