import pLimit from 'p-limit';
import { buildPod, podPath } from '../../deploy/sandbox/pods.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import { jsonPatchType, type KubeClient } from '../../server/kube/client.ts';
import { quotas, unscheduled, type Side } from './side.ts';

/** With no bound, a large group would open a TLS connection for each member and make the floor look slow. */
const patchesAtOnce = 32;
const body = [{ op: 'remove', path: '/spec/schedulingGates' }];
export const floorLabel = 'example.test/floor';
const spec = { ...unscheduled, schedulingGates: [{ name: 'example.test/floor' }] };

/** The least that any gate can cost: the pod comes with it, and one patch takes it off. */
export function floorSide(client: KubeClient, namespace: string, enter?: Side['enter']): Side {
  const limit = pLimit(patchesAtOnce);
  const release = (pod: Pod) =>
    limit(() => client.send({ method: 'PATCH', path: podPath(pod), body, contentType: jsonPatchType }));
  return {
    name: 'floor',
    namespace,
    enter,
    pod: (name) => buildPod(name, { labels: { [floorLabel]: 'true' }, spec }),
    drive({ queue, groupSize = 1 }, fail) {
      const seen = new Set();
      const running = new Set();
      const line: Pod[] = [];
      return (pod) => {
        const name = pod.metadata?.name;
        if (!seen.has(name)) line.push(pod);
        seen.add(name);
        if (pod.status?.phase === 'Succeeded') running.delete(name);
        if (seen.size < groupSize) return;
        for (const next of line.splice(0, quotas[queue] - running.size)) {
          running.add(next.metadata?.name);
          release(next).catch(fail);
        }
      };
    },
  };
}
