import { AFTER_SUCCEEDED } from '../../../policies/keys.ts';
import type { Cause } from '../../../policies/pods/causes.ts';
import type { Workload } from '../../../policies/workloads/fields.ts';
import { job } from '../../../policies/workloads/job.ts';
import type { Ending, Write } from '../../../policies/workloads/kind.ts';
import type { WorkloadRecord } from '../../../policies/workloads/record.ts';
import { isSuspended, resumePatch, suspendPatch, unparkPatch } from '../../../policies/workloads/suspension.ts';
import { hasCode } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import type { Stored, WorkloadApi } from '../workload-api.ts';

/** A workload's controller writes its status often, and each edit is conditional on the version that was read. */
const TRIES = 8;

/** The writes to workloads themselves. Each can be repeated, and does nothing to a workload that is gone. */
export class WorkloadEdits {
  constructor(private readonly api: WorkloadApi) {}

  /** False if it is not suspended afterwards, as when its CRD is older than the field. */
  async suspend(record: WorkloadRecord, cause: Cause): Promise<boolean> {
    const suspended = await this.#edit(record, async ({ kind, path, workload }) => {
      const patch = suspendPatch(kind, workload, cause);
      return isSuspended(kind, patch ? await this.api.client.mergePatch<Workload>(path, patch) : workload);
    });
    return suspended ?? false;
  }

  async resume(record: WorkloadRecord, patchOf = resumePatch): Promise<void> {
    await this.#edit(record, async ({ kind, path, workload }) => {
      const patch = patchOf(kind, workload);
      if (patch) await this.api.client.mergePatch(path, patch);
    });
  }

  unpark(record: WorkloadRecord): Promise<void> {
    return this.resume(record, unparkPatch);
  }

  async noteSucceeded(record: WorkloadRecord, names: readonly string[]): Promise<void> {
    const metadata = { uid: record.uid, annotations: { [AFTER_SUCCEEDED]: names.join(', ') } };
    await this.#edit(record, ({ path }) => this.api.client.mergePatch(path, { metadata }));
  }

  async fail(record: WorkloadRecord, why: Ending): Promise<void> {
    const step = async (stored: Stored): Promise<boolean> => {
      const { kind, workload } = stored;
      const writes = kind.isOver?.(workload) ? [] : (kind.fail?.(workload, why) ?? []);
      for (const write of writes) await this.#send(stored, write);
      return writes.some((write) => 'spec' in write);
    };
    // A change to its spec comes first, and the status after it.
    if (await this.#edit(record, step)) await this.#edit(record, step);
  }

  async #send({ path, workload: { metadata = {} } }: Stored, write: Write): Promise<void> {
    const { client } = this.api;
    const { namespace, resourceVersion } = metadata;
    if ('spec' in write) await client.mergePatch(path, { metadata: { resourceVersion }, ...write });
    else if (write.job === undefined)
      await client.mergePatch(`${path}/status`, { metadata: { resourceVersion }, ...write });
    else
      await this.#sendToJob(resourcePath('batch/v1/jobs', { namespace, name: write.job }), metadata.uid, write.status);
  }

  /** Only to a Job that the workload owns, and that has not ended by itself. */
  async #sendToJob(path: string, owner: string | undefined, status: object): Promise<void> {
    const { client } = this.api;
    const found = await client.find<Workload>(path);
    const { ownerReferences = [], resourceVersion } = found?.metadata ?? {};
    if (found && !job.isOver?.(found) && ownerReferences.some(({ uid }) => uid === owner))
      await client.mergePatch(`${path}/status`, { metadata: { resourceVersion }, status });
  }

  async #edit<Result>(
    { ref, uid }: WorkloadRecord,
    write: (stored: Stored) => Promise<Result>,
  ): Promise<Result | undefined> {
    for (let tries = 1; ; tries++) {
      const stored = await this.api.read(ref, uid);
      try {
        return stored && (await write(stored));
      } catch (error) {
        if (!hasCode(error, 409) || tries === TRIES) throw error;
      }
    }
  }
}
