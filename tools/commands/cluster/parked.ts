import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { QUEUE } from '../../../policies/keys.ts';
import { countAll } from '../../../policies/pods/record.ts';
import { formatWorkload } from '../../../policies/pods/workload.ts';
import type { WorkloadRecord } from '../../../policies/workloads/record.ts';
import { parkedPodsOf } from '../../../policies/workloads/stand-ins.ts';
import { WorkloadEdits } from '../../../server/controller/effects/workload-edits.ts';
import { WorkloadApi } from '../../../server/controller/workload-api.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { messageOf } from '../../../server/kube/errors.ts';
import { table } from '../terminal/output.ts';
import { listPods, WRITES_AT_ONCE } from './gated-pods.ts';
import { SUSPENDABLE, workloadsOf } from './workloads.ts';
import { counted } from '../../../policies/errors.ts';

/** What a command did to one suspended workload. */
export interface Resumption {
  namespace: string;
  /** Such as `job/train`. */
  name: string;
  result: 'Resumed' | 'WouldResume' | 'Failed';
  detail?: string;
}

/** How long a controller gets to make its next pod. */
const PATIENCE_MS = 5000;
const PAUSE_MS = 250;

export async function parkedIn(client: KubeClient, namespace: string | undefined): Promise<WorkloadRecord[]> {
  return (await workloadsOf(client, [], [namespace], SUSPENDABLE)).filter(({ parked }) => parked);
}

export function unpark(client: KubeClient, parked: readonly WorkloadRecord[], dryRun: boolean): Promise<Resumption[]> {
  const edits = new WorkloadEdits(new WorkloadApi(client));
  return pLimit(WRITES_AT_ONCE).map(parked, async (record): Promise<Resumption> => {
    const about = { namespace: record.ref.namespace, name: formatWorkload(record.ref) };
    try {
      if (!dryRun) await edits.unpark(record);
      return { ...about, result: dryRun ? 'WouldResume' : 'Resumed' };
    } catch (error) {
      return { ...about, result: 'Failed', detail: messageOf(error) };
    }
  });
}

/** Resolves once so many pods have come as these resumed workloads make at first, or no more come. */
export async function untilPodsCome(
  client: KubeClient,
  namespace: string | undefined,
  resumed: readonly WorkloadRecord[],
): Promise<void> {
  const expected = countAll(resumed.flatMap((record) => parkedPodsOf(record)));
  const names = new Set(resumed.map(({ ref }) => `${ref.namespace}/${ref.name}`));
  for (let seen = 0, until = Date.now() + PATIENCE_MS; seen < expected && Date.now() < until;) {
    await sleep(PAUSE_MS);
    const pods = await listPods(client, { namespace, query: { labelSelector: QUEUE } }, (pod) =>
      names.has(`${pod.namespace}/${pod.workload?.name}`),
    );
    if (pods.length > seen) {
      seen = pods.length;
      until = Date.now() + PATIENCE_MS;
    }
  }
}

/** `which` says what kind of workloads they are. */
export function describeResumptions(workloads: readonly Resumption[], dryRun: boolean, which: string): string[] {
  if (workloads.length === 0) return [];
  const rows = workloads.map(({ namespace, name, result, detail = '' }) => [namespace, name, result, detail]);
  const resumed = counted(workloads.filter(({ result }) => result !== 'Failed').length, 'workload');
  return [
    '',
    ...table(['NAMESPACE', 'WORKLOAD', 'RESULT', 'DETAIL'], rows),
    `${dryRun ? 'Would resume' : 'Resumed'} ${resumed} ${which}.`,
  ];
}
