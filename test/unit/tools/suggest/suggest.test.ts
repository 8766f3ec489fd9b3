import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { doubtsAbout } from '../../../../policies/config/doubts.ts';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import { isExempt } from '../../../../policies/config/policy.ts';
import { nodeRecordOf } from '../../../../policies/nodes/records.ts';
import { livePodOf } from '../../../../tools/suggest/cluster.ts';
import { suggestPolicy } from '../../../../tools/suggest/suggest.ts';
import { nodeOf, podOf, Story } from '../../../support/engine.ts';

const GPU = 'nvidia.com/gpu';
const POOL = 'cloud.google.com/gke-nodepool';
const namespace = (name, labels = {}) => ({ name, labels });
const pod = (name, nodeName, requests, spec = {}) =>
  livePodOf(podOf('q/p', requests, { namespace: name, spec: { nodeName, ...spec } }));
const quota = (name, hard, more = {}) => ({ metadata: { namespace: name }, spec: { hard, ...more } });
const node = (name, labels = {}, spec = {}, offers = { gpu: 8 }) =>
  nodeRecordOf(nodeOf(name, { cpu: 64, ...offers }, { [POOL]: name, ...labels }, spec));
const nodes = [node('h100', { size: 'large' }), node('l4', { size: 'small' }), node('plain', {}, {}, {})];

/** Every suggestion must be valid, raise no doubt and enforce nothing. */
function suggested(cluster, by) {
  const { policy, notes } = suggestPolicy(
    { namespaces: [namespace('a')], pods: [], quotas: [], nodes: [], ...cluster },
    { by, home: 'gate' },
  );
  const parsed = parsePolicy(policy);
  expect(doubtsAbout(parsed)).toEqual([]);
  expect([...parsed.queues.values()].filter(({ enforce }) => enforce)).toEqual([]);
  return { ...parse(policy, { version: '1.1' }), text: policy, notes: notes.join('\n') };
}

test('an empty cluster gets one queue with no limit, and system namespaces get none', () => {
  const namespaces = ['default', 'kube-system', 'kube-public', 'gate', 'istio-system'].map((name) => namespace(name));
  const { queues, notes, text } = suggested({ namespaces, pods: [pod('kube-system', 'n', { cpu: 1 })] });
  expect(queues).toEqual({ default: { enforce: false, namespaces: ['default'] } });
  expect(notes).toMatch(/no queue: gate, istio-system, kube-public, kube-system.\n.*no limit: default/);
  expect(text).toContain('# kubectl label namespace default podgate.dev/default-queue=default\n');
});

test('use is rounded up, and a pod with no node adds nothing', () => {
  const pods = [pod('a', 'n', { cpu: '1200m', memory: '100Mi', gpu: 1 }), pod('a', undefined, { cpu: 500 })];
  expect(suggested({ pods }).queues.a.quota).toEqual({ cpu: 2, memory: '1Gi', [GPU]: 1 });
});

test('the lowest ResourceQuota on requests counts, unless it has scopes or use is above it', () => {
  const quotas = [
    quota('a', {
      'requests.cpu': '10',
      'limits.cpu': '1',
      'count/pods': '7',
      'count/jobs.batch': '1',
      services: '1',
      memory: '1Gi',
    }),
    quota('a', {
      cpu: '8500m',
      'requests.storage': '1Ti',
      [`requests.${GPU}`]: '0',
      'gold.storageclass.storage.k8s.io/requests.storage': '1',
    }),
    quota('a', { pods: '1' }, { scopes: ['BestEffort'] }),
  ];
  const { queues, notes } = suggested({ quotas, pods: [pod('a', 'n', { cpu: 1, memory: '3Gi' })] });
  expect(queues.a.quota).toEqual({ cpu: '8.5', memory: '3Gi', pods: 7, [GPU]: 0 });
  expect(notes).toContain('scopes');
});

test('slips and hostile names are left out, and reach no line of their own', () => {
  const hard = { memory: '512m', 'requests.nvidia.com/gpus': '1', 'requests.a/b\nqueues: {}\x1b': '1', cpu: '1e60' };
  const { queues, notes, text } = suggested({ quotas: [quota('a', hard)] });
  expect(queues.a.quota).toBeUndefined();
  expect(notes.match(/looks like a slip/g)).toHaveLength(4);
  expect(text).not.toContain('\x1b');
});

test('--by joins namespaces, whatever YAML would make of the values', () => {
  const values = ['no', 'no', '007', '1e3', 'constructor', '', 'a b\n', '__proto__'];
  const namespaces = [...values.map((team, i) => namespace(`n${i}`, { team })), namespace('bare')];
  const { queues, notes, text } = suggested(
    { namespaces, quotas: [quota('n0', { cpu: '4' })], pods: [pod('n1', 'n', { cpu: 1 })] },
    'team',
  );
  expect(Object.keys(queues)).toEqual(['007', '1e3', 'constructor', 'no']);
  expect(queues.no).toEqual({ enforce: false, namespaceSelector: { matchLabels: { team: 'no' } }, quota: { cpu: 5 } });
  expect(notes).toContain('bare, n5, n6, n7');
  expect(text).toContain('namespace n0 n1 podgate.dev/default-queue=no');
});

test.each([
  [{}, 'a=b', /no label key/],
  [{}, 'constructor', /No namespace .* has a value/],
  [{ namespaces: undefined }, undefined, /may not list namespaces/],
  [{ namespaces: Array.from({ length: 2001 }, (_, i) => namespace(`n${i}`)) }, undefined, /2001 queues.*--by/],
])('what makes no policy is refused with a remedy (%#)', (cluster, by, message) => {
  expect(() => suggested(cluster, by)).toThrow(message);
});

test('other missing rights each get a note', () => {
  expect(suggested({ pods: undefined, quotas: undefined, nodes: undefined }).notes.match(/You may not/g)).toHaveLength(
    3,
  );
});

test('once enforced, flavors send accelerators where the queue runs them, and other pods nowhere', () => {
  const { text, flavors } = suggested({ nodes, pods: [pod('a', 'l4', { gpu: 2, cpu: 4 })] });
  expect(flavors).toEqual({ h100: { nodeLabels: { [POOL]: 'h100' } }, l4: { nodeLabels: { [POOL]: 'l4' } } });
  const cluster = new Story(parsePolicy(text.replaceAll('enforce: false', 'enforce: true')));
  const submit = (name, requests, spec) =>
    cluster.submit(`a/${name}`, requests, { namespace: 'a', spec }).pods.get(`a/${name}`).spec.nodeSelector;
  expect([submit('gpu', { gpu: 2 }), submit('cpu', { cpu: 1 })]).toEqual([{ [POOL]: 'l4' }, undefined]);
  submit('more', { gpu: 1 });
  submit('other', { gpu: 1 }, { nodeSelector: { [POOL]: 'h100' } });
  expect([cluster.why('a/more').reason, cluster.why('a/other').reason]).toEqual(['QuotaFull', 'NeverFits']);
});

test("a ResourceQuota caps the flavors' total", () => {
  const pods = [pod('a', 'l4', { gpu: 1 }), pod('a', 'h100', { gpu: 1 })];
  expect(suggested({ nodes, pods, quotas: [quota('a', { [`requests.${GPU}`]: '6' })] }).queues.a).toMatchObject({
    quota: { [GPU]: 6 },
    flavors: [{ quota: { [GPU]: 6 } }, { quota: { [GPU]: 6 } }],
  });
});

const tainted = node('h100', {}, { taints: [{ key: 'reserved', effect: 'NoSchedule' }] });
test.each([
  ['selects by another label', nodes, pod('a', 'l4', { gpu: 1 }, { nodeSelector: { size: 'small' } })],
  ["does not tolerate a pool's taint", [tainted, node('l4')], pod('a', 'l4', { gpu: 1 })],
  [
    "is too large for a pool's nodes",
    [node('h100', {}, {}, { gpu: 8, cpu: 1 }), node('l4')],
    pod('a', 'l4', { gpu: 1, cpu: 2 }),
  ],
  ['runs on a node that is gone', nodes, pod('a', 'gone', { gpu: 1 })],
])('a queue gets no flavors if a pod %s', (_, nodes, odd) => {
  const { queues, notes } = suggested({
    nodes,
    pods: [pod('a', 'h100', { gpu: 1 }, { tolerations: [{ operator: 'Exists' }] }), odd],
  });
  expect([queues.a.flavors, queues.a.quota[GPU]]).toEqual([undefined, 2]);
  expect(notes).toContain('cannot run it');
});

test.each([[''], ['a: b\n'], [undefined]])('a GPU node in the pool %j is noted, and there are no flavors', (value) => {
  const odd = node('odd', { [POOL]: value });
  for (const all of [
    [...nodes, odd],
    [{ ...odd, labels: {} }, ...nodes],
  ]) {
    const { flavors, notes } = suggested({ nodes: all });
    expect(flavors).toBeUndefined();
    expect(notes).toContain(`no value for the label ${POOL}, so there are no flavors: odd. Label them`);
  }
});

test('a GPU node without the best label is noted when another label makes the flavors', () => {
  const { flavors, notes } = suggested({ nodes: [node('one', { gpu: 'h100' }), node('two')] });
  expect(Object.keys(flavors)).toEqual(['one', 'two']);
  expect(notes).toContain(`label gpu, so the flavors go by ${POOL}: two.`);
});

const daemon = (namespace, labels) =>
  livePodOf({
    metadata: { namespace, labels, ownerReferences: [{ kind: 'DaemonSet', name: 'agent', controller: true }] },
    spec: { nodeName: 'n', containers: [{ resources: { requests: { cpu: '8' } } }] },
  });

test('a DaemonSet is exempt and adds to no quota, whether it is listed or only its pods are', () => {
  const labels = { app: 'agent', 'pod-template-generation': '1', 'controller-revision-hash': 'abc' };
  const selector = { matchLabels: { app: 'agent' } };
  const work = pod('a', 'n', { cpu: 1 });
  for (const cluster of [
    { pods: [work, daemon('a', labels), daemon('kube-system', labels)] },
    { pods: [work], daemonSets: [{ namespace: 'a', name: 'agent', selector }] },
  ]) {
    const { exempt, queues, notes } = suggested(cluster);
    expect([exempt, queues.a.quota]).toEqual([[{ namespaces: ['a'], selector }], { cpu: 1 }]);
    expect(notes).toContain('count toward no quota: a/agent.');
  }
});

test("other pods that share a DaemonSet's labels are not exempt", () => {
  const [shared, own] = [{ app: 'shop' }, { app: 'shop', 'pod-template-generation': '1' }];
  const { text } = suggested({ pods: [daemon('a', own), { ...pod('a', 'n', { cpu: 1 }), labels: shared }] });
  expect([own, shared].map((labels) => isExempt(parsePolicy(text), 'a', labels))).toEqual([true, false]);
});
