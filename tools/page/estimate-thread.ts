import { parentPort } from 'node:worker_threads';
import type { PodRecord } from '../../policies/pods/record.ts';
import { workloadOf } from '../../policies/pods/workload.ts';
import { readSight } from '../commands/cluster/sight.ts';
import { describeStart, together } from '../commands/why/start.ts';
import { startsOf } from '../commands/why/starts.ts';
import { KubeClient } from '../../server/kube/client.ts';
import { Credentials } from '../../server/kube/credentials.ts';
import type { EstimateOrder } from './estimator.ts';
import { idOf, parseId } from './work.ts';

// The thread that estimator.ts starts. It takes a fresh look at the cluster, and posts one answer.

async function answer({ selection: chosen, home, subject }: EstimateOrder): Promise<string> {
  const selection = { ...chosen, server: new URL(chosen.server) };
  const client = new KubeClient(selection, new Credentials(selection));
  const { namespace } = 'workload' in subject ? parseId(subject.workload) : subject;
  const isAsked = (pod: PodRecord): boolean =>
    'workload' in subject ? idOf({ namespace, ...workloadOf(pod) }) === subject.workload : pod.name === subject.pod;
  const sight = await readSight(client, home, [namespace]);
  const waiting = sight.pods.filter((pod) => pod.gated && pod.deletedAt === undefined && !pod.outcome);
  const pods = waiting.filter((pod) => pod.namespace === namespace && isAsked(pod));
  if (pods.length === 0) return 'it no longer waits';
  const starts = [...(await startsOf(client, sight, pods)).values()];
  const start = starts.length > 0 ? together(starts) : { noEstimate: 'no queue and no pod in sight has a run limit' };
  return describeStart(start, Date.now());
}

parentPort?.once('message', (order: EstimateOrder) => void answer(order).then((text) => parentPort?.postMessage(text)));
