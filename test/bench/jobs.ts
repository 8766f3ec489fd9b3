import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { podPath } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { runPodgate } from '../support/command.ts';
import { job } from '../support/frameworks/manifests.ts';
import { must, residentMiB, timeMs, writesSoFar } from './meters.ts';
import { policyWith, type PodgateStage } from './podgate.ts';
import { atLeast, atMost, below, ofRatio } from './report.ts';
import { byCreators, creators } from './run.ts';
import type { Settings, Stage } from './scenarios.ts';
import { quotas, unscheduled } from './side.ts';
import { handOverMs, start } from './largest.ts';

const patienceMs = 600_000;
/** Long enough for the Job controller to catch up, and for the Events of a wait. */
const settleMs = 30_000;
const log = pino({ level: 'warn' }, process.stderr);

/** The Jobs of one turn, with a real Job controller, and their pods as a watch shows them. */
class Jobs {
  readonly seen = new Set<string>();
  /** Those that have no gate, in the order in which that was seen. */
  readonly released = [];
  endsOnRelease = false;
  readonly #id = randomUUID().slice(0, 8);
  readonly #changes = new EventEmitter();
  readonly #isReleased = new Set<string>();
  #count = 0;

  static async of<T>(stage: Stage, work: (jobs: Jobs) => Promise<T>) {
    const { client, subject } = stage;
    await subject.enter?.();
    const jobs = new Jobs(stage);
    const watcher = new Watcher({
      client,
      path: jobs.#path('v1/pods'),
      log,
      onPut: (pod) => jobs.#note(pod),
      onRemove: () => undefined,
    });
    await watcher.start();
    const result = await work(jobs).finally(() => watcher.stop());
    const body = { propagationPolicy: 'Background' };
    for (const resource of ['batch/v1/jobs', 'v1/pods']) {
      const isEmpty = async () => {
        await client.send({ method: 'DELETE', path: jobs.#path(resource), body, timeoutMs: patienceMs });
        return (await client.get(jobs.#path(resource), { limit: 1 })).items.length === 0;
      };
      await until(isEmpty, `${resource} to go`, patienceMs);
    }
    return result;
  }

  private constructor(private readonly stage: Stage) {}

  /** Returns the name of the last. */
  async submit(count: number, queue, pods = 1) {
    const { client, subject } = this.stage;
    await byCreators(count, () => {
      const { spec } = job({}, { pods, pod: unscheduled });
      const metadata = { name: `${this.#id}-${this.#count++}`, ...subject.jobMetadata(queue, pods > 1) };
      return client.send({ method: 'POST', path: this.#path('batch/v1/jobs'), body: { metadata, spec } });
    });
    return `${this.#id}-${this.#count - 1}`;
  }

  end(pods) {
    const patch = { status: { phase: 'Succeeded' } };
    return pLimit(creators).map(pods, (pod) => this.stage.client.mergePatch(podPath(pod, 'status'), patch));
  }

  async until(holds: () => boolean) {
    for (const signal = AbortSignal.timeout(patienceMs); !holds();) await once(this.#changes, 'change', { signal });
  }

  untilRuns(name: string) {
    return this.until(() => this.released.some(({ metadata }) => metadata.labels['job-name'] === name));
  }

  #path(resource: string) {
    return resourcePath(resource, { namespace: this.stage.subject.namespace });
  }

  #note(pod) {
    const { uid } = pod.metadata;
    this.seen.add(uid);
    if (!pod.spec.schedulingGates?.length && !this.#isReleased.has(uid)) {
      this.#isReleased.add(uid);
      this.released.push(pod);
      if (this.endsOnRelease) void this.end([pod]);
    }
    this.#changes.emit('change');
  }
}

/** Gangs that each fill their queue, and then one pod for another queue. */
export async function deepBacklog(stage: Stage, { rounds, sized, report }: Settings) {
  const [count, size] = [Math.max(sized(100), rounds + 2), quotas.gangs];
  await Jobs.of(stage, async (jobs) => {
    const before = await writesSoFar(stage.kubeconfig);
    await jobs.submit(count, 'gangs', size);
    const ms = await timeMs(async () => jobs.untilRuns(await jobs.submit(1, 'wide')));
    await sleep(sized(settleMs));
    const name = `${count} Jobs of ${size} pods wait`;
    report({ name: `${name}: another queue's Job is free to start`, unit: 'ms', samples: [ms], target: atMost(2000) });
    report({ name, unit: 'pods', samples: [jobs.seen.size], target: atMost(400) });
    report({ name, unit: 'writes', samples: [(await writesSoFar(stage.kubeconfig)) - before], target: atMost(1000) });

    const samples = [];
    const inGangs = () => jobs.released.filter(({ metadata }) => !metadata.name.includes(`-${count}-`));
    for (let round = 1; round <= rounds; round++) {
      await jobs.until(() => inGangs().length === round * size);
      await jobs.end(inGangs().slice(-size));
      samples.push(await timeMs(() => jobs.until(() => inGangs().length === (round + 1) * size)));
      await sleep(sized(5000));
    }
    report({
      name: `From the end of a gang of ${size} to the last release of the next`,
      unit: 'ms',
      samples,
      target: below(1000),
    });
  });
}

const drainRate = (stage: Stage, count: number) =>
  Jobs.of(stage, async (jobs) => {
    await jobs.submit(count, 'narrow');
    // Every pod that is going to be made ahead of its turn is there.
    for (let seen = -1; seen < jobs.seen.size; await sleep(2000)) seen = jobs.seen.size;
    jobs.endsOnRelease = true;
    const ms = await timeMs(() =>
      Promise.all([jobs.end([...jobs.released]), jobs.until(() => jobs.released.length === count)]),
    );
    return (1000 * count) / ms;
  });

/** The same from the first submission, so that making the pods counts on both sides. */
const throughRate = (stage: Stage, count: number) =>
  Jobs.of(stage, async (jobs) => {
    jobs.endsOnRelease = true;
    return (
      (1000 * count) /
      (await timeMs(() =>
        Promise.all([jobs.submit(count, 'narrow'), jobs.until(() => jobs.released.length === count)]),
      ))
    );
  });

export async function jobDrain(stage: Stage | PodgateStage, { rounds, sized, report }: Settings) {
  const count = Math.max(sized(1000), 2 * quotas.narrow);
  const ways = { 'that all wait': drainRate, 'from the first submission': throughRate };
  for (const [way, rateOf] of Object.entries(ways)) {
    const [samples, unparked] = [[], []];
    for (let round = 0; round < rounds; round++) {
      samples.push(await rateOf(stage, count));
      if (!('installation' in stage)) continue;
      await stage.installation.setPolicy(policyWith({}, { maxWaitingPods: 1_000_000 }));
      unparked.push(await rateOf(stage, count));
      await stage.installation.setPolicy(policyWith());
    }
    const base = unparked.length > 0 ? { name: 'none parked', samples: unparked } : undefined;
    report({
      name: `Drain: ${count} Jobs behind ${quotas.narrow} slots, ${way}`,
      unit: 'Jobs/s',
      samples,
      base,
      target: ofRatio(atLeast(0.9)),
    });
  }
}

/** A million pods' worth of parked Jobs. */
export async function parkedBacklog(stage: PodgateStage, { rounds, sized, report }: Settings) {
  const { installation, plane, subject, client } = stage;
  const count = sized(10_000);
  const name = `${count} Jobs of ${quotas.gangs} pods wait`;
  // A process keeps much of the memory that an earlier scenario took.
  await installation.stop('SIGINT');
  const [leader, turns] = [await installation.startReplica(), ['turn-1', 'turn-2']];
  await installation.setPolicy(policyWith({ turns: 1 }));
  await Jobs.of(stage, async (jobs) => {
    for (const name of turns)
      await client.create(
        resourcePath('v1/pods', { namespace: subject.namespace }),
        subject.pod(name, { queue: 'turns' }),
      );
    await jobs.submit(count - 1, 'gangs', quotas.gangs);
    const last = await jobs.submit(1, 'gangs', quotas.gangs);
    const why = async () => (await runPodgate(plane, ['why', `job/${last}`, '-n', subject.namespace])).stdout;
    await until(
      async () => (await why()).includes(`${count - 1} in line`),
      'the last Job to have its place',
      patienceMs,
    );
    await sleep(sized(settleMs));
    report({
      name: `${name}: resident memory`,
      unit: 'MiB',
      samples: [residentMiB(subject.pid())],
      target: atMost(300),
    });
    const times = [];
    for (let round = 0; round < rounds; round++)
      times.push(await timeMs(async () => must((await why()).includes('QuotaFull'), 'a reason')));
    report({ name: `${name}: why on the last`, unit: 'ms', samples: times, target: below(1000) });

    const successor = await start(stage, { port: undefined });
    await sleep(sized(settleMs));
    report({
      name: `${name}: a clean change of leader`,
      unit: 'ms',
      samples: [await handOverMs(stage, leader, 'SIGINT', turns)],
      target: below(1000),
    });
    successor.process.signal('SIGINT');
    await installation.startReplica();
  });
}
