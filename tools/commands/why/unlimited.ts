import { QUEUE } from '../../../policies/keys.ts';
import { workloadOf } from '../../../policies/pods/workload.ts';
import { idOf } from '../../../policies/published/answers.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import type { Answer, AnswerReader } from '../../work/answers.ts';
import { managedPods } from '../cluster/managed-pods.ts';
import { ifAllowed } from '../cluster/rights.ts';

export interface Workload {
  kind: string;
  namespace: string;
  name: string;
}

/** A selector cannot leave out the pods that wait, but it can those with no node. That is worth it past this many. */
const MANY_WAITING = 2000;

/** By id, the workloads with no run limit that these answers point to, as far as the caller may list their pods. */
export async function unlimitedIn(
  client: KubeClient,
  { home, namespace }: { home: string; namespace: string },
  said: readonly Answer[],
  { published }: AnswerReader,
): Promise<Map<string, Workload>> {
  const labels = new Set(said.flatMap(({ unlimited = [] }) => unlimited.map(({ label }) => label)));
  if (labels.size === 0) return new Map();
  const labelSelector = `${QUEUE} in (${[...labels].join()})`;
  const query = published.waiting > MANY_WAITING ? { fieldSelector: 'spec.nodeName!=', resourceVersion: '0' } : {};
  const list = (where?: string): ReturnType<typeof managedPods> =>
    managedPods(client, home, where, { labelSelector, ...query });
  const pods = (await ifAllowed(list())) ?? (await ifAllowed(list(namespace))) ?? [];
  return new Map(pods.map((pod) => [idOf(pod.uid), { ...workloadOf(pod), namespace: pod.namespace }]));
}
