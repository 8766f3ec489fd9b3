import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { resourcePath } from '../../server/kube/paths.ts';
import { groupId, isGated, until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';

const cluster = useCluster({ scheduler: true, controllerManager: true, kubelet: { defaultSeconds: Infinity } });
const { settle, waiting, warnings, untilUsed } = useObserver(cluster);

const queues = {
  job: { quota: { cpu: 2 } },
  waves: { quota: { cpu: 4 } },
  cron: { quota: { cpu: 2 } },
  sweep: { quota: { cpu: 10 }, preemption: { lowerPriority: true } },
  surging: { quota: { cpu: 3 }, rolloutSurge: { cpu: 1 } },
  blocked: { quota: { cpu: 3 } },
  scaled: { quota: { cpu: 3 } },
  moved: { quota: { cpu: 2 } },
  parallel: { quota: { cpu: 3 } },
  drivers: { quota: { cpu: 4 } },
  failing: { quota: { cpu: 4 } },
  greedy: { quota: { cpu: 4 } },
};
const teams = {};

// The tests run at once and share one policy, so every queue is made first and only one test edits it.
beforeAll(async () => {
  for (const [name, queue] of Object.entries(queues)) teams[name] = await cluster.team(queue);
  await cluster.setQueue('elsewhere', { namespaces: [teams.moved.name], quota: { cpu: 1 } });
});

const gang = { 'podgate.dev/gang': 'true' };
const selector = { matchLabels: { app: 'work' } };

function template({ image = 'example.test/work:1', ...spec } = {}) {
  const containers = [{ name: 'main', image, resources: { requests: { cpu: 1 } } }];
  return { metadata: { labels: selector.matchLabels }, spec: { containers, ...spec } };
}

const jobSpec = (parallelism, completions, pod = {}) => ({
  parallelism,
  completions,
  template: template({ restartPolicy: 'Never', ...pod }),
});

/** Applies a workload named `work`. Only its own metadata names the queue. */
async function apply(team, kind, spec, { queue = team.name, annotations } = {}) {
  const apiVersion = kind.endsWith('Job') ? 'batch/v1' : 'apps/v1';
  const metadata = { name: 'work', namespace: team.name, labels: { 'podgate.dev/queue': queue }, annotations };
  const file = cluster.plane.workspace.path(`${team.name}.yaml`);
  await writeFile(file, stringify({ apiVersion, kind, metadata, spec }, { aliasDuplicateObjects: false }));
  await cluster.kubectl('apply', '--filename', file);
}

const kubectl = (team, ...args) => cluster.kubectl('--namespace', team.name, ...args);
const all = (team, resource) => cluster.client.list(resourcePath(resource, { namespace: team.name }));
const namesOf = (pods) => pods.map(({ metadata }) => metadata.name).sort();
const isRunning = ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp;

/** Waits until exactly `count` pods match, and returns them. */
function untilPods(team, count, matches) {
  return until(
    async () => {
      const pods = (await team.list()).filter(matches);
      return pods.length === count && pods;
    },
    `${count} pods in ${team.name} for which ${matches.name || matches}`,
  );
}

async function finishRunning(team, count) {
  for (const name of namesOf(await untilPods(team, count, isRunning))) await team.finish(name);
}

async function completedJob(team) {
  const isComplete = ({ status }) => status.conditions?.some(({ type }) => type === 'Complete');
  return until(async () => (await all(team, 'batch/v1/jobs')).find(isComplete), `the Job in ${team.name} to complete`);
}

/** Waits until the controller has acted on the latest spec and all `replicas` are new and ready. */
function rolledOut(team, resource, replicas) {
  return until(async () => {
    const [{ metadata, status }] = await all(team, resource);
    const counts = [status.replicas, status.updatedReplicas, status.readyReplicas];
    return status.observedGeneration === metadata.generation && counts.every((count = 0) => count === replicas);
  }, `${replicas} ready replicas in ${team.name}`);
}

async function remove(team, kind) {
  await kubectl(team, 'delete', kind, 'work');
  await untilPods(team, 0, Boolean);
}

describe.concurrent('with the real controllers', () => {
  test('a Job of 2,000 completions with the default backoffLimit goes on when eight of its pods are preempted', async () => {
    const team = teams.sweep;
    await apply(team, 'Job', jobSpec(10, 2000));
    await untilPods(team, 10, isRunning);
    await team.submit('urgent', { priority: 9, requests: { cpu: 8 } });
    await team.untilReleased('urgent');
    await apply(team, 'Job', jobSpec(10, 2000));
    // A success ends the controller's delay before replacements.
    const survivors = await untilPods(team, 2, (pod) => isRunning(pod) && pod.metadata.name !== 'urgent');
    for (const name of namesOf(survivors)) await team.finish(name);
    const { status } = await until(async () =>
      (await all(team, 'batch/v1/jobs')).find(({ status }) => status.succeeded === 2),
    );
    expect([status.failed, status.conditions]).toEqual([undefined, undefined]);
    await untilPods(team, 3, isRunning);
  });

  test('a gang Job of 4 at a time and 10 completions finishes: the last two do not wait for four', async () => {
    const team = teams.waves;
    await team.submit('lone');
    await untilPods(team, 1, isRunning);
    await apply(team, 'Job', jobSpec(4, 10), { annotations: gang });
    await untilPods(team, 4, isGated);
    expect(await waiting(team)).toHaveLength(4);
    await team.finish('lone');
    await finishRunning(team, 4);

    // With the earlier pods gone, only the Job knows that two completions are left.
    const second = namesOf(await untilPods(team, 4, isRunning));
    await cluster.setQueue(team.name, { paused: true });
    for (const name of second) await team.finish(name);
    await untilPods(team, 2, isGated);
    await kubectl(team, 'delete', 'pods', '--field-selector', 'status.phase=Succeeded');
    await cluster.setQueue(team.name, { paused: false });
    await finishRunning(team, 2);
    expect((await completedJob(team)).status.succeeded).toBe(10);
  });

  test('a labelled Job runs within its quota, and can be applied again', async () => {
    const team = teams.job;
    await apply(team, 'Job', jobSpec(3, 3));
    await untilPods(team, 3, Boolean);
    expect(await waiting(team)).toHaveLength(1);
    await apply(team, 'Job', jobSpec(3, 3));
    await finishRunning(team, 2);
    await finishRunning(team, 1);
    expect((await completedJob(team)).status.succeeded).toBe(3);
  });

  test("a gang CronJob's indexed Job starts as one group and completes", async () => {
    const team = teams.cron;
    await team.submit('lone');
    await untilPods(team, 1, isRunning);
    const jobTemplate = { spec: { ...jobSpec(2, 2), completionMode: 'Indexed' } };
    await apply(team, 'CronJob', { schedule: '@yearly', jobTemplate }, { annotations: gang });
    // A missed run is due at once.
    const path = resourcePath('batch/v1/cronjobs', { namespace: team.name, name: 'work', subresource: 'status' });
    await cluster.client.mergePatch(path, { status: { lastScheduleTime: new Date(Date.now() - 400 * 86_400_000) } });

    const pods = await untilPods(team, 2, isGated);
    expect(groupId(pods[0])).toBe(groupId(pods[1]));
    expect(await waiting(team)).toEqual(namesOf(pods));
    await team.finish('lone');
    await finishRunning(team, 2);
    expect((await completedJob(team)).status.succeeded).toBe(2);
  });

  const deployment = (replicas, image) => ({ replicas, selector, template: template({ image }) });
  const deployments = 'apps/v1/deployments';

  test('a Deployment at full quota rolls with rolloutSurge, and other work gains nothing by it', async () => {
    const team = teams.surging;
    await apply(team, 'Deployment', deployment(3));
    await rolledOut(team, deployments, 3);
    await team.submit('other', { priority: 9 });
    await apply(team, 'Deployment', deployment(3, 'example.test/work:2'));
    await rolledOut(team, deployments, 3);
    expect(await waiting(team)).toEqual(['other']);
    await kubectl(team, 'delete', 'deployment', 'work');
    await team.untilReleased('other');
    await untilUsed(team, '1');
  });

  test('without rolloutSurge it shows RolloutBlocked, and rolls once a replica may be unavailable', async () => {
    const team = teams.blocked;
    await apply(team, 'Deployment', deployment(3));
    await rolledOut(team, deployments, 3);
    const next = deployment(3, 'example.test/work:2');
    await apply(team, 'Deployment', next);
    const [{ metadata }] = await untilPods(team, 1, isGated);
    expect(await waiting(team)).toEqual([metadata.name]);
    const { labels, ownerReferences } = metadata;
    expect(await warnings(team, { metadata: { labels, ownerReferences } })).toMatch(/RolloutBlocked.*rolloutSurge/);

    await apply(team, 'Deployment', { ...next, strategy: { rollingUpdate: { maxUnavailable: 1 } } });
    await rolledOut(team, deployments, 3);
    await remove(team, 'deployment');
  });

  test('a Deployment makes one ReplicaSet, and no more when it is applied again or scaled', async () => {
    const team = teams.scaled;
    await apply(team, 'Deployment', deployment(2));
    await rolledOut(team, deployments, 2);
    const first = namesOf(await team.list());
    await apply(team, 'Deployment', deployment(2));
    await apply(team, 'Deployment', deployment(3));
    await rolledOut(team, deployments, 3);
    await kubectl(team, 'scale', 'deployment', 'work', '--replicas', '4');
    await untilPods(team, 4, Boolean);
    expect(await waiting(team)).toHaveLength(1);
    expect(await team.released()).toEqual(expect.arrayContaining(first));
    expect(await all(team, 'apps/v1/replicasets')).toHaveLength(1);
    await remove(team, 'deployment');
  });

  const statefulSet = (replicas) => ({ ...deployment(replicas), serviceName: 'work' });
  const statefulSets = 'apps/v1/statefulsets';

  test('a StatefulSet goes to 0 replicas, moves to another queue and comes back there', async () => {
    const team = teams.moved;
    await apply(team, 'StatefulSet', statefulSet(2));
    await rolledOut(team, statefulSets, 2);
    await apply(team, 'StatefulSet', statefulSet(0));
    await untilPods(team, 0, Boolean);
    await apply(team, 'StatefulSet', statefulSet(0), { queue: 'elsewhere' });
    await apply(team, 'StatefulSet', statefulSet(2), { queue: 'elsewhere' });
    const pods = await untilPods(team, 2, Boolean);
    expect(pods.map(({ metadata }) => metadata.labels['podgate.dev/queue'])).toEqual(['elsewhere', 'elsewhere']);
    expect(await waiting(team)).toEqual(['work-1']);
    await remove(team, 'statefulset');
  });

  test('a parallel gang StatefulSet starts whole, and a lost pod rejoins its group', async () => {
    const team = teams.parallel;
    await team.submit('lone');
    await untilPods(team, 1, isRunning);
    await apply(team, 'StatefulSet', { ...statefulSet(3), podManagementPolicy: 'Parallel' }, { annotations: gang });
    await untilPods(team, 3, isGated);
    expect(await waiting(team)).toEqual(['work-0', 'work-1', 'work-2']);
    await team.finish('lone');
    await rolledOut(team, statefulSets, 3);

    const lost = await team.get('work-1');
    await team.delete('work-1');
    const pods = await untilPods(team, 3, (pod) => isRunning(pod) && pod.metadata.uid !== lost.metadata.uid);
    expect(pods.map(groupId)).toEqual(Array(3).fill(groupId(lost)));
    await team.delete('lone');
    await remove(team, 'statefulset');
  });
});

describe.concurrent('a driver that reserves quota for its executors', () => {
  const member = (app, reserve) => ({
    labels: { 'spark-app-selector': app },
    annotations: { 'podgate.dev/group-by': 'spark-app-selector', 'podgate.dev/reserve': reserve },
  });

  test('four drivers that each reserve 3 of 4 CPUs run one at a time, and all finish', async () => {
    const team = teams.drivers;
    const apps = ['a', 'b', 'c', 'd'];
    for (const app of apps) await team.submit(app, member(app, 'cpu=3'));
    for (const [index, app] of apps.entries()) {
      await team.untilReleased(app);
      for (const executor of [1, 2]) await team.submit(`${app}-${executor}`, member(app));
      const running = namesOf(await untilPods(team, 3, isRunning));
      expect(running).toEqual([app, `${app}-1`, `${app}-2`]);
      expect(await waiting(team)).toEqual(apps.slice(index + 1));
      for (const name of running.reverse()) await team.finish(name);
    }
    await untilUsed(team, '0');
  });

  test("a failed driver's reservation ends though its pod stays", async () => {
    const team = teams.failing;
    for (const app of ['a', 'b']) await team.submit(app, member(app, 'cpu=3'));
    await untilPods(team, 1, isRunning);
    expect(await waiting(team)).toEqual(['b']);
    await team.fail('a');
    await settle();
    expect(await team.released()).toEqual(['a', 'b']);
    await untilUsed(team, '3');
  });

  test('a newcomer to a running group waits if it reserves more than the quota', async () => {
    const team = teams.greedy;
    await team.submit('small', member('a'));
    await team.untilReleased('small');
    await team.submit('newcomer', member('a', 'cpu=5'));
    expect(await waiting(team)).toEqual(['newcomer']);
    await untilUsed(team, '1');
  });
});

test('the example Jobs get their queue and their size from their own metadata', async () => {
  const team = await cluster.namespace();
  await cluster.setQueue('batch', { namespaces: [team.name], quota: { cpu: 4 } });
  await kubectl(team, 'create', '--filename', resolve('deploy/examples/group.yaml'));
  const members = await untilPods(team, 3, isRunning);
  expect(new Set(members.map(groupId)).size).toBe(1);
  await kubectl(team, 'create', '--filename', resolve('deploy/examples/job.yaml'));
  const pods = await untilPods(team, 9, Boolean);
  expect(pods.map(({ metadata }) => metadata.labels['podgate.dev/queue'])).toEqual(Array(9).fill('batch'));
});

test('none of this logs a warning', () => {
  expect(cluster.problems()).toEqual([]);
});

test.each([
  ['a gang without the queue label', {}, { 'podgate.dev/gang': 'true' }, 'only where the pods are queued'],
  ['a group-size that its Job cannot reach', undefined, { 'podgate.dev/group-size': '4' }, '[GangDeadlock]'],
])('%s is denied', async (_, labels, annotations, cause) => {
  const team = await cluster.team();
  const metadata = {
    name: 'job',
    annotations,
    labels: { app: 'x', ...(labels ?? { 'podgate.dev/queue': team.name }) },
  };
  const spec = { parallelism: 2, template: { spec: team.pod('any').spec } };
  const created = cluster.client.create(`/apis/batch/v1/namespaces/${team.name}/jobs`, { metadata, spec });
  await expect(created).rejects.toThrow(cause);
});
