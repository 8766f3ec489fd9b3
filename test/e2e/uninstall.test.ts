import { expect, test } from 'vitest';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { isGated } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { useCluster } from './support/cluster.ts';
import { outcomesOf } from './support/tenant.ts';

const cluster = useCluster();

test("Helm's uninstall hook lets waiting pods run, stops none, and leaves nothing in the way of new ones", async () => {
  const team = await cluster.team('uninstall', { quota: { cpu: 1 } });
  await team.submit('before', { pods: 3 });
  await team.untilPods(1, 'started', 'before');
  await until(async () => (await team.pods('before')).filter(isGated).length === 2, 'two pods to wait');

  await cluster.sh(`helm uninstall podgate --namespace ${podgateNamespace}`);
  expect((await team.pods('before')).filter(isGated)).toEqual([]);
  const started = await team.untilPods(3, 'started', 'before');
  const kinds = 'mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings';
  expect(await cluster.sh(`kubectl get ${kinds} --output name`)).not.toContain('podgate');
  await until(async () => (await cluster.replicas()).length === 0, 'the replicas to go');

  await team.submit('after');
  for (const job of ['before', 'after']) team.finish(job);
  for (const job of ['before', 'after']) expect(outcomesOf(await team.untilOver(job))).toEqual(['Complete']);
  expect(team.podsThat('finished', 'before')).toEqual(started);
});
