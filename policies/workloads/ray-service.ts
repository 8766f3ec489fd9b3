import { at } from './fields.ts';
import type { Kind } from './kind.ts';
import { rayGang } from './ray-cluster.ts';

export const rayService: Kind = {
  name: 'RayService',
  group: 'ray.io',
  resource: 'rayservices',
  runs: 'forever',
  gangs: ({ spec }) => [{ ...rayGang('/spec/rayClusterConfig', at(spec, 'rayClusterConfig')), scales: true }],
  suspension: { fields: ['spec.rayClusterConfig.suspend'] },
};
