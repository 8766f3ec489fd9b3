import { expect, test } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { onSigterm, submit, tfJob, useFrameworks } from '../support/frameworks/index.ts';
import { gpu } from '../support/pool.ts';
import { gangIn } from '../support/runs.ts';

// What is let go by hand must be able to run.

const cluster = useCluster({ scheduler: true, kubelet: { defaultSeconds: Infinity } });
useFrameworks(cluster);
let team;

cluster.setUp(async () => {
  const taint = { key: 'example.com/gpu', effect: 'NoSchedule' };
  await addNode(cluster.client, 'tainted', { labels: { pool: 'h100' }, taints: [taint] });
  const tolerations = [{ key: taint.key, operator: 'Exists' }];
  await cluster.setSettings({ flavors: { h100: { nodeLabels: { pool: 'h100' }, tolerations } } });
  team = await cluster.team({ paused: true, flavors: [{ name: 'h100', quota: { [gpu]: 1 } }] });
  for (const name of ['first', 'second']) await team.submit(name, { requests: { [gpu]: 1 } });
});

async function expectOnItsFlavor(name) {
  const { spec, metadata } = await until(async () => {
    const pod = await team.get(name);
    return pod.status.phase === 'Running' && pod;
  }, `${name} to run`);
  expect([spec.nodeName, metadata.annotations['podgate.dev/flavor']]).toEqual(['tainted', 'h100']);
}

test("release gives a pod its flavor, so that it runs on that flavor's tainted nodes", async () => {
  expect(await runPodgate(cluster.plane, ['release', 'first', '-n', team.name])).toMatchObject({ code: 0, stderr: '' });
  await expectOnItsFlavor('first');
});

test("so does uninstall, with the hook's rights and podgate down, and it resumes what podgate has suspended", async () => {
  cluster.renewAfterwards();
  const other = await cluster.team({ quota: { cpu: 3 }, preemption: { lowerPriority: true } });
  const run = await submit(other, tfJob(gangIn(other), { pod: { command: onSigterm(0, 5) } }));
  const victims = await run.untilRunning(3);
  await other.submit('urgent', { priority: 100 });
  await run.untilCondition('Suspended');
  await cluster.podgate.stop('SIGKILL');
  await run.untilNoPods();
  expect((await runPodgate(cluster.plane, ['list', '-n', other.name])).stdout).toMatch(/tfjob\/run .* Interrupted/);

  const hook = await cluster.plane.kubeconfigFor(podgateNamespace, 'podgate-uninstall');
  expect(await runPodgate(cluster.plane, ['uninstall', '--settle', '1'], hook)).toMatchObject({ code: 0, stderr: '' });
  await expectOnItsFlavor('second');
  await run.untilRunning(3, victims);
});
