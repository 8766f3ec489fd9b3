import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { describeError } from '../../deploy/sandbox/errors.ts';
import { isGated } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { useCluster } from './support/cluster.ts';
import { isFinished, PodHistory } from './support/pod-history.ts';

const cluster = useCluster();

const QUOTA = 3;
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid);

/**
 * Submits pods without a break, until it is stopped. Twice the quota's worth are kept unfinished. The rest are dry
 * runs, which are reviewed just the same, and cost the node nothing.
 */
function startLoad(team) {
  const load = { created: [], faults: [] };
  const metadata = { generateName: 'load-', labels: { 'podgate.dev/queue': team.name } };
  let isStopped = false;
  const running = (async () => {
    for (; !isStopped; await sleep(50)) {
      try {
        const isReal = load.created.length - team.history.pods.filter(isFinished).length < 2 * QUOTA;
        const query = isReal ? {} : { dryRun: 'All' };
        const pod = await team.client.create(team.path('v1/pods'), { metadata, spec: team.podSpec('load') }, query);
        if (isReal) load.created.push(pod.metadata.name);
        if (!isGated(pod)) load.faults.push(`${pod.metadata.name} got no gate`);
      } catch (error) {
        load.faults.push(describeError(error));
      }
    }
  })();
  const stop = async () => {
    isStopped = true;
    await running;
  };
  onTestFinished(stop);
  return { ...load, stop };
}

test('a rolling restart under load refuses no pod, loses none, and keeps to the quota', async () => {
  const team = await cluster.team('restart', { quota: { cpu: QUOTA } });
  const replicas = await PodHistory.start(cluster.client, podgateNamespace);
  onTestFinished(() => replicas.stop());
  const old = uidsOf(await cluster.replicas());
  team.finish('load');
  const load = startLoad(team);
  await team.untilPods(QUOTA, 'finished', 'load');

  await cluster.sh(`kubectl --namespace ${podgateNamespace} rollout restart deployment/podgate`);
  await cluster.sh(`kubectl --namespace ${podgateNamespace} rollout status deployment/podgate --timeout 180s`);
  await until(async () => !uidsOf(await cluster.replicas()).some((uid) => old.includes(uid)), 'the old replicas to go');
  // Only the new replicas can have reviewed and released these.
  await team.untilPods(load.created.length + QUOTA, 'finished', 'load');
  await load.stop();

  expect(load.faults).toEqual([]);
  await until(() => team.history.pods.filter(isFinished).length === load.created.length, 'every pod to end');
  expect(team.podsThat('finished', 'load')).toEqual(load.created.toSorted());
  expect(team.history.peak).toBe(QUOTA);

  const containerOf = ({ status }) => status.containerStatuses[0];
  const stopped = replicas.pods.filter(({ metadata }) => old.includes(metadata.uid)).map(containerOf);
  expect(stopped.map(({ state }) => state.terminated?.exitCode)).toEqual([0, 0]);
  const fresh = { ready: true, restartCount: 0 };
  expect((await cluster.replicas()).map(containerOf)).toMatchObject([fresh, fresh]);
});
