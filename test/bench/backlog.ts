import { setTimeout as sleep } from 'node:timers/promises';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { isGated, podPath } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { QUEUE, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { residentMiB, timeMs } from './meters.ts';
import { policyWith, type PodgateStage } from './podgate.ts';
import { atMost } from './report.ts';
import { byCreators } from './run.ts';
import { lateWritesMs, type Settings } from './scenarios.ts';

const queues = Array.from({ length: 10 }, (_, index) => `backlog-${index}`);
/** Less than two CPUs, so each queue runs one pod. */
const policy = (edition: number) => policyWith(Object.fromEntries(queues.map((name) => [name, `${1000 + edition}m`])));

async function fill({ client, installation, subject }: PodgateStage, waiting: number) {
  await subject.enter();
  await installation.setPolicy(policy(0));
  const path = resourcePath('v1/pods', { namespace: subject.namespace });
  await byCreators(waiting + queues.length, (index) => {
    const body = subject.pod(`backlog-${index}`, { queue: queues[index % queues.length] });
    return client.send({ method: 'POST', path, body });
  });
  const statusPath = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: STATUS_CONFIGMAP });
  await until(async () => {
    const status = JSON.parse((await client.get(statusPath)).data['status.json']);
    return status.queues.reduce((sum, queue) => sum + queue.waiting, 0) === waiting;
  }, `the status to show ${waiting} pods waiting`);
}

async function untilActing({ client, subject }: PodgateStage, name: string) {
  const path = resourcePath('v1/pods', { namespace: subject.namespace });
  const marker = await client.create(path, subject.pod(name, { queue: 'wide' }));
  await until(async () => !isGated(await client.get(podPath(marker))), 'the new leader to release a pod');
}

async function restartAndEdit(stage: PodgateStage, round: number) {
  const { client, installation, subject } = stage;
  // SIGINT hands the Lease over without waiting for reviews to drain.
  await installation.stop('SIGINT');
  const list = await timeMs(() => client.list(resourcePath('v1/pods'), { labelSelector: QUEUE, limit: 500 }));
  const began = performance.now();
  const replica = await installation.launchReplica();
  // The harness's own probe would tell too late.
  const isReady = () =>
    fetch(`${replica.healthUrl}/readyz`).then(
      (response) => response.text().then(() => response.ok),
      () => false,
    );
  while (!(await isReady())) {
    if (!replica.process.running || performance.now() - began > 60_000) throw replica.process.failure('is not ready');
    await sleep(20);
  }
  const start = performance.now() - began;
  await untilActing(stage, `marker-${round}`);
  await installation.setPolicy(policy(round));
  await sleep(lateWritesMs);
  return { list, start, memory: residentMiB(subject.pid()) };
}

/** Memory and start-up with a long line of small pods. The pods stay, so this comes last. */
export async function backlog(stage: PodgateStage, { rounds, sized, report }: Settings) {
  const waiting = sized(10_000);
  // A process keeps much of the memory that an earlier scenario took.
  await stage.installation.stop('SIGINT');
  await stage.installation.startReplica();
  await fill(stage, waiting);
  const memory = { unit: 'MiB', target: atMost(160) };
  const filled = residentMiB(stage.subject.pid());
  report({ name: `Resident memory, ${waiting} waiting, just created`, samples: [filled], ...memory });

  const results = [];
  for (let round = 1; round <= rounds; round++) results.push(await restartAndEdit(stage, round));
  const of = (key: string) => results.map((result) => result[key]);
  report({ name: `Resident memory, ${waiting} waiting, after a restart`, samples: of('memory'), ...memory });
  report({
    name: `Start to ready, ${waiting} waiting`,
    unit: 'ms',
    samples: of('start'),
    base: { name: 'bare list', samples: of('list') },
    target: { text: 'at most 1.5 lists + 2 s', isMet: (start, list) => start <= 1.5 * list + 2000 },
  });
}
