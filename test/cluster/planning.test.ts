import { test } from 'vitest';
import { addNode } from '../../deploy/sandbox/nodes.ts';
import { Team, useCluster } from '../support/cluster.ts';
import { job, submit } from '../support/frameworks/index.ts';
import { follow, shellFor, stepsOf } from '../support/transcript.ts';

const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } });

const [GPU, RACK] = ['nvidia.com/gpu', 'example.com/rack'];

test("the manual's tasks run as they are written, in this month", async () => {
  const { workspace, kubeconfig } = cluster.plane;
  for (let i = 0; i < 4; i++) await addNode(cluster.client, `r1-${i}`, { labels: { [RACK]: 'r1' } });
  await cluster.setPolicy('version: 1\nqueues: { vision: { namespaces: [default] } }');
  const pod = { requests: { [GPU]: 8 }, nodeSelector: { [RACK]: 'r1' }, terminationGracePeriodSeconds: 0 };
  await (
    await submit(new Team(cluster.client, 'default'), job({ queue: 'vision' }, { name: 'train', pod }))
  ).untilRunning(1);
  await cluster.podgate.restart();
  const day = (ahead) => new Date(Date.now() + 86_400_000 * ahead).toISOString().slice(0, 10);
  const days = { '03-01': day(-1), '03-04': day(3), '03-10': day(9), '04-01': day(2) };
  const dated = JSON.stringify(stepsOf('docs/planning.md')).replace(
    /2030-(03-01|03-04|03-10|04-01)/g,
    (_, date) => days[date],
  );
  await follow(JSON.parse(dated), workspace, await shellFor(workspace, kubeconfig));
});
