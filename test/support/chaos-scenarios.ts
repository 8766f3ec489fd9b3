import { deviceClass } from './chaos-devices.ts';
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

const leaf = (name, parent, quota, fields) => ({ [name]: { namespaces: [name], parent, quota, ...fields } });
const reclaiming = { lowerPriority: true, reclaim: true };
const research = ['vision', 'speech'];

/** Two levels of parents, with a pool, limits on borrowing and lending, and every kind of preemption. */
export const preemptingTree: Scenario = {
  policy: {
    version: 1,
    backoff: { base: '1s', max: '2s' },
    queues: {
      company: { quota: { cpu: 2 } },
      research: { parent: 'company' },
      ...leaf('vision', 'research', { cpu: 8, [gpu]: 4 }, { preemption: reclaiming, borrowLimit: { [gpu]: 2 } }),
      ...leaf(
        'speech',
        'research',
        { cpu: 8, [gpu]: 4 },
        { preemption: { ...reclaiming, fairShare: true, after: '0s' } },
      ),
      ...leaf('ci', 'company', { cpu: 6 }, { preemption: reclaiming, lendLimit: { cpu: 4 } }),
      ...leaf('contested', undefined, { cpu: 1 }, { preemption: { lowerPriority: true } }),
    },
  },
  contested: 'contested',
  limits: [
    { queues: [...research, 'ci'], max: { cpu: 24, [gpu]: 8 } },
    { queues: research, max: { cpu: 22 } },
    { queues: ['vision'], max: { [gpu]: 6 } },
    { queues: ['contested'], max: { cpu: 1 } },
  ],
  mix: [
    { weight: 3, queues: [...research, 'ci'], sizes: [1], requests: small, longestRunMs: 2000 },
    { weight: 2, queues: ['ci'], sizes: [2, 3, 5], requests: small, owned: true, longestRunMs: 2000 },
    { weight: 2, queues: research, sizes: [1, 2, 3], requests: large, longestRunMs: 1500 },
    { weight: 1, queues: research, sizes: [2, 3], requests: small, losesMember: true },
    { weight: 2, queues: research, sizes: [1, 2], requests: large, priorities: [0, 5, 9], lateMs: 600 },
    { weight: 2, queues: [...research, 'ci'], sizes: [1, 3], requests: small, priorities: [5, 9], lateMs: 600 },
  ],
};

const [block, rack] = ['example.com/block', 'example.com/rack'];
const nodes = ['r1', 'r2'].flatMap((rackName) =>
  [2, 4, 4].map((gpus, index) => ({
    name: `${rackName}-${index}`,
    labels: { [block]: 'b1', [rack]: rackName },
    capacity: { cpu: '6', memory: '8Gi', pods: '5', [gpu]: String(gpus) },
  })),
);
const placing = { placement: true, backfillFor: '2s', preemption: reclaiming };
const placed = ['robots', 'video'];
const inOneRack = { 'podgate.dev/require-topology': rack };
const close = { 'podgate.dev/require-topology': block, 'podgate.dev/prefer-topology': rack };

/** Two queues that share six nodes. Their quota is more than the nodes have, so room decides. */
export const changingNodes: Scenario = {
  policy: {
    version: 1,
    backoff: { base: '1s', max: '2s' },
    topology: [block, rack],
    queues: {
      lab: {},
      ...leaf('robots', 'lab', { [gpu]: 12 }, placing),
      ...leaf('video', 'lab', { [gpu]: '60%' }, placing),
    },
  },
  nodes,
  podsBetweenNodeLosses: 10,
  limits: [
    { queues: placed, max: { [gpu]: 24 } },
    ...nodes.map(({ name, capacity }) => ({ node: name, max: capacity })),
  ],
  mix: [
    { weight: 4, queues: placed, sizes: [1], requests: [...small, ...large], longestRunMs: 1000 },
    { weight: 2, queues: placed, sizes: [2, 3], requests: large, annotations: inOneRack, longestRunMs: 600 },
    { weight: 1, queues: placed, sizes: [2, 4], requests: [{ [gpu]: 4 }], annotations: close, owned: true },
    { weight: 1, queues: placed, sizes: [2, 3], requests: large, annotations: inOneRack, losesMember: true },
    { weight: 1, queues: placed, sizes: [1, 2], requests: large, priorities: [5], lateMs: 600 },
  ],
};

const userLabel = 'example.com/user';
const people = ['ada', 'ada', 'bo', 'cy', 'di'].map((name) => ({ [userLabel]: name }));
const fleet = ['r1', 'r2', 'r3'].flatMap((rackName) =>
  [4, 8, 8].map((gpus, index) => ({
    name: `${rackName}-${index}`,
    labels: { [block]: 'b1', [rack]: rackName },
    capacity: { cpu: '24', memory: '48Gi', pods: '16', [gpu]: String(gpus) },
  })),
);
const devices = { onEachNode: 2, templates: { one: 1, two: 2 } };
const anyGpu = `${gpu}+devices`;
const shared = { ...placing, users: { fair: true, label: userLabel, limit: { cpu: 20, [gpu]: 12 } } };
const leaves = [...research, 'ci'];

/** A tree with preemption, on nodes with devices, shared by users. Quota, room and a user's limit each bind at times. */
export const everything: Scenario = {
  policy: {
    version: 1,
    backoff: { base: '1s', max: '2s' },
    topology: [block, rack],
    deviceClasses: { [deviceClass]: gpu },
    queues: {
      company: { quota: { cpu: 8 }, usageHalfLife: '1h' },
      research: { parent: 'company' },
      ...leaf('vision', 'research', { cpu: 24, [gpu]: 20 }, { ...shared, borrowLimit: { [gpu]: 4 } }),
      ...leaf(
        'speech',
        'research',
        { cpu: 24, [gpu]: 20 },
        { ...shared, preemption: { ...reclaiming, fairShare: true, after: '0s' } },
      ),
      ...leaf('ci', 'company', { cpu: 20 }, { ...shared, lendLimit: { cpu: 8 } }),
      ...leaf('contested', undefined, { cpu: 1 }, { preemption: { lowerPriority: true } }),
    },
  },
  contested: 'contested',
  nodes: fleet,
  podsBetweenNodeLosses: 250,
  devices,
  limits: [
    { queues: leaves, max: { cpu: 76, [anyGpu]: 40 } },
    { queues: research, max: { cpu: 64 } },
    { queues: ['vision'], max: { [anyGpu]: 24 } },
    { queues: ['contested'], max: { cpu: 1 } },
    ...leaves.flatMap((queue) =>
      [...new Set(people.map((labels) => labels[userLabel]))].map((name) => ({
        queues: [queue],
        labels: { [userLabel]: name },
        max: { cpu: 20, [anyGpu]: 12 },
      })),
    ),
    ...fleet.map(({ name, capacity }) => ({ node: name, max: { ...capacity, devices: devices.onEachNode } })),
  ],
  mix: [
    { weight: 8, queues: leaves, sizes: [1], requests: small, longestRunMs: 1000 },
    { weight: 3, queues: ['ci'], sizes: [2, 3, 5], requests: small, owned: true, longestRunMs: 1000 },
    { weight: 3, queues: research, sizes: [2, 3, 4], requests: large, annotations: inOneRack, longestRunMs: 600 },
    { weight: 1, queues: research, sizes: [2, 3], requests: [{ [gpu]: 4 }], annotations: close, owned: true },
    { weight: 3, queues: research, sizes: [1, 1, 3], requests: small, templates: ['one', 'two'], longestRunMs: 600 },
    { weight: 1, queues: research, sizes: [2, 3], requests: large, annotations: inOneRack, losesMember: true },
    { weight: 1, queues: research, sizes: [1, 2], requests: large, priorities: [5, 9], lateMs: 600 },
    { weight: 1, queues: leaves, sizes: [1, 3], requests: small, priorities: [5, 9], lateMs: 600 },
  ].map((work) => ({ ...work, labels: people })),
};

const pool = { 'example.com/pool': 'mortal' };
const mortal = [0, 1, 2, 3, 4, 5].map((index) => ({
  name: `mortal-${index}`,
  labels: pool,
  capacity: { [gpu]: '4' },
}));
const recovering = {
  placement: true,
  backfillFor: '2s',
  preemption: reclaiming,
  recovery: { after: '3s' },
  maxWaitingPods: 2,
};
const teams = ['climate', 'proteins'];
const onGpus = { queues: teams, requests: [{ [gpu]: 1 }, { [gpu]: 2 }], nodeSelector: pool };

/** Real workloads in two queues that borrow, preempt and park, on nodes that die. Five of the six hold the whole quota. */
export const interruptedWork: Scenario = {
  policy: {
    version: 1,
    backoff: { base: '1s', max: '2s' },
    queues: {
      science: {},
      ...leaf('climate', 'science', { [gpu]: 10 }, recovering),
      ...leaf('proteins', 'science', { [gpu]: 10 }, recovering),
      ...leaf('contested', undefined, { cpu: 1 }, { preemption: { lowerPriority: true } }),
    },
  },
  contested: 'contested',
  nodes: mortal,
  podsBetweenNodeLosses: 20,
  limits: [
    { queues: teams, max: { [gpu]: 20 } },
    { queues: ['contested'], max: { cpu: 1 } },
    ...mortal.map(({ name, capacity }) => ({ node: name, max: capacity })),
  ],
  runs: [
    { ...onGpus, weight: 3, kind: 'Job', sizes: [1], priorities: [0, 0, 5] },
    { ...onGpus, weight: 3, kind: 'Job', sizes: [2, 3, 4], priorities: [0, 0, 5] },
    { ...onGpus, weight: 1, kind: 'Job', sizes: [2, 3], losesNode: true },
    { ...onGpus, weight: 2, kind: 'JobSet', sizes: [3], restarts: 1 },
    { ...onGpus, weight: 1, kind: 'JobSet', sizes: [3], losesNode: true },
    { ...onGpus, weight: 1, kind: 'TFJob', sizes: [3] },
    { ...onGpus, weight: 1, kind: 'TFJob', sizes: [3], losesNode: true },
  ],
};
