import { setTimeout as sleep } from 'node:timers/promises';
import { parse, stringify } from 'yaml';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { isGated } from '../../deploy/sandbox/pods.ts';
import { freePort } from '../../deploy/sandbox/ports.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { ANSWERS_CONFIGMAP, HOLD, QUEUE, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { AnswerReader } from '../../tools/work/answers.ts';
import { answersIn } from '../../tools/work/reading.ts';
import { runPodgate } from '../support/command.ts';
import { isPodList, isPodWatch, startRelay } from '../support/relay.ts';
import { addJobs, PODS_A_JOB, teams } from './job-pods.ts';
import { cpuMs, longestStallMs, residentMiB, timeMs } from './meters.ts';
import { policyWith, type PodgateStage } from './podgate.ts';
import { atMost, below, median, ofRatio } from './report.ts';
import { Run } from './run.ts';
import type { Settings } from './scenarios.ts';

const PATIENCE_MS = 600_000;

/** Each team runs one pod, with a limit so that starts are estimated. A release in `turns` shows when a new leader acts. */
export function policyOf(edition: number) {
  const policy = parse(policyWith({ turns: 1 }));
  const quota = { cpu: 64 + edition, memory: '1Ti', 'nvidia.com/gpu': 1 };
  for (const name of teams) policy.queues[name] = { namespaces: [name], quota, maxRuntime: '6h' };
  return stringify(policy, { aliasDuplicateObjects: false });
}

async function waitingIn({ client }: PodgateStage, queues: string[]) {
  const path = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: STATUS_CONFIGMAP });
  const all = JSON.parse((await client.get(path)).data['status.json']).queues;
  return all.reduce((sum, { name, waiting }) => sum + (queues.includes(name) ? waiting : 0), 0);
}

export async function start({ installation }: PodgateStage, options = {}) {
  const replica = await installation.launchReplica(options);
  await until(() => replica.ready || !replica.process.running, 'a replica to be ready', PATIENCE_MS);
  if (!replica.ready) throw replica.process.failure('ended');
  return replica;
}

export const onePodMs = ({ client, subject }: PodgateStage) =>
  Run.of(client, subject, { queue: 'wide' }, async (run) => {
    const times: number[] = [];
    // The pauses spread the pods over several of the leader's surveys.
    for (let count = 1; count <= 300; count++) {
      times.push(await timeMs(() => Promise.all([run.create(1), run.untilReleased(count)])));
      await sleep(30);
    }
    return median(times);
  });

/** From the signal to the first release of the next leader. The pods of `turns` must wait in order of their names. */
export async function handOverMs({ client, subject }: PodgateStage, leader, signal: string, [running, next]: string[]) {
  const path = (name) => resourcePath('v1/pods', { namespace: subject.namespace, name });
  return timeMs(async () => {
    leader.process.signal(signal);
    await until(() => !leader.process.running || leader.logs.some(({ msg }) => msg === 'Stopping'));
    await client.delete(path(running));
    await until(async () => !isGated(await client.get(path(next))), 'the next release', PATIENCE_MS);
  });
}

/** The stalls of a leader, and a pod's latency beside its backlog. */
export async function leading(stage: PodgateStage, leader, { alone, edition }, row) {
  const { installation } = stage;
  const stall = (name, ms) => row(`Longest stall in ${name}`, 'ms', ms, below(100));
  stall('surveys and statuses', await longestStallMs(leader.healthUrl, () => sleep(8000)));
  const beside = await onePodMs(stage);
  row('One pod into an empty queue', 'ms', beside, ofRatio(atMost(1.5)), { name: 'no backlog', samples: [alone] });
  stall('a policy edit', await longestStallMs(leader.healthUrl, () => installation.setPolicy(policyOf(edition))));
  const scrape = async () => (await fetch(`${leader.healthUrl}/metrics`)).text();
  stall('a scrape', await longestStallMs(leader.healthUrl, scrape));
}

/** While the head of a line changes again and again, so that every answer does. */
export async function publishing({ client }: PodgateStage, leader, row) {
  const answers = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: ANSWERS_CONFIGMAP });
  const pods = (name?) => resourcePath('v1/pods', { namespace: teams[1], name });
  let pod;
  for await (const page of client.pages(pods(), { labelSelector: 'job-name=sweep-1' }))
    pod ??= page.items.find(isGated);
  const ages: number[] = [];
  const began = performance.now();
  let [bytes, version] = [0, undefined];
  async function isHeld() {
    const configMap = await client.get(answers);
    if (version && version !== configMap.metadata.resourceVersion) bytes += JSON.stringify(configMap).length;
    version = configMap.metadata.resourceVersion;
    return new AnswerReader(answersIn(configMap)).of(recordOf(pod)).reason === 'Held';
  }
  async function change() {
    for (let round = 0; round < 6; round++) {
      const hold = round % 2 === 0;
      await client.mergePatch(pods(pod.metadata.name), { metadata: { annotations: { [HOLD]: hold ? 'true' : null } } });
      ages.push(
        await timeMs(async () => {
          while ((await isHeld()) !== hold) await sleep(250);
        }),
      );
    }
  }
  row('Longest stall in publishing', 'ms', await longestStallMs(leader.healthUrl, change), below(50));
  row('A change to its answer, the slowest of six', 'ms', Math.max(...ages), atMost(30_000));
  row('Writes of answers', 'KB/s', bytes / (performance.now() - began), below(50));
}

/** The commands need both cores, so the leader must be done with what came before. */
async function untilIdle(pid: number) {
  const deadline = performance.now() + PATIENCE_MS;
  for (let before = 0; cpuMs(pid) - before > 200 && performance.now() < deadline; await sleep(2000))
    before = cpuMs(pid);
}

export async function commands({ client, plane, subject }: PodgateStage, row) {
  const run = (...args) =>
    timeMs(async () => {
      const { code, stderr } = await runPodgate(plane, args);
      if (code !== 0) throw new Error(`podgate ${args.join(' ')} failed: ${stderr}`);
    });
  const bare = async (namespace, labelSelector) => {
    const list = async () => {
      for await (const page of client.pages(resourcePath('v1/pods', { namespace }), { labelSelector })) void page;
    };
    return { name: 'bare list', samples: [await timeMs(list)] };
  };
  const over = (seconds) => ({
    text: `at most the list + ${seconds} s`,
    isMet: (ms, list) => ms <= list + 1000 * seconds,
  });
  const [team] = teams;
  await until(
    async () => {
      const { stdout } = await runPodgate(plane, ['why', 'job/sweep-0', '-n', team, '-o', 'json']);
      return JSON.parse(stdout).answers.some(({ place, startsBy }) => place && startsBy);
    },
    'a place and an estimate',
    PATIENCE_MS,
  );
  await untilIdle(subject.pid());
  row('podgate status', 'ms', await run('status'), below(1000));
  row(
    'podgate why job/NAME',
    'ms',
    await run('why', 'job/sweep-0', '-n', team),
    over(0.5),
    await bare(team, 'job-name=sweep-0'),
  );
  row('podgate list', 'ms', await run('list', '-n', team), over(1), await bare(team, QUEUE));
  row('podgate list -A', 'ms', await run('list', '-A'), over(2), await bare(undefined, QUEUE));
}

/** A standby takes over, lists again as the leader, and is killed. It reaches the API server through a relay. */
export async function failingOver(stage: PodgateStage, leader, tag: string, memoryTarget, row) {
  const { client, subject } = stage;
  const turns = ['a', 'b', 'c'].map((name) => `turn-${tag}-${name}`);
  const pods = (name?) => resourcePath('v1/pods', { namespace: subject.namespace, name });
  for (const name of turns) await client.create(pods(), subject.pod(name, { queue: 'turns' }));
  const relay = await startRelay(stage);
  const standby = await start(stage, { kubeconfig: relay.kubeconfig, port: await freePort() });
  row('Resident memory of the leader, at its peak', 'MiB', residentMiB(leader.process.pid, 'VmHWM'), memoryTarget);
  row('Clean stop to the next release', 'ms', await handOverMs(stage, leader, 'SIGTERM', turns), below(1000));
  await leader.process.exited;

  const relist = async () => {
    const lists = relay.inject(undefined, isPodList);
    relay.inject('expired', isPodWatch, 1);
    relay.cut();
    await until(() => lists.hits.length > 0 && relay.isWatching(), 'the relist', PATIENCE_MS);
  };
  row('Longest stall in a relist', 'ms', await longestStallMs(standby.healthUrl, relist), below(100));
  const peak = residentMiB(standby.process.pid, 'VmHWM');
  row('Resident memory of its successor, at the peak of a relist', 'MiB', peak, memoryTarget);

  const last = await start(stage);
  row('SIGKILL to the next release', 'ms', await handOverMs(stage, standby, 'SIGKILL', turns.slice(1)), atMost(16_000));
  await client.delete(pods(turns[2]));
  return last;
}

/** Kubernetes' largest backlog and a tenth of it, on a real API server. It is slow, so each figure is taken once. */
export async function largest(stage: PodgateStage, { sized, report }: Settings) {
  const { installation, subject } = stage;
  await installation.setPolicy(policyOf(0));
  const alone = await onePodMs(stage);
  let jobs = 0;
  for (const [size, mostMiB] of [
    [10_000, 160],
    [100_000, 350],
  ]) {
    await installation.stop('SIGINT');
    await addJobs(stage, jobs, (jobs = Math.max(jobs + 1, teams.length, Math.round(sized(size) / PODS_A_JOB))));
    const pods = jobs * PODS_A_JOB;
    const row = (name, unit, value, target?, base?) =>
      report({ name: `${name}, ${pods} pods of Jobs`, unit, samples: [value], target, base });
    let leader;
    row('Start to ready', 'ms', await timeMs(async () => (leader = await start(stage))));
    await subject.enter();
    await until(async () => (await waitingIn(stage, teams)) === pods - teams.length, 'the status', PATIENCE_MS);
    await leading(stage, leader, { alone, edition: jobs }, row);
    await commands(stage, row);
    await publishing(stage, leader, row);
    await failingOver(stage, leader, `${jobs}`, atMost(mostMiB), row);
  }
}
