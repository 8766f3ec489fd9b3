import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { isGated } from '../../deploy/sandbox/pods.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Workload } from './chaos-workload.ts';
import { pathOf, pathTo } from './frameworks/kinds.ts';
import { job, jobSet, onSigterm, tfJob } from './frameworks/manifests.ts';
import { holds, isDeleted, JOB } from './frameworks/objects.ts';

/** One kind of real workload. It goes in the namespace that has its queue's name. */
export interface RunKind {
  weight: number;
  kind: keyof typeof kinds;
  queues: string[];
  /** A workload of several pods is a gang. A JobSet or a TFJob has three. */
  sizes: number[];
  /** The workload draws one for all its pods. */
  requests: Record<string, string | number>[];
  nodeSelector: Record<string, string>;
  priorities?: number[];
  /** For a JobSet: how often one of its pods fails. That is all that its `maxRestarts` allows. */
  restarts?: number;
  /** Once it runs, one of its nodes dies, and stays dead until podgate has interrupted it for that. */
  losesNode?: boolean;
}

const [longestRunMs, pollMs] = [2000, 250];
/** Finished workloads stay for a while, so that anything that is still kept for them shows. */
const finishedKept = 30;

const kinds = {
  Job: {
    build: (keys, { name, size, pod }) => job(keys, { name, pod, pods: size }),
    nameLabel: 'batch.kubernetes.io/job-name',
    success: 'Complete',
  },
  JobSet: {
    build: (keys, { name, pod, restarts }) => jobSet(keys, { name, pod, failurePolicy: { maxRestarts: restarts } }),
    nameLabel: 'jobset.sigs.k8s.io/jobset-name',
    success: 'Completed',
  },
  TFJob: {
    build: (keys, { name, pod }) => tfJob(keys, { name, pod, runPolicy: { cleanPodPolicy: 'Running' } }),
    nameLabel: 'training.kubeflow.org/job-name',
    success: 'Succeeded',
  },
};

/** Workloads that hold exactly `total` pods. The mix must have a kind with the size 1. */
export function drawRuns(mix: RunKind[], total: number, { next, pick }) {
  const weighted = mix.flatMap((work) => Array(work.weight).fill(work));
  const runs = [];
  for (let left = total; left > 0;) {
    const { queues, sizes, requests, priorities = [0], ...fixed } = pick(weighted);
    const drawn = { queue: pick(queues), size: pick(sizes), requests: pick(requests), priority: pick(priorities) };
    const timing = { runMs: next() * longestRunMs, savingSeconds: pick([0, 1, 2]) };
    if (drawn.size > left) continue;
    runs.push({ name: `w${runs.length}`, ...fixed, ...drawn, ...timing, count: drawn.size });
    left -= drawn.size;
  }
  return runs;
}

/** Every pod exits 0 on SIGTERM, and no failure is allowed. So any pod that is counted wrongly changes the outcome. */
function manifestOf({ kind, name, queue, size, priority, requests, nodeSelector, restarts = 0, savingSeconds }) {
  const keys = { queue, priority: String(priority), ...(size > 1 && { gang: 'true' }) };
  const pod = { command: onSigterm(0, savingSeconds), requests, nodeSelector };
  const manifest = kinds[kind].build(keys, { name, size, pod, restarts });
  return { ...manifest, metadata: { ...manifest.metadata, namespace: queue } };
}

const isRunning = (pod) => pod.status.phase === 'Running' && !isDeleted(pod);
const attemptOf = ({ metadata }) => Number(metadata.labels['jobset.sigs.k8s.io/restart-attempt'] ?? 0);
const stampsOn = ({ metadata }) =>
  Object.keys(metadata.annotations ?? {}).filter((key) =>
    /^interruption\.podgate\.dev\/|\/(evicted-for|parked)$/.test(key),
  );

/** How a workload that is over differs from one that ended as it asked. */
function flawsOf({ kind, size, restarts = 0 }, workload, jobs) {
  const sum = (field) => jobs.reduce((total, { status }) => total + (status[field] ?? 0), 0);
  const figures = [
    ['restarted', workload.status.restarts ?? 0, restarts],
    ['counted as failed', sum('failed'), 0],
    ['counted as succeeded', sum('succeeded'), kind === 'TFJob' ? 0 : size],
  ];
  return [
    ...(holds(workload, 'Failed') ? [`failed: ${JSON.stringify(workload.status)}`] : []),
    ...figures.flatMap(([what, found, wanted]) => (found === wanted ? [] : `${what}: ${found}, not ${wanted}`)),
  ];
}

/**
 * Plays the users of real workloads, and the programs in their containers. Controllers make the pods, kube-scheduler
 * binds them, and the sandbox's kubelet runs and stops them. A program exits only after its whole workload has run for
 * `runMs` with the same pods, on live nodes.
 */
export class Runs extends Workload {
  #cluster;
  #auditor;
  #ran = 0;
  #restarts = 0;
  #finished = [];
  #dead = new Set();
  /** One node is dead at a time, so that the rest can hold any gang. */
  #inTurn = pLimit(1);

  constructor(cluster, auditor, ended: AbortController) {
    super(cluster.client, auditor, ended);
    this.#cluster = cluster;
    this.#auditor = auditor;
  }

  /** How many pods the workloads that are over asked for. */
  override get ran() {
    return this.#ran;
  }

  override get restarts() {
    return this.#restarts;
  }

  override async play(run) {
    await this.#complete(run);
    this.#ran += run.count;
  }

  /** The kinds take turns as the victim. It ends only after its preemptor has. */
  override async startContest(queue, serial) {
    const common = { queue, nodeSelector: { 'kubernetes.io/hostname': 'sandbox' }, runMs: 0, savingSeconds: 1 };
    const [kind, size] = [
      ['Job', 3],
      ['TFJob', 3],
      ['Job', 1],
      ['JobSet', 3],
    ][serial % 4];
    const seen = { victimRuns: false, preemptorIsOver: false, victimIsOver: false };
    const start = (run, flag) =>
      void this.#complete({ ...common, ...run }).then(
        () => (seen[flag] = true),
        (error) => this.ended.abort(error),
      );
    const onWhole = () => (seen.victimRuns = true);
    const mayEnd = () => seen.preemptorIsOver;
    const requests = { cpu: `${600 / size}m` };
    start({ name: `victim-${serial}`, kind, size, priority: 0, requests, onWhole, mayEnd }, 'victimIsOver');
    const preemptor = { name: `preemptor-${serial}`, kind: 'Job', size: 1, priority: 1, requests: { cpu: 1 } };
    return {
      victimRuns: () => seen.victimRuns,
      preempt: () => start(preemptor, 'preemptorIsOver'),
      isDecided: () => seen.victimIsOver,
      end: () => undefined,
    };
  }

  /** The node dies with its pods on it, and comes back. */
  override loseNode({ name }, ms) {
    return this.#outage(name, () => sleep(ms));
  }

  #outage(node, meanwhile) {
    return this.#inTurn(async () => {
      this.#dead.add(node);
      await this.insist(() => this.#cluster.kubelet.killNode(node));
      await meanwhile();
      await this.insist(() => this.#cluster.kubelet.reviveNode(node));
      this.#dead.delete(node);
    });
  }

  async #complete(run) {
    const manifest = manifestOf(run);
    const id = `${run.kind} ${run.queue}/${run.name}`;
    await this.insist(() => this.client.create(pathOf(manifest, { namespace: run.queue }), manifest), 409);
    const look = async () => {
      await sleep(pollMs);
      const seen = await this.insist(() => this.#look(run, manifest));
      this.waiting.set(id, seen.summary);
      return seen;
    };

    let seen = await look();
    for (let mustLoseNode = run.losesNode; !seen.isOver; seen = await look()) {
      if (!seen.isWhole) continue;
      run.onWhole?.();
      if (run.mayEnd?.() === false) continue;
      const { running } = seen;
      if (mustLoseNode) mustLoseNode = !(await this.#breakGang(running, look));
      else await this.#work(run, running, look);
    }
    for (const flaw of flawsOf(run, seen.workload, seen.jobs)) this.#auditor.violations.push(`${id} ${flaw}`);
    this.#restarts += seen.workload.status.restarts ?? 0;
    while (!seen.isTidy) seen = await look();
    this.waiting.delete(id);

    if (this.#finished.push(manifest) <= finishedKept) return;
    const oldest = pathTo(this.#finished.shift());
    await this.insist(() => this.client.delete(oldest, { propagationPolicy: 'Background' }), 404);
  }

  /** Returns whether podgate interrupted the gang to recover it. A preemption may come first. */
  async #breakGang([{ metadata, spec }], look) {
    const runsOn = async () => (await look()).running.some((pod) => pod.metadata.uid === metadata.uid);
    await this.#outage(spec.nodeName, async () => {
      while (await runsOn());
    });
    return this.#auditor.jobs.causeOf(metadata.uid) === 'recovery';
  }

  /** The exits are not timed to miss an interruption, so some meet one that is half written. */
  async #work({ runMs, restarts = 0 }, pods, look) {
    await sleep(runMs);
    const { isWhole, running } = await look();
    if (!isWhole || running.some(({ metadata }) => !pods.some((pod) => pod.metadata.uid === metadata.uid))) return;
    if (attemptOf(pods[0]) >= restarts) return void (await Promise.all(pods.map((pod) => this.#exit(pod, 0))));
    await this.#exit(pods[0], 1);
  }

  #exit(pod, code) {
    return this.insist(() =>
      this.#cluster.kubelet.failPod(pod, code).catch((error) => {
        if (!error.message.endsWith('is not running.')) throw error;
      }),
    );
  }

  async #look({ kind, name, queue: namespace, size }, manifest) {
    const query = { labelSelector: `${kinds[kind].nameLabel}=${name}` };
    const workload = { status: {}, ...(await this.client.get(pathTo(manifest))) };
    const children = kind === 'JobSet' ? await this.client.list(pathOf(JOB, { namespace }), query) : [];
    const jobs = kind === 'Job' ? [workload] : children.filter((child) => !isDeleted(child));
    const pods = await this.client.list(resourcePath('v1/pods', { namespace }), query);
    const running = pods.filter(isRunning);
    const succeeded =
      kind === 'TFJob'
        ? pods.filter((pod) => pod.status.phase === 'Succeeded' && !isDeleted(pod)).length
        : jobs.reduce((total, { status }) => total + (status.succeeded ?? 0), 0);
    const isOnLiveNodes = running.every(({ spec }) => !this.#dead.has(spec.nodeName));
    const isSuspended = workload.spec.suspend ?? workload.spec.runPolicy?.suspend ?? false;
    const stamps = [workload, ...pods].flatMap(stampsOn);
    const stateOf = (pod) => (isDeleted(pod) ? 'terminating' : isGated(pod) ? 'gated' : pod.status.phase);
    const isOver = holds(workload, kinds[kind].success) || holds(workload, 'Failed');
    return {
      workload,
      jobs,
      running,
      isOver,
      isWhole: running.length > 0 && running.length + succeeded >= size && isOnLiveNodes,
      isTidy: !isSuspended && stamps.length === 0 && pods.map(stateOf).every((state) => /Succeeded|Failed/.test(state)),
      summary: [isOver && 'over', isSuspended && 'suspended', ...pods.map(stateOf), ...stamps].filter(Boolean),
    };
  }
}
