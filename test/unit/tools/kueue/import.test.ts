import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { importKueue } from '../../../../tools/kueue/convert.ts';
import { objectsIn } from '../../../../tools/kueue/documents.ts';
import { QUEUED_KINDS } from '../../../../tools/kueue/kinds.ts';

const sample = readFileSync('test/support/kueue.yaml', 'utf8');
const fromText = (text) => importKueue(objectsIn(text, 'in.yaml'), 'in.yaml');
const apiVersion = 'kueue.x-k8s.io/v1beta1';
const object = (kind, name, spec = {}) => ({ apiVersion, kind, metadata: { name }, spec });
const flavor = (name) => object('ResourceFlavor', name, { nodeLabels: { pool: name } });
const group = (resource, flavors) => ({
  flavors: Object.entries(flavors).map(([name, quota]) => ({ name, resources: [{ name: resource, ...quota }] })),
});
const one = { nominalQuota: 1 };
const queue = (name, spec = {}) =>
  object('ClusterQueue', name, { namespaceSelector: {}, resourceGroups: [group('cpu', { any: one })], ...spec });
function imported(...objects) {
  const { policy, notes } = fromText(JSON.stringify([object('ResourceFlavor', 'any'), ...objects]));
  return { ...parse(policy), notes: notes.join('\n') };
}

test('each kind finds its place in the policy', () => {
  expect(parse(fromText(sample).policy)).toEqual({
    version: 1,
    flavors: {
      a100: { nodeLabels: { gpu: 'a100' }, tolerations: [{ key: 'gpu', operator: 'Exists', effect: 'NoSchedule' }] },
    },
    priorityClasses: { urgent: 1000 },
    queues: {
      research: { weight: 0.5 },
      vision: {
        parent: 'research',
        aliases: ['vision/user-queue'],
        namespaces: ['*'],
        backfillFor: '0s',
        preemption: { reclaim: true },
        quota: { cpu: '64', memory: '256Gi' },
        lendLimit: { cpu: '8' },
        flavors: [{ name: 'a100', quota: { 'nvidia.com/gpu': '8' }, borrowLimit: { 'nvidia.com/gpu': '2' } }],
      },
    },
  });
});

const items = parseAllDocuments(sample).map((document) => document.toJS());
test.each([
  ['a List in another order', stringify({ kind: 'List', items: [...items].reverse() })],
  ['JSON with a status', JSON.stringify({ kind: 'List', items: items.map((item) => ({ ...item, status: { a: 1 } })) })],
  ['v1beta1', sample.replaceAll('v1beta2', 'v1beta1').replace('cohortName', 'cohort')],
  ['Windows line ends and empty documents', `---\n${sample}---\n# end\n`.replaceAll('\n', '\r\n')],
  ['sorted keys', stringify(items, { sortMapEntries: true })],
  ['the same objects twice', `${sample}---\n${sample}`],
])('%s gives the same result', (_, text) => {
  expect(fromText(text)).toEqual(fromText(sample));
});

test('devices keep their flavors, and the other group is added up throughout the tree', () => {
  const cpu = group('cpu', { spot: { nominalQuota: '1500m', lendingLimit: 1, borrowingLimit: 1 }, any: one });
  const gpu = group('x.io/gpu', { t4: one, a100: one });
  const { queues, notes } = imported(
    ...['spot', 't4', 'a100'].map(flavor),
    queue('a', { cohort: 'c', resourceGroups: [cpu, gpu] }),
    queue('b', { cohort: 'c', resourceGroups: [cpu] }),
    queue('apart', { resourceGroups: [cpu], flavorFungibility: { whenCanBorrow: 'TryNextFlavor' } }),
  );
  expect(queues.b).toEqual({ parent: 'c', namespaces: ['*'], quota: { cpu: '2.5' }, lendLimit: { cpu: '2' } });
  expect(queues.a).toMatchObject({
    ...queues.b,
    borrowBeforeNextFlavor: true,
    flavors: [{ name: 't4' }, { name: 'a100' }],
  });
  expect(queues.apart.flavors.map(({ name }) => name)).toEqual(['spot', 'any']);
  expect(queues.apart.borrowBeforeNextFlavor).toBeUndefined();
  expect(notes.match(/"\w+"(?=: the flavors of cpu)/g)).toEqual(['"a"', '"b"']);
});

test("cohorts nest under either version's key, and give way to a queue of the same name", () => {
  const { queues } = imported(
    queue('a', { cohort: 'a' }),
    object('Cohort', 'a', { parent: 'mid' }),
    object('Cohort', 'mid', { parentName: 'top', resourceGroups: [group('cpu', { any: { nominalQuota: 9 } })] }),
  );
  expect(queues).toMatchObject({
    a: { parent: 'a-2' },
    'a-2': { parent: 'mid' },
    mid: { parent: 'top', quota: { cpu: '9' } },
  });
});

test.each([
  [{ namespaceSelector: null }, { namespaces: [] }, 'no namespace may use it'],
  [{ resourceGroups: [] }, { paused: true }, 'no resourceGroups'],
  [{ stopPolicy: 'HoldAndDrain' }, { paused: true }, 'leaves running pods alone'],
  [{ fairSharing: { weight: 0 } }, { weight: 0.001 }, 'became 0.001'],
  [{ preemption: { reclaimWithinCohort: 'LowerPriority' } }, { preemption: { reclaim: true } }, 'any priority'],
  [
    { preemption: { borrowWithinCohort: { policy: 'LowerPriority', maxPriorityThreshold: 100 } } },
    { preemption: { lowerPriorityBorrowers: true } },
    'maxPriorityThreshold is not carried over',
  ],
  [
    { preemption: { withinClusterQueue: 'LowerOrNewerEqualPriority' } },
    { preemption: { lowerPriority: true } },
    'equal',
  ],
  [{ admissionChecks: ['provision'] }, {}, 'admission check "provision" is not carried over'],
  [{ cohrt: 'c' }, {}, 'Did you mean "cohort"?'],
])('%j becomes %j, with a note', (spec, keys, note) => {
  const { queues, notes } = imported(queue('a', spec));
  expect(queues.a).toMatchObject(keys);
  expect(notes).toContain(note);
  expect(imported(queue('a')).notes).not.toContain(note);
});

test('a queue cannot borrow a resource that it does not list, though its cohort passes it on', () => {
  const { queues } = imported(
    queue('cpus', { cohort: 'mid' }),
    queue('gpus', {
      cohort: 'top',
      resourceGroups: ['cpu', 'x.io/gpu', 'pods'].map((name) => group(name, { any: one })),
    }),
    object('Cohort', 'mid', { parentName: 'top' }),
  );
  expect(queues.cpus.quota).toEqual({ cpu: '1', 'x.io/gpu': '0' });
  expect(queues.cpus.borrowLimit).toEqual({ 'x.io/gpu': '0' });
  expect(queues.gpus.borrowLimit).toBeUndefined();
  expect(queues.mid).toEqual({ parent: 'top' });
});

test("a toleration's seconds stay a number", () => {
  const tolerations = [{ key: 'spot', value: '1', effect: 'NoExecute', tolerationSeconds: 300 }];
  expect(imported(queue('a'), object('ResourceFlavor', 'spot', { tolerations })).flavors.spot).toEqual({ tolerations });
});

test('the defaults that the API server fills in change nothing', () => {
  const defaults = {
    flavorFungibility: { whenCanBorrow: 'MayStopSearch', whenCanPreempt: 'TryNextFlavor' },
    preemption: { borrowWithinCohort: { policy: 'Never' }, reclaimWithinCohort: 'Never', withinClusterQueue: 'Never' },
    fairSharing: { weight: 1 },
    queueingStrategy: 'BestEffortFIFO',
    stopPolicy: 'None',
  };
  expect(imported(queue('a', defaults))).toEqual(imported(queue('a')));
});

test('a LocalQueue whose ClusterQueue is gone is noted, and the rest is imported', () => {
  const local = (name, clusterQueue) => ({
    ...object('LocalQueue', name, { clusterQueue }),
    metadata: { name, namespace: 'n' },
  });
  const { queues, notes } = imported(queue('vision'), local('stale', 'visoin'), local('live', 'vision'));
  expect(queues.vision.aliases).toEqual(['n/live']);
  expect(notes).toMatch(/LocalQueue "n\/stale": it is left out.*"visoin".*Did you mean "vision"/);
});

test('notes on how work starts and who may use a queue come first, and those on names last', () => {
  const { notes } = imported(
    queue('a', { cohort: 'c', stopPolicy: 'HoldAndDrain' }),
    queue('b', { namespaceSelector: null }),
    { ...object('WorkloadPriorityClass', 'default'), value: 5 },
  );
  expect(notes).toMatch(
    /^.*released one by one.*\n.*no namespace may use it.*\n.*with no LocalQueue.*\n.*HoldAndDrain/,
  );
  expect(notes).toMatch(/"default": pods that name no class get this priority/);
  expect(notes).toMatch(/Cohort "c": it has no object.*$/);
});

test.each([
  ['a YAML List', (list) => stringify({ kind: 'List', items: list })],
  ['a JSON List', (list) => JSON.stringify({ kind: 'List', items: list }, undefined, 2)],
  ['a bare list', stringify],
])("an error in %s gives the item's own line", (_, write) => {
  const text = write([object('ResourceFlavor', 'any'), queue('a'), queue('b', { queueingStrategy: 'Strict' })]);
  const start = text.startsWith('{')
    ? text.lastIndexOf('{', text.lastIndexOf('apiVersion'))
    : text.lastIndexOf('apiVersion');
  expect(() => fromText(text)).toThrow(`in.yaml:${text.slice(0, start).split('\n').length}: ClusterQueue "b"`);
});

test('a large number is not rounded', () => {
  expect(fromText(sample.replace('256Gi', '9007199254740993')).policy).toContain('9007199254740993');
});

test.each([
  ['- name: a100', '- name: h200', /in.yaml:24: ClusterQueue "vision": it refers to ResourceFlavor "h200"/],
  ['256Gi', '256GB', /ClusterQueue "vision": memory: /],
  ['StrictFIFO', 'Strict', /queueingStrategy .*StrictFIFO/],
  ['  fairSharing:', '  parentName: research\n  fairSharing:', /Cohort "research": its parents form a cycle/],
  ['name: a100', 'name: any', /ResourceFlavor "any": it is also at in.yaml:1,/],
  ['v1beta2', 'v2', /its apiVersion must be/],
  ['---\n', '', /in.yaml:5: .*"---"/],
  [
    'namespaceSelector: {}',
    'namespaceSelector: { team: a }',
    /no valid policy: unknown key "team".*\(in.yaml:24: ClusterQueue "vision"\)/,
  ],
  [sample, '', /no ClusterQueue in in.yaml/],
  [sample, '```yaml\n' + sample, /in.yaml:1: .*code fence/],
  [sample, 'hello', /not a Kubernetes object/],
  [sample, '&a [*a]', /contains itself/],
])('bad input %# is refused with its place and cause', (right, wrong, message) => {
  expect(() => fromText(sample.replace(right, wrong))).toThrow(message);
});

test('the command reads standard input, and a failure leaves --out as it was', () => {
  const folder = mkdtempSync(join(tmpdir(), 'podgate-import-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const out = join(folder, 'policy.yaml');
  const args = ['--import', 'tsx', 'server/main.ts', 'import', 'kueue', '-', '--out', out];
  const run = (input) => spawnSync(process.execPath, args, { input, encoding: 'utf8' });
  writeFileSync(out, 'old');
  expect(run(sample.replace('- name: a100', '- name: h200'))).toMatchObject({ status: 1, stdout: '' });
  expect(readFileSync(out, 'utf8')).toBe('old');

  // A line break in a key must not end its comment.
  const odd = sample.replace('  cohortName', '  "a\\nlogLevel": 1\n  cohortName');
  expect(run(odd)).toMatchObject({ status: 0, stdout: '', stderr: expect.stringContaining('a\\u000alogLevel') });
  expect(parse(readFileSync(out, 'utf8'))).toEqual(parse(fromText(sample).policy));
  expect(readdirSync(folder)).toEqual(['policy.yaml']);

  writeFileSync(out, sample);
  const { stderr } = spawnSync(process.execPath, args.with(-3, out), { encoding: 'utf8' });
  expect([stderr, readFileSync(out, 'utf8')]).toEqual([expect.stringContaining('--out would overwrite'), sample]);
}, 60_000);

const topology = (name, ...labels) => object('Topology', name, { levels: labels.map((nodeLabel) => ({ nodeLabel })) });
const wired = (name, topologyName) => object('ResourceFlavor', name, { nodeLabels: { pool: name }, topologyName });
const onFlavors = (name, ...flavors) =>
  queue(name, { resourceGroups: [group('nvidia.com/gpu', Object.fromEntries(flavors.map((each) => [each, one])))] });
const racks = topology('racks', 'example.com/block', 'example.com/rack', 'kubernetes.io/hostname');

test('placement is on only where Kueue had a topology, and quota alone still decides for other flavors', () => {
  const flavors = [wired('h100', 'racks'), flavor('spot'), flavor('l4')];
  const policy = imported(racks, ...flavors, onFlavors('train', 'h100', 'spot'), onFlavors('serve', 'l4'));
  expect(policy.topology).toEqual(['example.com/block', 'example.com/rack']);
  expect([policy.queues.train.placement, policy.queues.serve.placement]).toEqual([true, undefined]);
  expect(Object.keys(policy.flavors).filter((name) => policy.flavors[name].autoscaled)).toEqual(['spot']);
  expect(policy.notes).toContain('ResourceFlavor "spot": it has no topology');
  expect(policy.notes).not.toContain('topologyName');
});

test('flavors that are wired differently each get their own levels', () => {
  const hosts = topology('hosts', 'kubernetes.io/hostname');
  const policy = imported(racks, hosts, wired('a', 'racks'), wired('b', 'hosts'), onFlavors('q', 'a', 'b'));
  expect(policy.topology).toBeUndefined();
  expect(policy.flavors).toMatchObject({
    a: { topology: ['example.com/block', 'example.com/rack'] },
    b: { topology: [] },
  });
});

test('a Topology that is missing or unused leaves placement off', () => {
  const policy = imported(racks, wired('a', 'gone'), wired('unused', 'racks'), onFlavors('q', 'a'));
  expect([policy.topology, policy.queues.q.placement]).toEqual([undefined, undefined]);
  expect(policy.notes).toContain('its Topology "gone" is not in the input');
});

const check = (name, controllerName = 'kueue.x-k8s.io/provisioning-request') => [
  object('AdmissionCheck', name, { controllerName, parameters: { kind: 'ProvisioningRequestConfig', name } }),
  object('ProvisioningRequestConfig', name, { provisioningClassName: `${name}.example.com`, parameters: { ttl: 60 } }),
];

test('an admission check that asks the autoscaler becomes the provisioning of its flavors', () => {
  const resourceGroups = [group('cpu', { fixed: one, any: one })];
  const on = (name) => ({
    resourceGroups,
    admissionChecksStrategy: { admissionChecks: [{ name, onFlavors: ['any'] }] },
  });
  const { flavors, notes } = imported(
    ...[flavor('fixed'), ...check('flex'), ...check('other'), ...check('remote', 'kueue.x-k8s.io/multikueue')],
    ...[queue('a', on('flex')), queue('b', on('other')), queue('c', on('remote'))],
  );
  expect(flavors).toEqual({
    any: { provisioning: { className: 'flex.example.com', parameters: { ttl: '60' } } },
    fixed: { nodeLabels: { pool: 'fixed' } },
  });
  expect(notes).toContain('provisioningRequests=true');
  expect(notes).toMatch(/"b": a flavor has one provisioning/);
  expect(notes).toMatch(/"c": admission check "remote" is not carried over.*multikueue/);
  expect(notes).toMatch(/"c": it now asks the autoscaler in "any"/);
  expect(imported(...check('flex'), queue('a', { admissionChecks: ['flex'] })).queues.a.flavors).toHaveLength(1);
});

const configuration = (...deviceClassMappings) => ({
  apiVersion: 'config.kueue.x-k8s.io/v1beta2',
  kind: 'Configuration',
  resources: { deviceClassMappings },
});

test.each([
  ['a Configuration', (config) => config],
  ['its ConfigMap', (config) => ({ kind: 'ConfigMap', data: { 'controller_manager_config.yaml': stringify(config) } })],
])('device classes are carried over from %s, and a short name is made full', (_, wrap) => {
  const config = configuration(
    { name: 'gpus', deviceClassNames: ['a.example.com', 'b.example.com'] },
    { name: 'example.com/nic', deviceClassNames: ['nic.example.com'] },
    { name: 'example.com/memory', deviceClassNames: ['mig.example.com'], sources: [{ counter: {} }] },
  );
  const { deviceClasses, queues, notes } = imported(
    wrap(config),
    queue('a', { resourceGroups: [group('gpus', { any: one })] }),
  );
  const gpus = 'devices.podgate.dev/gpus';
  expect(deviceClasses).toEqual({ 'a.example.com': gpus, 'b.example.com': gpus, 'nic.example.com': 'example.com/nic' });
  expect(queues.a.quota).toEqual({ [gpus]: '1' });
  expect(notes).toContain('"example.com/memory" is charged to no pod');
  expect(notes).not.toContain('passed over');
  expect(() => imported(wrap(configuration({ name: 'gpus' })), queue('a'))).toThrow('a list of deviceClassNames');
});

test('the kinds in use that podgate would not queue are named', () => {
  const workload = (apiVersion, kind) => ({
    ...object('Workload'),
    metadata: { ownerReferences: [{ apiVersion, kind }] },
  });
  const sweep = workload('example.com/v1', 'Sweep');
  const { notes } = imported(queue('a'), sweep, sweep, workload('batch/v1', 'Job'), workload('v1', 'Pod'));
  expect(notes.match(/^Kind .*?Workloads?/gm)).toEqual(['Kind Sweep.example.com: Kueue has 2 Workloads']);

  const { workloads } = parse(readFileSync('deploy/helm/podgate/values.yaml', 'utf8'));
  expect(QUEUED_KINDS.slice(1).map((type) => type.toLowerCase().replace('.', 's.'))).toEqual(
    workloads.map(({ group, resource }) => `${resource}.${group}`),
  );
});
