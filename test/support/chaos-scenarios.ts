import type { Scenario } from './chaos.ts';

const gpu = 'nvidia.com/gpu';
const quotas = { web: { cpu: 8, memory: '16Gi' }, batch: { cpu: 12, pods: 14 }, train: { cpu: 24, [gpu]: 12 } };
const small = [{ cpu: '250m', memory: '512Mi' }, { cpu: 1, memory: '3Gi' }, { cpu: '1500m' }];
const large = [1, 2].map((count) => ({ cpu: 2, [gpu]: count }));

/** Three queues that lend nothing, each short of a different resource. */
export const flatQueues: Scenario = {
  policy: {
    version: 1,
    queues: Object.fromEntries(Object.entries(quotas).map(([name, quota]) => [name, { namespaces: [name], quota }])),
  },
  limits: Object.entries(quotas).map(([name, max]) => ({ queues: [name], max })),
  mix: [
    { weight: 6, queues: ['web', 'batch'], sizes: [1], requests: small, priorities: [0, 0, 5] },
    { weight: 2, queues: ['web', 'batch'], sizes: [2, 3, 5], requests: small, owned: true },
    { weight: 2, queues: ['train'], sizes: [1, 2, 4, 6], requests: large, priorities: [0, 5] },
    { weight: 1, queues: ['batch', 'train'], sizes: [2, 3], requests: small, losesMember: true },
  ],
};
