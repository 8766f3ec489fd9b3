import { expect, onTestFinished, test } from 'vitest';
import { isGated } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { nodeName } from './node/settings.ts';
import { useCluster } from './support/cluster.ts';
import { readme } from './support/readme.ts';
import { outcomesOf } from './support/tenant.ts';

const cluster = useCluster();

test("the README's steps run six pods two at a time, and leave a healthy install", async () => {
  const tenant = await cluster.tenant('default');
  // No pod can run yet, so the line stands still for as long as the commands take to look at it.
  await cluster.sh(`kubectl cordon ${nodeName}`);
  const uncordon = () => cluster.sh(`kubectl uncordon ${nodeName}`);
  onTestFinished(uncordon);
  cluster.workspace.write('policy.yaml', readme.policy);
  for (const command of readme.submit) await cluster.sh(command);
  const [{ metadata }] = await tenant.client.list(tenant.path('batch/v1/jobs'));

  const { history } = tenant;
  await until(() => history.pods.length === 6 && history.pods.filter(isGated).length === 4, 'four of six pods to wait');
  const commands = ['kubectl get pods', 'podgate list', `podgate why job/${metadata.name}`];
  const [pods, list, why] = await Promise.all(commands.map((command) => cluster.sh(command)));
  expect(pods.match(/SchedulingGated/g)).toHaveLength(4);
  expect(list).toContain(metadata.name);
  expect(why).toContain('QuotaFull');

  await uncordon();
  const job = await tenant.untilOver(metadata.name, 120_000);
  expect(outcomesOf(job)).toEqual(['Complete']);
  expect(job.status.succeeded).toBe(6);
  expect(history.pods).toHaveLength(6);
  expect(history.peak).toBe(2);

  const { checks } = JSON.parse(await cluster.sh('podgate doctor --output json'));
  expect(checks.map(({ name }) => name)).toEqual(expect.arrayContaining(['replicas', 'policy', 'admission']));
  expect(checks.filter(({ result }) => result !== 'ok')).toEqual([]);
  const replicas = await cluster.replicas();
  expect(replicas.map(({ status }) => status.containerStatuses[0].restartCount)).toEqual([0, 0]);
});
