import { at, numberAt, valuesOf } from './fields.ts';
import type { Gang, Kind } from './kind.ts';

function workersOf(cluster: unknown, group: unknown): number {
  if (at(group, 'suspend') === true) return 0;
  const least = numberAt(group, 'minReplicas') ?? 0;
  // The autoscaler may take a group down to its minimum at any time.
  const wanted = at(cluster, 'enableInTreeAutoscaling') === true ? least : (numberAt(group, 'replicas') ?? 0);
  const replicas = Math.min(Math.max(wanted, least), numberAt(group, 'maxReplicas') ?? Infinity);
  return replicas * Math.max(numberAt(group, 'numOfHosts') ?? 1, 1);
}

/** The head and the workers of the cluster whose spec is at `path`. */
export function rayGang(path: string, cluster: unknown): Gang {
  const workers = valuesOf(at(cluster, 'workerGroupSpecs')).map((group, index) => ({
    path: `${path}/workerGroupSpecs/${index}/template`,
    count: workersOf(cluster, group),
  }));
  return { members: [{ path: `${path}/headGroupSpec/template`, count: 1 }, ...workers], groupBy: 'ray.io/cluster' };
}

/** KubeRay makes this pod from the head's template once the cluster is gone, so it would wait for a gang for ever. */
export const isRedisCleanup = (labels: Record<string, string> = {}): boolean =>
  labels['ray.io/node-type'] === 'redis-cleanup';

export const rayCluster: Kind = {
  name: 'RayCluster',
  group: 'ray.io',
  resource: 'rayclusters',
  runs: 'forever',
  gangs: ({ spec }) => [{ ...rayGang('/spec', spec), scales: true }],
  suspension: { fields: ['spec.suspend'] },
};
