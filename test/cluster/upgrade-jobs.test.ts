import { expect, test } from 'vitest';
import { startKubelet } from '../../deploy/sandbox/kubelet.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { groupId, isGated, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { startJobController } from '../support/job-controller.ts';
import { fixturesOf, restore, settle } from '../support/upgrade.ts';

// The Jobs of version 2 go on under the real Job controller.

const cluster = useCluster({ replicas: 0, scheduler: true });
const eventually = (read) => expect.poll(read, { timeout: 30_000 });
let old, kubelet;
let line, preempting, halfway;

const getJob = (team, name) => cluster.client.get(resourcePath('batch/v1/jobs', { namespace: team.name, name }));
const podsOf = (team, name) => cluster.client.list(team.path(), { labelSelector: `job-name=${name}` });
const isRunning = ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp;
const runningJobs = async (team) =>
  (await team.list()).filter(isRunning).map(({ metadata }) => metadata.labels['job-name']);

async function podgate(...args) {
  const result = await runPodgate(cluster.plane, args);
  expect(result.code, result.stderr).toBe(0);
  return result.stdout;
}

function untilJobIs(team, name, type) {
  const holds = (job) => job.status.conditions?.some((found) => found.type === type && found.status === 'True') && job;
  return until(async () => holds(await getJob(team, name)), `${name} to be ${type}`);
}

/** Waits until this Job alone runs in its queue, lets its pods succeed, and returns them. */
async function runToCompletion(team, name, length = 1) {
  await eventually(() => runningJobs(team)).toEqual(Array.from({ length }, () => name));
  const pods = (await podsOf(team, name)).filter(isRunning);
  for (const pod of pods) await kubelet.failPod(pod, 0);
  const { status } = await untilJobIs(team, name, 'Complete');
  expect([status.succeeded, status.failed ?? 0]).toEqual([length, 0]);
  return pods;
}

/** Its pods exit with 0 on SIGTERM, and one failure would end it. */
async function expectGangToComeBack(team) {
  await team.untilReleased('preemptor');
  await eventually(async () => {
    const { succeeded = 0, failed = 0 } = (await getJob(team, 'train')).status;
    return { succeeded, failed, gated: (await podsOf(team, 'train')).map(isGated) };
  }).toEqual({ succeeded: 0, failed: 0, gated: [true, true] });
  const { spec } = await getJob(team, 'train');
  expect(spec.podFailurePolicy.rules).toMatchObject([{ action: 'Ignore' }]);

  await team.delete('preemptor');
  await runToCompletion(team, 'train', 2);
}

cluster.setUp(async () => {
  old = fixturesOf(2);
  [line, preempting, halfway] = ['line', 'preempting', 'halfway'].map((name) => new Team(cluster.client, name));
  await restore(cluster, old);
  await startJobController(cluster.plane);
  await cluster.podgate.startReplica();
  // The victim that version 2 evicted is still shutting down when the new leader takes over.
  await until(
    async () => (await podsOf(halfway, 'train')).every(({ metadata }) => metadata.deletionTimestamp),
    'the second eviction',
  );
  // Its Job still counts that one, and ignores only a failure. So it is killed, as at the end of its grace period.
  const counted = (await podsOf(halfway, 'train')).filter(({ metadata }) => metadata.finalizers);
  expect(counted).toHaveLength(1);
  await halfway.fail(counted[0].metadata.name);
  await settle(cluster);
  kubelet = await startKubelet(cluster.plane, { defaultSeconds: Infinity });
});

test('a Job can be edited, and its manifest applied again, with no change to its spec', async () => {
  await cluster.renew();
  for (const { metadata } of old.jobs) {
    const { name, namespace, annotations } = metadata;
    const team = new Team(cluster.client, namespace);
    const before = await getJob(team, name);
    const manifest = annotations['kubectl.kubernetes.io/last-applied-configuration'];
    await cluster.kubectl('apply', '--filename', cluster.plane.workspace.write('job.json', manifest));
    await cluster.kubectl('label', '--namespace', namespace, `job/${name}`, 'edited=true');
    const after = await getJob(team, name);
    expect(after.spec, name).toEqual(before.spec);
    expect(after.metadata.annotations, name).toMatchObject(annotations);
  }
});

// The id comes from the Job's UID, which a restored Job does not keep. So this pod names the recorded one.
test("a gang's next pod gets the group id of its old ones", async () => {
  const recorded = old.pods.find(({ metadata }) => metadata.namespace === preempting.name);
  const { labels, ownerReferences } = recorded.metadata;
  const pod = preempting.pod('next', { groupSize: 2, metadata: { labels, ownerReferences } });
  expect(groupId(await cluster.client.create(preempting.path(), pod, { dryRun: 'All' }))).toBe(groupId(recorded));
});

test('a Job with the added podFailurePolicy runs on, is preempted, and comes back with nothing counted', async () => {
  expect(await runningJobs(preempting)).toEqual(['train', 'train']);
  await preempting.submit('preemptor', { requests: { cpu: 2 }, priority: 9 });
  await expectGangToComeBack(preempting);
});

test('a Job that was half evicted comes back whole, with nothing counted', async () => {
  await expectGangToComeBack(halfway);
});

async function expectLimitToEndRunningJob() {
  const [{ metadata, spec }] = await podsOf(line, 'limited');
  expect(spec.activeDeadlineSeconds).toBe(2 * 3600);
  const startTime = new Date(Date.now() - 1000 * spec.activeDeadlineSeconds).toISOString();
  await cluster.client.mergePatch(line.path(metadata.name, 'status'), { status: { startTime } });
  await untilJobIs(line, 'limited', 'Failed');
}

async function expectPrioritiesAndLimits() {
  await runToCompletion(line, 'bumped');
  await runToCompletion(line, 'created-urgent');
  const [pod] = await runToCompletion(line, 'plain');
  expect(pod.spec.activeDeadlineSeconds).toBe(3600);
}

async function expectToWaitForUnhold(name) {
  const target = [`job/${name}`, '--namespace', line.name];
  await settle(cluster);
  expect((await podsOf(line, name)).map(isGated)).toEqual([true]);
  expect(await podgate('why', ...target)).toContain('Held');
  expect(await podgate('unhold', ...target)).toContain('podgate.dev/hold: false');
  await eventually(() => runningJobs(line)).toEqual([name]);

  // The template of a Job that was created on hold still has the annotation, and so has each new pod.
  const [{ metadata }] = await podsOf(line, name);
  await podgate('evict', '--queue', line.name);
  await until(async () => !(await cluster.client.find(line.path(metadata.name))), 'the evicted pod to go');
  await runToCompletion(line, name);
}

test('a line of Jobs keeps its run limits, priorities, holds and suspensions', async () => {
  await expectLimitToEndRunningJob();
  await expectPrioritiesAndLimits();
  for (const name of ['held', 'created-held']) await expectToWaitForUnhold(name);
  expect((await getJob(line, 'suspended')).spec.suspend).toBe(true);
  await cluster.kubectl('patch', '--namespace', line.name, 'job/suspended', '--patch', '{"spec":{"suspend":false}}');
  await runToCompletion(line, 'suspended');
});

test('none of this logs a warning', () => {
  expect(cluster.problems()).toEqual([]);
});
