import { describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { job, jobSet, mpiJob, pyTorchJob, submit, useFrameworks } from '../support/frameworks/index.ts';
import * as make from '../support/manifests.ts';
import { useObserver } from '../support/observer.ts';
import { endless, gangIn, untilListed } from '../support/runs.ts';
import { PARKED, jobsIn, isParked, parkedIn } from '../support/parking.ts';

const cluster = useCluster({
  controllerManager: true,
  scheduler: true,
  kubelet: { defaultSeconds: Infinity },
  values: { kueueLabels: true },
});
useFrameworks(cluster);
const observer = useObserver(cluster);

const podgate = (team, ...args) => runPodgate(cluster.plane, [...args, '-n', team.name]);
const brief = { command: 'sleep 1' };

/** A queue that the pod `first` fills, and that lets no pod wait. */
async function fullTeam(cpu = 1, more = {}) {
  const team = await cluster.team({ quota: { cpu }, maxWaitingPods: 0, ...more });
  await team.submit('first', endless(cpu));
  await team.untilReleased('first');
  await observer.untilUsed(team, String(cpu));
  return team;
}

const untilWhy = (team, name, holds) =>
  until(async () => {
    const [answer] = JSON.parse((await podgate(team, 'why', name, '-o', 'json')).stdout).answers;
    return holds(answer) && answer;
  }, `an answer for ${name} with ${holds}`);
const untilReason = (team, name, reason) => untilWhy(team, name, (answer) => answer.reason === reason);

const apply = (team, manifest, fieldManager) =>
  cluster.client.request({
    method: 'PATCH',
    path: jobsIn(team, manifest.metadata.name),
    query: { fieldManager },
    contentType: 'application/apply-patch+yaml',
    body: manifest,
  });

describe.concurrent('a parked workload', () => {
  test.each([
    ['JobSet', jobSet],
    ['MPIJob', mpiJob],
    ['PyTorchJob', pyTorchJob],
  ])('of the kind %s starts in its turn, with its age', async (_, build) => {
    const team = await fullTeam(3);
    const run = await submit(team, build(gangIn(team)));
    const { metadata } = await run.get();
    await untilReason(team, 'run', 'QuotaFull');
    expect(await run.pods()).toEqual([]);
    await team.delete('first');
    const ages = (await run.untilRunning(3)).map((pod) => pod.metadata.annotations['podgate.dev/queued-at']);
    expect(Date.parse(ages.sort()[0])).toBeLessThan(Date.parse(metadata.creationTimestamp) + 1000);
    expect((await run.get()).metadata.annotations).not.toHaveProperty([PARKED]);
  });

  test('that is overdue keeps later work back, and preempts only once it has pods', async () => {
    const team = await cluster.team({ quota: { cpu: 3 }, maxWaitingPods: 0, backfillFor: '0s' });
    await team.submit('first', endless(2));
    await observer.untilUsed(team, '2');
    const quota = resourcePath('v1/resourcequotas', { namespace: team.name });
    const gang = await submit(team, job(gangIn(team, { priority: '5' }), { pods: 3 }));
    await untilReason(team, 'run', 'QuotaFull');
    await team.submit('small', endless());
    await untilReason(team, 'small', 'BehindEarlierWork');

    const refusing = await cluster.client.create(quota, { metadata: { name: 'none' }, spec: { hard: { pods: '2' } } });
    await cluster.client.mergePatch(`${quota}/none/status`, { status: { ...refusing.spec, used: { pods: '2' } } });
    await cluster.setQueue(team.name, { preemption: { lowerPriority: true } });
    await until(async () => !isParked(await gang.get()), 'the gang to be resumed');
    expect(await observer.victims(team)).toEqual([]);
    await cluster.client.delete(`${quota}/none`);
    await gang.untilRunning(3);
  });

  test('whose pods a LimitRange makes dearer stays within quota, and keeps nothing', async () => {
    const team = await fullTeam(3);
    const limits = [{ type: 'Container', defaultRequest: { cpu: '1' }, default: { cpu: '1' } }];
    await cluster.client.create(resourcePath('v1/limitranges', { namespace: team.name }), {
      metadata: { name: 'all' },
      spec: { limits },
    });
    const manifest = job(gangIn(team), { pods: 2 });
    manifest.spec.template.spec.containers.push({ name: 'helper', image: 'example.test/helper' });
    const run = await submit(team, manifest);
    await untilReason(team, 'run', 'QuotaFull');
    await team.delete('first');
    await run.untilWaiting(2);
    await untilReason(team, 'run', 'NeverFits');
    await observer.untilUsed(team, '0');
  });

  test('meets no conflict and no drift under server-side apply, and yields to its author', async () => {
    const team = await fullTeam();
    const manifest = job({ queue: team.name }, { suspend: false });
    expect(isParked(await apply(team, manifest, 'one'))).toBe(true);
    const before = await until(async () => {
      const stored = await cluster.client.get(jobsIn(team, 'run'));
      return stored.status.conditions && stored;
    });
    const again = await apply(team, manifest, 'one');
    expect([again.spec, again.metadata.annotations, again.metadata.generation]).toEqual([
      before.spec,
      before.metadata.annotations,
      before.metadata.generation,
    ]);
    expect(isParked(await apply(team, manifest, 'two'))).toBe(true);
    expect(isParked(await cluster.client.mergePatch(jobsIn(team, 'run'), { spec: { suspend: false } }))).toBe(true);

    const own = await apply(team, job({ queue: team.name }, { suspend: true }), 'one');
    expect([own.spec.suspend, PARKED in own.metadata.annotations]).toEqual([true, false]);
    await team.delete('first');
    await observer.untilUsed(team, '0');
    expect((await cluster.client.get(jobsIn(team, 'run'))).spec.suspend).toBe(true);
  });

  test('can be suspended by server-side apply after podgate has resumed it', async () => {
    const team = await fullTeam();
    await apply(team, job({ queue: team.name }), 'one');
    await team.delete('first');
    await until(async () => (await team.released()).some((name) => name.startsWith('run')), 'its pod');
    expect((await apply(team, job({ queue: team.name }, { suspend: true }), 'one')).spec.suspend).toBe(true);
  });

  test('can be edited, and is judged as it then is', async () => {
    const [team, other] = [await fullTeam(), await cluster.team()];
    await cluster.setQueue(other.name, { namespaces: [team.name] });
    const run = await submit(team, job({ queue: team.name }));
    await podgate(team, 'hold', 'job/run');
    await untilReason(team, 'run', 'Held');
    await run.edit({
      metadata: { labels: { 'podgate.dev/queue': other.name }, annotations: { 'podgate.dev/hold': 'false' } },
    });
    await run.untilRunning(1);
  });

  test('gets all of its activeDeadlineSeconds, however long it has waited', async () => {
    const team = await fullTeam(1, { maxWaitingPods: 100 });
    const run = await submit(team, job({ queue: team.name }, { activeDeadlineSeconds: 5 }));
    const createdAt = Date.parse((await run.get()).metadata.creationTimestamp);
    await until(() => Date.now() > createdAt + 7000, 'more than its deadline');
    const freedAt = Date.now();
    await team.delete('first');
    await run.untilRunning(1);
    const { lastTransitionTime } = await run.untilCondition('FailureTarget');
    expect(Date.parse(lastTransitionTime)).toBeGreaterThan(freedAt + 3900);
  });

  test('that came suspended for Kueue stays parked through a second apply, and then runs', async () => {
    const team = await fullTeam();
    const manifest = job({}, { suspend: true });
    manifest.metadata.labels['kueue.x-k8s.io/queue-name'] = team.name;
    for (const manager of ['one', 'one']) expect(isParked(await apply(team, manifest, manager))).toBe(true);
    await team.delete('first');
    await until(async () => (await team.released()).some((name) => name.startsWith('run')), 'its pod');
  });

  test("is made by a CronJob too, and takes a namespace's default queue", async () => {
    const team = await fullTeam();
    await cluster.kubectl('label', 'namespace', team.name, `podgate.dev/default-queue=${team.name}`);
    await cluster.client.create(resourcePath('batch/v1/cronjobs', { namespace: team.name }), make.cronJob({}));
    await until(async () =>
      isParked({
        spec: {},
        ...JSON.parse(
          await cluster.kubectl(
            'create',
            'job',
            'try',
            '--from=cronjob/run',
            '-n',
            team.name,
            '--dry-run=server',
            '-o',
            'json',
          ),
        ),
      }),
    );
    await cluster.kubectl('create', 'job', 'now', '--from=cronjob/run', '-n', team.name);
    expect(await untilListed(cluster, team, 'now', ({ reason }) => reason === 'QuotaFull')).toMatchObject({
      queue: team.name,
    });
    await team.delete('first');
    await until(async () => (await team.released()).some((name) => name.startsWith('now')), 'its pod');
  });

  test('is resumed and released by hand', async () => {
    const team = await fullTeam();
    const run = await submit(team, job(gangIn(team), { pods: 2, pod: { requests: { cpu: '500m' } } }));
    expect(await podgate(team, 'release', 'job/run', '--dry-run')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching('Would resume 1 workload'),
    });
    expect((await podgate(team, 'release', 'job/run')).stdout).toMatch(/Released 2 pods[^]*Resumed 1 workload/);
    await run.untilRunning(2);
  });
});

describe.concurrent('after', () => {
  const step = (team, name, after?, more = {}) =>
    submit(team, job({ queue: team.name, ...(after && { after }) }, { name, pod: brief, ...more }));

  test('runs a chain whose first is deleted as it succeeds', async () => {
    const team = await fullTeam();
    await step(team, 'a', undefined, { ttlSecondsAfterFinished: 0 });
    const [b, c] = [await step(team, 'b', 'job/a'), await step(team, 'c', 'job/a, job/b')];
    await untilReason(team, 'job/c', 'AwaitingWork');
    await team.delete('first');
    await c.untilCondition('Complete');
    expect((await c.status()).startTime >= (await b.status()).completionTime).toBe(true);
  });

  test('waits for a person when the first fails, and says which that was', async () => {
    const team = await cluster.team();
    const a = await step(team, 'a', undefined, { pod: {} });
    const b = await step(team, 'b', 'job/a');
    await cluster.kubelet.failPod((await a.untilRunning(1))[0]);
    await untilWhy(
      team,
      'job/b',
      ({ reason, figures }) => reason === 'DependencyFailed' && figures.includes('job/a has failed'),
    );
    await b.edit({ metadata: { annotations: { 'podgate.dev/after': null } } });
    await b.untilCondition('Complete');
  });

  test('outlasts the release of its whole queue by hand, but not its own', async () => {
    const team = await cluster.team();
    const late = await step(team, 'late', 'job/absent');
    const all = await podgate(team, 'release', '--queue', team.name);
    expect(all).toMatchObject({ code: 0, stderr: expect.stringMatching('stays parked: job/late in') });
    expect(all.stdout).not.toMatch('Resumed');
    expect((await podgate(team, 'release', 'job/late')).stdout).toMatch('Resumed 1 workload');
    await late.untilCondition('Complete');
  });

  test('names a cycle, and refuses what can never be met', async () => {
    const team = await cluster.team();
    await Promise.all([step(team, 'a', 'job/b'), step(team, 'b', 'job/a')]);
    await untilWhy(team, 'job/a', ({ figures }) => figures.includes('waits for this one in turn'));
    expect(await refusalOf(step(team, 'c', 'job/c'))).toMatch('names job/c itself');
    expect(await refusalOf(step(team, 'c', 'prepare'))).toMatch('as in "job/prepare, jobset/train"');
    expect(await refusalOf(step(team, 'c', 'deploy/web'))).toMatch('of a kind that podgate cannot see succeed');
    const deployments = resourcePath('apps/v1/deployments', { namespace: team.name });
    expect(
      await refusalOf(cluster.client.create(deployments, make.deployment({ queue: team.name, after: 'job/a' }))),
    ).toMatch('a Deployment is none');
  });
});

describe('with podgate disturbed', () => {
  test('a resumed Job whose pods are refused gives its quota back, and why says so', async () => {
    await cluster.setSettings({ replacementGrace: '1s' });
    const team = await fullTeam();
    await submit(team, job({ queue: team.name }, { pod: { runtimeClassName: 'absent' } }));
    await untilReason(team, 'job/run', 'QuotaFull');
    await team.submit('later', endless());
    await team.delete('first');
    await team.untilReleased('later');
    await untilWhy(team, 'job/run', ({ figures }) => /keeps no quota.*RuntimeClass "absent" not found/.test(figures));
    await cluster.setSettings({});
  });

  test(
    'parked work outlasts a restart at each step, and what is deleted meanwhile is forgotten',
    { timeout: 120_000 },
    async () => {
      const team = await fullTeam();
      const start = (name, keys = {}) =>
        submit(
          team,
          pyTorchJob({ queue: team.name, gang: 'true', ...keys }, { name, pod: { requests: { cpu: '300m' } } }),
        );
      const [gone, next, orphan] = [
        await start('gone'),
        await start('next'),
        await start('orphan', { after: 'pytorchjob/gone' }),
      ];
      await cluster.podgate.stop();
      await gone.delete();
      await cluster.podgate.startReplica();
      await untilReason(team, 'pytorchjob/orphan', 'DependencyFailed');
      await team.delete('first');
      await until(async () => !isParked(await next.get()), 'it to be resumed');
      await cluster.podgate.restart();
      await next.untilRunning(3);
      expect(isParked(await orphan.get())).toBe(true);
    },
  );

  test('uninstall leaves nothing parked, and resumes nothing else', async () => {
    cluster.renewAfterwards();
    const team = await fullTeam();
    const parked = await submit(team, job({ queue: team.name }));
    const own = await submit(team, job({ queue: team.name }, { name: 'own', suspend: true }));
    expect(await runPodgate(cluster.plane, ['uninstall', '--settle', '1'])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching('from parking'),
    });
    await parked.untilRunning(1);
    expect([(await own.get()).spec.suspend, await parkedIn(cluster, {})]).toEqual([true, []]);
  });
});
