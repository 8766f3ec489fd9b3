// The built engine, since the loader that runs these sources slows down every closure.
import { validatePod } from '../../dist/policies/admission/validate.js';
import { VirtualCluster } from '../../dist/policies/engine/virtual-cluster.js';
import { nodeRecordOf } from '../../dist/policies/nodes/records.js';
import { job } from '../../dist/policies/workloads/job.js';
import { recordOf } from '../../dist/policies/workloads/pod-record.js';
import { workloadRecordOf } from '../../dist/policies/workloads/record.js';
import { nodeOf, parent, podOf, policyOf, queue } from '../support/engine.ts';
import { collectGarbage, must } from './meters.ts';
import { atMost, median, ofRatio } from './report.ts';
import type { Settings } from './scenarios.ts';

const HOUR_MS = 3_600_000;
const GATED = { gates: ['podgate.dev/admission'] };
const scratch = { spec: { volumes: [{ name: 'scratch', ephemeral: {} }] } };

/** What one tenant's work costs another, in the engine alone. */
class Tenants extends VirtualCluster {
  /** The longest call of the engine, in milliseconds. */
  longest = 0;
  released = new Set<string>();
  #serial = 0;

  constructor(...parts) {
    super(0, ({ kind, pod }) => kind === 'release' && this.released.add(pod.uid));
    this.mostWrites = 32;
    for (const method of ['apply', 'decide']) {
      const call = this.engine[method].bind(this.engine);
      this.engine[method] = (...args) => {
        const [began, result] = [performance.now(), call(...args)];
        this.longest = Math.max(this.longest, performance.now() - began);
        return result;
      };
    }
    this.apply({ kind: 'policy', policy: policyOf(...parts) });
  }

  podIn(queueName: string, requests, terms = {}) {
    const uid = `pod-${++this.#serial}`;
    const queuedAt = new Date(this.now).toISOString();
    const pod = podOf(`${queueName}/${uid}`, requests, { ...GATED, queuedAt, ...terms });
    return { ...pod, metadata: { ...pod.metadata, uid } };
  }

  add(queueName: string, requests, terms = {}, status = undefined) {
    const pod = this.podIn(queueName, requests, terms);
    this.apply({ kind: 'pod', pod: recordOf({ ...pod, ...(status && { status }) }) });
    return pod.metadata.uid;
  }

  addNode(name: string) {
    return this.apply({ kind: 'node', name, node: nodeRecordOf(nodeOf(name, { gpu: 8, cpu: 64 })) });
  }

  addNodes(count: number) {
    times(count, (i) => this.addNode(`node-${i}`));
    return this.apply({ kind: 'nodesKnown', known: true });
  }

  untilReleased(uid: string) {
    while (!this.released.has(uid)) {
      const { decisions, wakeAt } = this.engine.decide(this.now, this.mostWrites);
      must(decisions.length > 0 || wakeAt <= this.now, 'a release');
      for (const decision of decisions) this.carryOut(decision);
    }
  }
}

const times = (length: number, make) => Array.from({ length }, (_, i) => make(i));
const siblings = (quota, more = {}) => [
  parent('all'),
  ...['q', 'other'].map((name) => queue(name, quota, { parent: 'all', borrowLimit: { 'nvidia.com/gpu': 0 }, ...more })),
];

/** A node joins, and a pod of a sibling that needs no GPU comes just after. */
const joining = (cluster: Tenants) => (round: number) =>
  cluster.addNode(`new-${round}`).untilReleased(cluster.add('other', { cpu: '1m' }));

/** Each sets a cluster up at a size, and returns it with the work to time. That must bear repeating. */
export const SCENARIOS = {
  'The last review of a gang, a volume each': {
    size: 1000,
    mostMs: 5,
    prepare(size: number) {
      const cluster = new Tenants(queue('q', { gpu: size }, { placement: true })).addNodes(size / 4);
      const terms = { group: 'gang', groupSize: size, ...scratch };
      times(size - 1, () => cluster.add('q', { gpu: 1 }, terms));
      const last = cluster.podIn('q', { gpu: 1 }, terms);
      return [cluster, () => validatePod(last, { name: 'team', labels: {} }, cluster.engine.view(), cluster.now)];
    },
  },
  'A node joins, half as many shapes wait': {
    size: 2000,
    mostMs: 50,
    prepare(size: number) {
      const cluster = new Tenants(...siblings({ gpu: 1e6 }, { placement: true })).addNodes(size);
      times(size, (i) => cluster.add('q', { gpu: 8 }, { gates: [], spec: { nodeName: `node-${i}` } }));
      times(size / 2, (i) => cluster.add('q', { gpu: 8, cpu: `${1000 + i}m` }));
      return [cluster, joining(cluster)];
    },
  },
  'A node joins under a percentage, pods wait': {
    size: 100_000,
    mostMs: 50,
    prepare(size: number) {
      const cluster = new Tenants(...siblings({ gpu: '1%' })).addNodes(size / 50);
      times(size, () => cluster.add('q', { gpu: 1 }));
      return [cluster, (round) => times(13, (i) => cluster.addNode(`more-${round}-${i}`)) && joining(cluster)(round)];
    },
  },
  'One decision, users behind an overdue group': {
    size: 2000,
    mostMs: 50,
    prepare(size: number) {
      const cluster = new Tenants(queue('q', { gpu: 64 }, { users: { limit: { 'nvidia.com/gpu': 64 } } }));
      const running = times(64, () => cluster.add('q', { gpu: 1 }, { user: 'first', gates: [] }));
      cluster.add('q', { gpu: 64 }, { user: 'large' });
      cluster.settle().now += HOUR_MS;
      times(size, (i) => cluster.add('q', { gpu: 1 }, { user: `user-${i}` }));
      cluster.settle().now += HOUR_MS;
      return [cluster, (round) => cluster.apply({ kind: 'podGone', uid: running[round] }).settle()];
    },
  },
  'Jobs put on hold, 40 times as many pods': {
    size: 500,
    mostMs: 250,
    prepare(size: number) {
      const cluster = new Tenants(queue('q', { gpu: 1 }));
      const hold = (i, held) => {
        const metadata = {
          name: `job-${i}`,
          namespace: 'team',
          uid: `job-${i}`,
          annotations: { 'podgate.dev/hold': `${held}` },
        };
        const record = workloadRecordOf(job, { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { template: {} } });
        cluster.apply({ kind: 'workload', ref: record.ref, record }).settle();
      };
      times(size * 40, () => cluster.add('q', { gpu: 1 }));
      const uids = times(size, (i) => {
        const pod = cluster.podIn('q', { gpu: 1 }, { owner: `job-${i}` });
        pod.metadata.ownerReferences[0].apiVersion = 'batch/v1';
        cluster.apply({ kind: 'pod', pod: recordOf(pod) });
        return pod.metadata.uid;
      });
      const holdAll = (round) => {
        times(size, (i) => hold(i, round % 2 === 0));
        must(cluster.engine.view().members.get(uids[0]).pod.hold === (round % 2 === 0), 'a hold');
      };
      return [cluster, holdAll];
    },
  },
  "A group's members all differ: another queue's 350 releases": {
    size: 1400,
    mostMs: 1000,
    prepare(size: number) {
      const cluster = new Tenants(queue('q', { gpu: 1e6 }), queue('other', { gpu: 1e6 }));
      const release = (round) => {
        times(size, (i) =>
          cluster.add('q', { gpu: 1 }, { group: `g${round}`, spec: { nodeSelector: { host: `${i}` } } }),
        );
        cluster.untilReleased(times(350, () => cluster.add('other', { gpu: 1 })).at(-1));
      };
      return [cluster, release];
    },
  },
  'One event, budgets block a preemptor': {
    size: 1000,
    mostMs: 10,
    prepare(size: number) {
      const cluster = new Tenants(queue('q', { gpu: size }, { preemption: { lowerPriority: true } }));
      const budget = (i) => {
        const selector = { matchLabels: { tier: 'web', app: `app-${i}` } };
        return cluster.apply({
          kind: 'disruptionBudget',
          budget: { uid: `b${i}`, namespace: 'team', selector, allowed: 0 },
        });
      };
      times(size, (i) =>
        budget(i).add('q', { gpu: 1 }, { gates: [], labels: { tier: 'web', app: `app-${i}` } }, { phase: 'Running' }),
      );
      cluster.add('q', { gpu: 1 }, { priority: 9 });
      return [cluster, (round) => budget(round).settle()];
    },
  },
  'Three hours of 100 daily windows pass, over queues that each have a budget': {
    size: 2000,
    mostMs: 5000,
    prepare(size: number) {
      const budget = { per: 'month', hours: { 'nvidia.com/gpu': 100 } };
      const queues = times(size, (i) => queue(`q${i}`, { gpu: 1 }, { parent: `p${i % 100}`, budget })).slice(size / 20);
      const parents = times(100, (i) => parent(`p${i}`, { namespaces: ['*'], budget }));
      const windows = times(100, (i) => ({
        ...{ schedule: `${i % 60} ${i % 24} * * *`, timeZone: 'Europe/Berlin', for: '1h' },
        ...(i % 2
          ? { nodes: { 'kubernetes.io/hostname': `node-${i}` } }
          : { queues: { [`q${size - 1 - i}`]: { quota: { 'nvidia.com/gpu': 2 } } } }),
      }));
      const cluster = new Tenants(
        { windows: Object.fromEntries(windows.map((one, i) => [`w${i}`, one])) },
        ...parents,
        ...queues,
      ).addNodes(500);
      for (const name of queues.flatMap((one) => Object.keys(one.queues)))
        times(3, () => cluster.add(name, { gpu: 1 }));
      const pass = () => {
        for (const end = cluster.now + 3 * HOUR_MS; cluster.now < end; cluster.settle())
          cluster.now = Math.min(cluster.wakeAt, end);
      };
      return [cluster, pass];
    },
  },
  'Volumes bind where as many pods wait': {
    size: 3000,
    mostMs: 500,
    prepare(size: number) {
      const cluster = new Tenants(queue('q', { gpu: 1 }, { placement: true })).addNodes(10);
      const uids = times(size, () => cluster.add('q', { gpu: 1 }, scratch));
      const bindAll = (round) => {
        const terms = [{ matchExpressions: [{ key: `zone-${round}`, operator: 'DoesNotExist' }] }];
        for (const name of uids)
          cluster
            .apply({ kind: 'volume', name, volume: { namespace: 'team', claim: `${name}-scratch`, reach: [terms] } })
            .settle();
      };
      return [cluster, bindAll];
    },
  },
};

/** The first run warms up. */
function measure(prepare, size: number, rounds: number) {
  const [cluster, work] = prepare(size);
  return times(rounds + 1, (round) => {
    cluster.settle().longest = 0;
    collectGarbage();
    const began = performance.now();
    work(round);
    return { ms: performance.now() - began, longest: cluster.longest };
  }).slice(1);
}

/** Each scenario at its size, against a tenth of that. */
export function stallRows({ rounds, report }: Settings) {
  for (const [title, { size, mostMs, prepare }] of Object.entries(SCENARIOS)) {
    const [full, tenth] = [size, size / 10].map((each) => measure(prepare, each, rounds));
    const [name, samples] = [`${title}, ${size}`, full.map(({ ms }) => ms)];
    const base = { name: 'a tenth', samples: tenth.map(() => median(tenth.map(({ ms }) => ms))) };
    report({ name, unit: 'ms', samples, target: atMost(mostMs) });
    report({ name, unit: 'ms', samples, base, target: ofRatio(atMost(12)) });
    if (full.some(({ longest }) => longest > 0))
      report({ name, unit: 'ms, longest call', samples: full.map(({ longest }) => longest), target: atMost(50) });
  }
}
