import { setTimeout as sleep } from 'node:timers/promises';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { HOLD, QUEUE, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import { LIMITS } from '../../policies/limits.ts';
import { readPublished } from '../../tools/commands/cluster/status-source.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { runPodgate } from '../support/command.ts';
import { flavoredPolicy } from '../support/flavored-policy.ts';
import { longestStallMs, timeMs } from './meters.ts';
import { policyWith, type PodgateStage } from './podgate.ts';
import { below } from './report.ts';
import { byCreators } from './run.ts';
import { lateWritesMs, type Settings } from './scenarios.ts';

/** The longest stalls under the most queues that a policy may have, each with three flavors and a running pod. */
export async function queues(
  { client, installation, subject, plane }: PodgateStage,
  { rounds, sized, report }: Settings,
) {
  const count = sized(LIMITS.queues);
  const { healthUrl } = installation.replicas.at(-1);
  const path = resourcePath('v1/pods', { namespace: subject.namespace });
  const submit = (name: string, leaf: number) =>
    client.send({ method: 'POST', path, body: subject.pod(name, { queue: `team-${leaf}` }) });
  // This process also times the stalls, so meanwhile it does not unpack the status.
  const statusPath = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: STATUS_CONFIGMAP });
  const version = async () => (await client.get(statusPath)).metadata.resourceVersion;
  async function untilWritten(change: () => Promise<unknown>) {
    const before = await version();
    await change();
    while ((await version()) === before) await sleep(500);
    await sleep(lateWritesMs);
  }
  const running = async () =>
    (await readPublished(client, podgateNamespace)).status.queues.reduce((sum, queue) => sum + queue.running, 0);

  await subject.enter();
  await installation.setPolicy(flavoredPolicy(count, subject.namespace));
  await byCreators(count - 1, (leaf) => submit(`queues-${leaf}`, leaf));
  await until(async () => (await running()) === count - 1, 'the status to show a pod in each queue');

  const samples = { 'a policy edit': [], 'a write of the status': [], 'a scrape': [] };
  for (let round = 1; round <= rounds; round++) {
    const text = flavoredPolicy(count, subject.namespace, round);
    const works = {
      'a policy edit': () => untilWritten(() => installation.writePolicy(text)),
      'a write of the status': () => untilWritten(() => submit(`queues-more-${round}`, 0)),
      'a scrape': async () => (await fetch(`${healthUrl}/metrics`)).body.pipeTo(new WritableStream()),
    };
    for (const [name, work] of Object.entries(works)) samples[name].push(await longestStallMs(healthUrl, work));
  }
  for (const [name, own] of Object.entries(samples))
    report({ name: `Longest stall in ${name}, ${count} queues`, unit: 'ms', samples: own, target: below(100) });

  await client.create(path, subject.pod('queues-waiting', { queue: 'team-0', annotations: { [HOLD]: 'true' } }));
  async function why() {
    const { stdout, stderr } = await runPodgate(plane, ['why', 'queues-waiting', '-n', subject.namespace]);
    if (!stdout.includes('Held')) throw new Error(`podgate why gave no reason: ${stdout}${stderr}`);
  }
  await until(
    () =>
      why().then(
        () => true,
        () => false,
      ),
    'an answer',
  );
  const whys: number[] = [];
  while (whys.length < rounds) whys.push(await timeMs(why));
  report({ name: `podgate why, ${count} queues`, unit: 'ms', samples: whys, target: below(1000) });

  await client.send({ method: 'DELETE', path, query: { labelSelector: QUEUE } });
  await installation.setPolicy(policyWith());
}
