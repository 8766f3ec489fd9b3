// The built engine, since the loader that runs these sources slows down every closure.
import { nodeRecordOf, outsiderOf } from '../../dist/policies/nodes/records.js';
import { recordOf } from '../../dist/policies/workloads/pod-record.js';
import { VirtualCluster } from '../../dist/policies/engine/virtual-cluster.js';
import { nodeOf, podOf, policyOf, queue } from '../support/engine.ts';
import { BLOCK, HOST, RACK, topology } from '../support/racks.ts';
import { collectGarbage, must } from './meters.ts';
import { atMost, below } from './report.ts';
import type { Settings } from './scenarios.ts';

const NODES = 5000;
const WHOLE = { gpu: 8, cpu: 60, memory: '500Gi' };
const near = { requireTopology: BLOCK, preferTopology: RACK };
const awayFromNoise = [{ topologyKey: RACK, labelSelector: { matchLabels: { app: 'noisy' } } }];
const apart = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: awayFromNoise } } };

/** Racks of 50 nodes in two blocks, with a dozen labels as a cloud gives them. */
function nodeAt(i: number) {
  const others = Object.fromEntries(Array.from({ length: 10 }, (_, n) => [`example.com/label-${n}`, `value-${i % 7}`]));
  const labels = { [BLOCK]: `b${i % 2}`, [RACK]: `r${Math.floor(i / 100)}`, ...others };
  return nodeRecordOf(JSON.parse(JSON.stringify(nodeOf(`node-${i}`, { gpu: 8, cpu: 64, memory: '512Gi' }, labels))));
}

class Racks extends VirtualCluster {
  /** The time of each call of the engine, and what they decided. */
  calls = [];
  decisions = [];
  #serial = 0;
  #seed = 1;

  constructor() {
    super(0);
    this.mostWrites = 32;
    const leaf = { placement: true, preemption: { lowerPriority: true } };
    this.apply({ kind: 'policy', policy: policyOf(topology, queue('q', { gpu: 1e6 }, leaf)) });
    for (let i = 0; i < NODES; i++) this.apply({ kind: 'node', name: `node-${i}`, node: nodeAt(i) });
    this.apply({ kind: 'nodesKnown', known: true });
    const decide = this.engine.decide.bind(this.engine);
    this.engine.decide = (...args) => {
      const began = performance.now();
      const decided = decide(...args);
      this.calls.push(performance.now() - began);
      this.decisions.push(...decided.decisions);
      return decided;
    };
  }

  random = (below: number) => (this.#seed = (this.#seed * 48271) % 2147483647) % below;

  add(requests, terms) {
    const uid = `pod-${++this.#serial}`;
    const pod = podOf(`q/${uid}`, requests, terms);
    this.apply({ kind: 'pod', pod: recordOf({ ...pod, metadata: { ...pod.metadata, uid } }) });
    return uid;
  }

  submit(size: number, requests, terms = {}) {
    const group = { group: `g${this.#serial}`, groupSize: size, gates: ['podgate.dev/admission'], ...terms };
    return Array.from({ length: size }, () => this.add(requests, group));
  }

  /** Runs two pods of 4 GPUs on this part of the nodes. */
  fill(percent: number) {
    const onNode = (i) => [0, 1].map(() => this.add({ gpu: 4, cpu: 8 }, { spec: { nodeName: `node-${i}` } }));
    const uids = Array.from({ length: NODES }, (_, i) => (this.random(100) < percent ? onNode(i) : [])).flat();
    this.settle();
    return uids;
  }

  /** Calls the engine until it decides something, or has no more to do. */
  timed() {
    [this.calls, this.decisions] = [[], []];
    while (this.engine.decide(this.now, this.mostWrites).wakeAt <= this.now && this.decisions.length === 0);
    const result = { total: this.calls.reduce((a, b) => a + b), longest: Math.max(...this.calls) };
    const decisions = [...this.decisions];
    for (const decision of decisions) this.carryOut(decision);
    this.settle();
    return { ...result, decisions };
  }
}

/** They are of 20 namespaces. The first thousand nodes each have one with the label that `apart` is about. */
function addOutsiders(racks: Racks, count: number, withLabels: boolean) {
  for (let i = 0; i < count; i++) {
    const requests = { cpu: `${1 + racks.random(10)}0m`, memory: `${1 + racks.random(20)}0Mi` };
    const [namespace, app] = i < 1000 ? ['team', 'noisy'] : [`team-${i % 20}`, `app-${i % 500}`];
    const pod = podOf('q/p', requests, { namespace, labels: { app }, spec: { nodeName: `node-${i % NODES}` } });
    racks.apply({
      kind: 'outsider',
      uid: JSON.parse(JSON.stringify(crypto.randomUUID())),
      pod: outsiderOf(pod, withLabels),
    });
  }
}

/** Each round has one run before it, to warm up. */
const repeat = (rounds: number, run) => Array.from({ length: rounds + 1 }, run).slice(1);

function placing(rounds: number, requests, terms, outsiders = 0) {
  const racks = new Racks();
  racks.fill(70);
  addOutsiders(racks, outsiders, true);
  return repeat(rounds, () => {
    const uids = racks.submit(512, requests, { ...near, ...terms });
    const { total, decisions } = racks.timed();
    must(decisions.length === 512, '512 releases');
    for (const uid of uids) racks.apply({ kind: 'podGone', uid });
    racks.settle();
    return total;
  });
}

function preempting(rounds: number) {
  return repeat(rounds, () => {
    const racks = new Racks();
    racks.fill(100);
    collectGarbage();
    racks.submit(512, WHOLE, { ...near, spec: { priority: 10 } });
    const { decisions, ...times } = racks.timed();
    must(decisions[0]?.victims.length === 1024, '1,024 victims');
    return times;
  });
}

/** Each pod that ends is the first of its node, so it makes room for none of the groups. */
function waiting(rounds: number) {
  const racks = new Racks();
  const uids = racks.fill(100);
  for (let i = 0; i < 10_000; i++) racks.submit(1 + (i % 4), WHOLE, i % 3 ? near : {});
  racks.settle();
  return repeat(rounds * 20, (_, i) => racks.apply({ kind: 'podGone', uid: uids[2 * i] }).timed().total);
}

function memoryMiB() {
  const heap = () => (collectGarbage(), process.memoryUsage().heapUsed / 2 ** 20);
  const before = heap();
  const racks = new Racks();
  addOutsiders(racks, 100_000, false);
  racks.submit(2, { gpu: 1 }, near);
  racks.settle();
  const used = heap() - before;
  must(racks.decisions.length === 2, 'two releases');
  return used;
}

/** What placement costs the engine on 5,000 nodes. */
export function nodeRows({ rounds, report }: Settings) {
  // First, or the end of an earlier scenario's objects would count against it.
  const heap = memoryMiB();
  report({
    name: 'Nodes: placing 512 pods, 70% full',
    unit: 'ms',
    samples: placing(rounds, WHOLE, {}),
    target: below(50),
  });
  const sliced = placing(rounds, { gpu: 2, cpu: 8 }, { slices: `${RACK}=16,${HOST}=4` });
  report({ name: 'Nodes: the same in slices', unit: 'ms', samples: sliced, target: below(50) });
  const repelled = placing(rounds, WHOLE, { spec: apart }, 100_000);
  report({
    name: 'Nodes: the same with anti-affinity, 100,000 unmanaged pods',
    unit: 'ms',
    samples: repelled,
    target: below(50),
  });
  const searches = preempting(rounds);
  const name = 'Nodes: finding victims for 512 pods';
  report({ name, unit: 'ms', samples: searches.map(({ total }) => total), target: below(250) });
  report({ name, unit: 'ms, longest step', samples: searches.map(({ longest }) => longest), target: below(50) });
  report({ name: 'Nodes: a pod ends, 10,000 groups wait', unit: 'ms', samples: waiting(rounds), target: below(5) });
  report({ name: 'Nodes: heap with 100,000 unmanaged pods', unit: 'MiB', samples: [heap], target: atMost(80) });
}
