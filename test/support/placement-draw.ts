import type { PodOptions } from '../../deploy/sandbox/pods.ts';
import { seeded } from './chaos-workload.ts';
import { block, gpu, numbered, rack } from './pool.ts';

export const ZONE = 'topology.kubernetes.io/zone';
const HOST = 'kubernetes.io/hostname';
const [LEVELS, TIERS] = [
  [HOST, HOST, rack, 'zone'],
  ['web', 'db', 'cache'],
];

const has = (key, operator, ...values) => ({ key, operator, values });
const required = (...nodeSelectorTerms) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
});
const affinities = [
  required({ matchExpressions: [has('zone', 'In', 'a', 'b')] }),
  required({ matchExpressions: [has('zone', 'NotIn', 'a'), has('disk', 'Exists')] }),
  required({ matchExpressions: [has('disk', 'DoesNotExist')] }, { matchExpressions: [has('generation', 'Gt', '2')] }),
  required({}, { matchExpressions: [has('generation', 'Lt', '3')] }),
  required({ matchFields: [has('metadata.name', 'NotIn', 'node-0')] }),
];
const taints = [
  { key: 'team', value: 'red', effect: 'NoSchedule' },
  { key: 'team', value: 'blue', effect: 'NoExecute' },
  { key: 'spot', effect: 'PreferNoSchedule' },
];
const tolerations = [
  { key: 'team', value: 'red' },
  { key: 'team', operator: 'Exists', effect: 'NoExecute' },
  { key: 'team', value: 'blue', effect: 'NoSchedule' },
  { operator: 'Exists', effect: 'NoExecute' },
  { key: 'team', operator: 'Exists' },
  { key: 'node.kubernetes.io/unschedulable', operator: 'Exists' },
];
const topologies = [
  { 'podgate.dev/require-topology': rack },
  { 'podgate.dev/require-topology': block, 'podgate.dev/prefer-topology': rack },
  { 'podgate.dev/prefer-topology': HOST },
  { 'podgate.dev/slices': `${rack}=2` },
];
const term = (matchLabels, topologyKey) => ({ topologyKey, labelSelector: { matchLabels } });
const insisting = (kind, ...args) => ({ [kind]: { requiredDuringSchedulingIgnoredDuringExecution: [term(...args)] } });
const container = (name, requests, fields = {}) => ({
  name,
  image: 'example.test/work',
  resources: { requests, limits: requests },
  ...fields,
});

/** Nodes, the unmanaged pods on them, and groups. The same seed draws the same. */
export function drawCluster(seed: number, counts: { nodes: number; groups: number }) {
  const { next, pick } = seeded(seed);
  const maybe = (chance, items) => (next() < chance ? pick(items) : undefined);
  const listOf = (item) => item && [item];
  const ports = (chance) =>
    maybe(chance, [[8080], [9090], [8080, 9090]])?.map((n) => ({ containerPort: n, hostPort: n }));

  const nodes = numbered('node', counts.nodes).map((name) => ({
    name,
    volumeLimit: pick([1, 2]),
    devices: { count: pick([0, 2, 3]), large: next() < 0.5, tainted: next() < 0.3 },
    capacity: {
      cpu: pick(['3900m', '8', '16']),
      memory: pick(['8Gi', '15000Mi', '32Gi']),
      pods: pick(['2', '5', '110', '110']),
      [gpu]: pick(['0', '4', '8', '8']),
    },
    labels: {
      zone: pick(['a', 'b', 'c']),
      [ZONE]: maybe(0.8, ['a', 'b']),
      generation: pick(['1', '2', '3', '4']),
      disk: maybe(0.6, ['ssd', 'hdd']),
      [block]: pick(['b1', 'b2']),
      [rack]: maybe(0.9, ['r1', 'r2']),
    },
    taints: listOf(maybe(0.35, taints)),
    unschedulable: next() < 0.12,
  }));

  const outsiders = numbered('outsider', counts.nodes).map((name) => {
    const requests = { cpu: pick(['100m', '1', '2500m']), memory: pick(['1Gi', '5G']), [gpu]: pick(['0', '0', '1']) };
    const containers = [container('main', requests, { ports: ports(0.3) })];
    const spec = { nodeName: pick(nodes).name, containers };
    // A placeholder makes kube-scheduler nominate the pod that takes its place.
    if (next() < 0.2)
      return { name, spec: { ...spec, priorityClassName: 'placeholder', terminationGracePeriodSeconds: 0 } };
    const affinity = maybe(0.25, [insisting('podAntiAffinity', { tier: pick(TIERS) }, pick(LEVELS))]);
    const labels = { tier: pick(TIERS), landmark: pick(['x', 'y']) };
    return { name, labels, spec: { ...spec, affinity }, finished: next() < 0.2 };
  });

  function drawSpec() {
    const requests = { cpu: pick(['250m', '1', '1900m', '3']), memory: pick(['500M', '2Gi', '6Gi']) };
    const sidecar = () => container('sidecar', { cpu: '1100m' }, { restartPolicy: 'Always', ports: ports(0.3) });
    const setUp = () => container('set-up', { cpu: '3', memory: '7Gi' }, { ports: ports(0.3) });
    return {
      containers: [container('main', { ...requests, [gpu]: pick(['0', '1', '2', '4']) }, { ports: ports(0.25) })],
      initContainers: maybe(0.4, [[sidecar], [setUp], [sidecar, setUp], [setUp, sidecar]])?.map((make) => make()),
      nodeSelector: maybe(0.25, [{ zone: 'a' }, { zone: 'b' }, { disk: 'ssd' }]),
      tolerations: listOf(maybe(0.5, tolerations)),
      affinity: maybe(0.4, affinities),
      resourceClaims: maybe(
        0.2,
        ['one', 'two', 'large'].map((name) => [{ name, resourceClaimTemplateName: name }]),
      ),
    };
  }

  function drawRules(app: string) {
    const spread = (labels, more?) => ({
      topologySpreadConstraints: [
        { ...term(labels, pick(LEVELS)), maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', ...more },
      ],
    });
    const rules = [
      { affinity: insisting('podAntiAffinity', { app }, pick(LEVELS)) },
      { affinity: insisting('podAntiAffinity', { tier: pick(TIERS) }, pick(LEVELS)) },
      { affinity: insisting('podAffinity', { app }, pick(LEVELS)) },
      { affinity: insisting('podAffinity', { landmark: pick(['x', 'y']) }, pick(LEVELS)) },
      spread({ tier: pick(TIERS) }),
      spread({ app }, { nodeAffinityPolicy: 'Ignore', nodeTaintsPolicy: pick(['Honor', 'Ignore']) }),
    ];
    return maybe(0.5, rules) ?? {};
  }

  const volumes: { name: string; zone: string }[] = [];
  const groups = numbered('group', counts.groups).map((group) => {
    const groupSize = pick([1, 1, 1, 2, 3, 4]);
    const [workers, rules, labels] = [drawSpec(), drawRules(group), { app: group, tier: pick(TIERS) }];
    const [leader, zone] = [next() < 0.25 ? drawSpec() : workers, maybe(0.2, ['a', 'b', 'a__b'])];
    const grouping = groupSize > 1 && { group, groupSize, annotations: maybe(0.4, topologies) };
    const ownerReferences = [
      { apiVersion: 'example.test/v1', kind: 'Keeper', name: group, uid: group, controller: true },
    ];
    return numbered(group, groupSize).map((name, index): PodOptions & { name: string } => {
      const spec = index === 0 ? leader : workers;
      const claims = zone && [{ name: 'data', persistentVolumeClaim: { claimName: name } }];
      if (zone) volumes.push({ name, zone });
      const affinity = { ...spec.affinity, ...rules.affinity };
      return {
        name,
        labels,
        metadata: { ownerReferences },
        ...grouping,
        spec: { ...spec, ...rules, affinity, volumes: claims },
      };
    });
  });
  return { nodes, outsiders, groups, volumes };
}
