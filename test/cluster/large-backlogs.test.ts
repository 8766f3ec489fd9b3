import { writeFile } from 'node:fs/promises';
import pLimit from 'p-limit';
import { describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { until, useCluster, podgateNamespace } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { job, submit } from '../support/frameworks/index.ts';
import { statusOf, useObserver } from '../support/observer.ts';
import { gangIn, preempting, untilListed } from '../support/runs.ts';
import { ANSWERS_CONFIGMAP, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import { answersIn } from '../../tools/work/reading.ts';
import { tenantOf } from '../support/tenant.ts';
import { jobsIn, isParked, parkedIn } from '../support/parking.ts';

describe('a backlog', () => {
  const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: { defaultSeconds: Infinity } });
  const observer = useObserver(cluster);
  const podgate = (team, ...args) => runPodgate(cluster.plane, [...args, '-n', team.name]);

  test('of a hundred Jobs that come at once has the pods of a few, and is counted everywhere', async () => {
    const team = await cluster.team({ quota: { cpu: 5 }, maxWaitingPods: 5 });
    await Promise.all(
      Array.from({ length: 100 }, (_, i) => submit(team, job(gangIn(team), { name: `j${i}`, pods: 5 }))),
    );
    await until(async () => (await observer.reasons(team)).QuotaFull === 495, 'a reason for every pod');
    const parked = await parkedIn(cluster, team);
    // One runs and one waits. A third is resumed if podgate sees it before the second.
    expect([10, 15]).toContain((await team.list()).length);
    expect((await statusOf(cluster)).queues.find(({ name }) => name === team.name)).toMatchObject({
      parked: parked.length,
      waiting: 495,
    });

    const { name } = parked.at(-1).metadata;
    const row = await untilListed(cluster, team, name, ({ place }) => place > 1);
    expect(row).toMatchObject({ parked: true, waiting: 5, reason: 'QuotaFull', resources: { cpu: '5' } });
    expect((await podgate(team, 'why', `job/${name}`)).stdout).toMatch(`Place:    ${row.place} in line`);
    expect((await runPodgate(cluster.plane, ['status'])).stdout).toMatch(`${parked.length} workloads parked`);
    await until(
      async () => /Parked .*QuotaFull/.test(await cluster.kubectl('describe', 'job', name, '-n', team.name)),
      'an Event',
      30_000,
    );

    const file = cluster.plane.workspace.path('more.yaml');
    await writeFile(file, cluster.policyText().replace('cpu: 5', 'cpu: 20'));
    const diff = await runPodgate(cluster.plane, ['policy', 'diff', file]);
    expect(diff.stdout).toMatch('would release 15,');
    await cluster.client.delete(jobsIn(team), { propagationPolicy: 'Background' });
  });

  test(
    'of a thousand GPU Jobs holds up neither a Job with no GPU, nor an urgent one',
    { timeout: 180_000 },
    async () => {
      const [gpu, { client }] = ['nvidia.com/gpu', cluster];
      const team = await cluster.team({ ...preempting(1000), quota: { cpu: 1000, [gpu]: 1 }, maxWaitingPods: 2 });
      await client.create(resourcePath('scheduling.k8s.io/v1/priorityclasses'), {
        metadata: { name: 'urgent' },
        value: 100,
      });
      const onGpu = (name, more = {}) =>
        job({ queue: team.name }, { name, pod: { requests: { cpu: 1, [gpu]: 1 }, ...more } });
      await pLimit(8).map(Array(1003).keys(), (i) => submit(team, onGpu(`j${i}`)));
      await until(async () => (await observer.reasons(team)).QuotaFull === 1002, 'a reason for each', 60_000);

      const plain = await submit(team, job({ queue: team.name }, { name: 'plain' }));
      expect(isParked(await plain.get())).toBe(false);
      await plain.untilRunning(1);
      await submit(team, onGpu('urgent', { priorityClassName: 'urgent' }));
      await until(async () => (await team.released()).some((name) => name.startsWith('urgent')), 'the urgent pod');
      await client.send({
        method: 'DELETE',
        path: jobsIn(team),
        body: { propagationPolicy: 'Background' },
        timeoutMs: 60_000,
      });
    },
  );
});

describe('a long line', () => {
  const cluster = useCluster();
  const ask = async (caller, ...args) =>
    JSON.parse((await runPodgate(cluster.plane, [...args, '-o', 'json', '-n', caller.name], caller.kubeconfig)).stdout);
  const list = async (caller) => (await ask(caller, 'list')).items;
  const why = async (caller, target) => (await ask(caller, 'why', target)).answers;
  const own = (name) => cluster.client.get(resourcePath('v1/configmaps', { namespace: podgateNamespace, name }));

  test("a tenant who is 500th in line and has no Event gets the administrator's answer, and nobody's name", async () => {
    const neighbour = await cluster.team({ namespaces: ['*'], quota: { cpu: 2 }, maxRuntime: '1h' });
    const tenant = await tenantOf(cluster, await cluster.namespace());
    await neighbour.submit('secret-running', { requests: { cpu: 2 } });
    await neighbour.untilReleased('secret-running');
    for (let i = 1; i < 500; i++) await neighbour.submit(`secret-${i}`);
    await tenant.submit('mine', { queue: neighbour.name });
    await cluster.setQueue(neighbour.name, { quota: { cpu: 1 } });
    await cluster.kubectl('delete', 'events', '--all', '-n', tenant.name);

    const isPresent = ([{ figures, startsBy }]) => figures === 'cpu: needs 1, 0 of 1 free' && startsBy;
    await until(async () => isPresent(await why(tenant, 'mine')), 'the present figures');
    const [told, seen] = await Promise.all([list(tenant), list({ name: tenant.name })]);
    expect(told).toMatchObject([{ name: 'mine', reason: 'QuotaFull', place: 500, startsBy: expect.any(String) }]);
    expect(told).toEqual(seen);

    const published = JSON.stringify([
      answersIn(await own(ANSWERS_CONFIGMAP)),
      (await own(STATUS_CONFIGMAP)).data['status.json'],
    ]);
    expect(published).toContain('QuotaFull');
    expect(published).not.toMatch(new RegExp(`secret|mine|"${tenant.name}"`));
    await neighbour.clear();
  });
});
