import { stringify } from 'yaml';
import type { NodeOptions } from '../../deploy/sandbox/nodes.ts';
import { pageSize } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { byCreators } from '../bench/run.ts';
import { Auditor, type Limit } from './auditor.ts';
import { addDevices, type Devices } from './chaos-devices.ts';
import { baitQueue, crowdQueue, faults, leads, withBait, type FaultName } from './chaos-faults.ts';
import { judgeMemory, probedPodgate, sampleMemory, samplesWanted } from './chaos-memory.ts';
import { drawRuns, Runs, type RunKind } from './chaos-runs.ts';
import { drawGroups, seeded, Workload, type Work } from './chaos-workload.ts';
import { buildPod, podgateNamespace, until, type Cluster } from './cluster.ts';
import { accessOf } from './observer.ts';
import { startRelay } from './relay.ts';

/** The limits are stated apart from the policy, so that the auditor need not interpret it. */
export interface Scenario {
  policy: object;
  /** Bare pods, whose controllers and kubelet the test plays. */
  mix?: Work[];
  /** Or else real workloads. The cluster must be started with `realControllers`, and run the frameworks. */
  runs?: RunKind[];
  limits: Limit[];
  /** A queue outside the mix, with one CPU and `lowerPriority`. One preemption in it begins with each fault. */
  contested?: string;
  nodes?: (NodeOptions & { name: string })[];
  /** Throughout the run, one node after another is lost and comes back. */
  podsBetweenNodeLosses?: number;
  devices?: Devices;
}

export interface ChaosOptions extends Scenario {
  seed: number;
  pods: number;
  /** Shuffled by the seed, and spread evenly over the pods. */
  faults: FaultName[];
  longestFaultMs: number;
  replicas?: number;
  /** How many groups exist at once. */
  backlog?: number;
  /** The share of the pods that run after the last fault, while each replica's memory is sampled. Default: none. */
  calmShare?: number;
  report?: (line: string) => void;
}

export const realControllers = { controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } };

const stuckAfterMs = 90_000;

/** Churns the mix through replicas of its own. The cluster must have none. Throws if the work stops moving. */
export async function runChaos(cluster: Cluster, options: ChaosOptions) {
  const {
    pods,
    mix,
    runs,
    contested,
    nodes = [],
    podsBetweenNodeLosses = Infinity,
    replicas = 3,
    backlog = 40,
  } = options;
  const { calmShare = 0, report } = options;
  const random = seeded(options.seed);
  const groups = runs ? drawRuns(runs, pods, random) : drawGroups(mix, pods, random);
  const plan = options.faults
    .map((name) => ({ name, order: random.next(), ms: (0.3 + 0.7 * random.next()) * options.longestFaultMs }))
    .map((fault) => ({ ...fault, follower: random.next() < 0.2 }))
    .sort((a, b) => a.order - b.order);

  const assigned = await Promise.all(Array.from({ length: replicas }, () => startSeat(cluster, calmShare > 0)));
  const { policy, setPolicy, auditor } = await prepare(cluster, options);
  const ended = new AbortController();
  const workload = runs ? new Runs(cluster, auditor, ended) : new Workload(cluster.client, auditor, ended);
  const wait = (condition, what) =>
    until(() => ended.signal.throwIfAborted() ?? condition(), what, stuckAfterMs).catch((error) => {
      const state = { waiting: [...workload.waiting].slice(0, 30), violations: auditor.violations.slice(0, 5) };
      throw new Error(`Seed ${options.seed}: ${error.message}\n${JSON.stringify(state)}`, { cause: error });
    });
  async function untilRan(count) {
    while (workload.ran < count) {
      const before = workload.ran;
      await wait(() => workload.ran > before, 'a release');
    }
  }
  let nodesLost = 0;
  async function loseNode(node, ms) {
    await workload.loseNode(node, ms);
    nodesLost++;
  }
  const stage = { cluster, assigned, workload, policy, setPolicy, nodes, loseNode, wait };

  // Work and faults wait for each other, so that every fault meets churn on a machine of any speed.
  const share = ((1 - calmShare) * pods) / (plan.length + 1);
  let [submitted, struck, live] = [0, 0, 0];
  async function submit() {
    for (const group of groups) {
      const isDue = () => struck === plan.length || submitted < (struck + 2) * share;
      await wait(() => live < backlog && isDue(), 'room for more work');
      submitted += group.count;
      live++;
      workload.play(group).then(
        () => live--,
        (error) => ended.abort(error),
      );
    }
    while (live > 0) {
      const before = live;
      await wait(() => live < before, 'the last groups to run');
    }
  }
  async function strike() {
    for (const { name, ms, follower } of plan) {
      const contest = contested && (await workload.startContest(contested, struck));
      if (contest) await wait(contest.victimRuns, 'a victim to run');
      await untilRan((struck + 0.5) * share);
      const seat = await wait(() => assigned.find((seat) => leads(seat) !== follower), 'a leader');
      report?.(`${workload.ran} pods ran. Fault ${struck + 1}: ${name}, on ${follower ? 'a follower' : 'the leader'}`);
      await Promise.all([contest?.preempt(), faults[name]({ ...seat, ...stage, ms, serial: struck })]);
      if (contest) await wait(contest.isDecided, 'a preemptor to run');
      await contest?.end();
      struck++;
    }
  }
  async function sampleCalm() {
    if (calmShare === 0) return;
    const from = workload.ran;
    report?.(`${from} pods ran. The rest run with no fault, and memory is sampled`);
    for (let taken = 1; taken <= samplesWanted; taken++) {
      await untilRan(from + Math.floor(((pods - from) * taken) / samplesWanted));
      await Promise.all(assigned.map(({ replica }) => sampleMemory(replica)));
    }
  }
  async function churnNodes() {
    for (const node of nodes) await workload.addNode(node);
    for (let due = podsBetweenNodeLosses; due < pods; due += podsBetweenNodeLosses) {
      await untilRan(due);
      await loseNode(random.pick(nodes), random.next() * 400);
    }
  }

  try {
    await Promise.all([submit(), strike().then(sampleCalm), churnNodes()]);
    await wait(() => isIdle(cluster), "podgate's status to show no usage");
    await wait(() => !auditor.jobs.hasDoubts, "the Jobs' counts to be explained");
  } finally {
    ended.abort();
    auditor.stop();
  }
  const { violations, firstExcess, released, evicted, peaks, events, gaps } = auditor;
  const errors = cluster.problems().filter(({ level }) => level !== 40);
  const crashes = assigned.filter(({ replica }) => !replica.process.running).length;
  const memory = calmShare > 0 ? assigned.map((seat) => ({ leader: leads(seat), ...judgeMemory(seat.replica) })) : [];
  const counts = {
    faults: struck,
    retries: workload.retries,
    nodesLost,
    ran: workload.ran,
    released: released.size,
    evicted: evicted.size,
    interruptions: auditor.jobs.interruptions,
    restarts: workload.restarts,
    groups: groups.length,
  };
  return { violations, firstExcess, errors, crashes, memory, ...counts, peaks, events, gaps };
}

/** Creates the namespaces and devices, puts the policy in force, and starts the auditor. */
async function prepare(cluster: Cluster, { mix, runs, contested, nodes, devices, limits, ...options }: ChaosOptions) {
  const baited = options.faults.some((name) => name.startsWith('stale'));
  const unplaced = [contested, baited && baitQueue].filter(Boolean);
  const namespaces = [...new Set((mix ?? runs).flatMap(({ queues }) => queues))];
  for (const name of [...namespaces, ...unplaced]) {
    await cluster.client.create(resourcePath('v1/namespaces'), { metadata: { name } });
  }
  if (devices)
    await addDevices(
      cluster.client,
      devices,
      nodes.map(({ name }) => name),
      namespaces,
    );
  const policy = baited ? withBait(options.policy) : options.policy;
  const setPolicy = (policy) => cluster.setPolicy(stringify(policy, { aliasDuplicateObjects: false }));
  await setPolicy(policy);
  const crowd = resourcePath('v1/pods', { namespace: baitQueue });
  if (baited)
    await byCreators(pageSize, (index) =>
      cluster.client.create(crowd, buildPod(`crowd-${index}`, { queue: crowdQueue })),
    );
  const audited = baited ? [...limits, { queues: [baitQueue], max: { cpu: 1 } }] : limits;
  const access = accessOf(cluster.plane.kubeconfig);
  const auditor = await new Auditor(access, audited, { templates: devices?.templates, unplaced }).start();
  return { policy, setPolicy, auditor };
}

/** A relay, and the replica that is behind it now. */
async function startSeat(cluster, probed) {
  const relay = await startRelay(cluster);
  const options = { kubeconfig: relay.kubeconfig, ...(probed && { command: probedPodgate }) };
  const restart = async () => (seat.replica = await cluster.podgate.startReplica(options));
  const seat = { relay, restart, replica: undefined };
  await restart();
  return seat;
}

async function isIdle({ client }) {
  const path = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: 'podgate-status' });
  const { queues } = JSON.parse((await client.get(path)).data['status.json']);
  return queues.every(({ resources }) => resources.every(({ used }) => used === '0'));
}
