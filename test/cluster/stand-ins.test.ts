import { describe, expect, test } from 'vitest';
import { addNode, nodePath } from '../../deploy/sandbox/nodes.ts';
import { podPath } from '../../deploy/sandbox/pods.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { refusalOf, until, useCluster } from '../support/cluster.ts';
import { jobSet, leaderWorkerSet, mpiJob, onSigterm, podTemplate, pyTorchJob } from '../support/frameworks/index.ts';
import { replicatedJob, submit, tfJob, useFrameworks } from '../support/frameworks/index.ts';

// What other tests rely on in the kubelet and the frameworks. podgate manages none of these pods.

const cluster = useCluster({ controllerManager: true, scheduler: true, kubelet: true });
useFrameworks(cluster);

const start = async (manifest) => submit(await cluster.namespace(), manifest);
const read = (pod) => cluster.client.find(podPath(pod));
const evict = (pod) => cluster.client.create(podPath(pod, 'eviction'), { metadata: { name: pod.metadata.name } });
const uncount = (pod) => cluster.client.mergePatch(podPath(pod), { metadata: { finalizers: null } });
const label = (key) => (pod) => pod.metadata.labels[key];
const uids = (pods) => pods.map(({ metadata }) => metadata.uid);
const condition = (object, type) => object.status.conditions.find((found) => found.type === type)?.status;
const jobsOf = async (run) =>
  cluster.client.list(resourcePath('batch/v1/jobs', { namespace: (await run.get()).metadata.namespace }));
const failed = {
  type: 'Failed',
  status: 'True',
  reason: 'Ended',
  message: '',
  lastTransitionTime: '2026-01-01T00:00:00Z',
};
const slow = (exitCode) => ({ command: onSigterm(exitCode, 2) });

async function untilReplaced(run, pod) {
  await until(async () => !uids(await run.pods()).includes(pod.metadata.uid));
  return run.untilRunning(3);
}

describe.concurrent('the kubelet', () => {
  /** A finalizer keeps the pod's last status readable. */
  async function runPod(options) {
    const team = await cluster.namespace();
    const metadata = { name: 'run', finalizers: ['example.test/keep'] };
    const pod = await team.create({ metadata, ...podTemplate({ restartPolicy: 'Never', ...options }) });
    await until(async () => (await read(pod)).status.phase !== 'Pending');
    return pod;
  }
  const endOf = (pod) =>
    until(async () => {
      const { phase, reason, containerStatuses } = (await read(pod)).status;
      return phase !== 'Running' && [reason ?? phase, containerStatuses[0].state.terminated.exitCode];
    });

  test.each([
    ['sleep 600', 'Failed', 143],
    [onSigterm(0, 0.2), 'Succeeded', 0],
    [onSigterm(3), 'Failed', 3],
    [onSigterm(0, 600), 'Failed', 137],
    ["trap '' TERM; sleep 600", 'Failed', 137],
  ])('an evicted `%s` ends as %s, with %i', async (command, ...end) => {
    const pod = await runPod({ command, terminationGracePeriodSeconds: 1 });
    await evict(pod);
    expect(await endOf(pod)).toEqual(end);
    expect(condition(await read(pod), 'DisruptionTarget')).toBe('True');
  });

  test('a pod fails at its deadline, even if it exits 0', async () => {
    const pod = await runPod({ command: onSigterm(0), activeDeadlineSeconds: 1 });
    expect(await endOf(pod)).toEqual(['DeadlineExceeded', 0]);
  });

  test('with OnFailure, the container restarts and the pod stays', async () => {
    const pod = await runPod({ command: 'sleep 0; exit 1', restartPolicy: 'OnFailure' });
    await until(async () => (await read(pod)).status.containerStatuses[0].restartCount >= 2);
    expect((await read(pod)).status.phase).toBe('Running');
  });

  test('a deleted pod hangs on a dead node, until the node is back', async () => {
    await addNode(cluster.client, 'frail', { taints: [{ key: 'frail', effect: 'NoSchedule' }] });
    const [leaving, staying] = [await runPod({ nodeName: 'frail' }), await runPod({ nodeName: 'frail' })];
    await cluster.kubelet.killNode('frail');
    await evict(leaving);
    const witness = await runPod({});
    await cluster.kubelet.failPod(witness, 7);
    expect(await endOf(witness)).toEqual(['Failed', 7]);
    const node = await cluster.client.get(nodePath('frail'));
    expect([condition(node, 'Ready'), node.spec.taints.length]).toEqual(['Unknown', 3]);
    expect([(await read(leaving)).status.phase, condition(await read(staying), 'Ready')]).toEqual(['Running', 'False']);

    await cluster.kubelet.reviveNode('frail');
    expect(await endOf(leaving)).toEqual(['Failed', 143]);
    expect(condition(await read(staying), 'Ready')).toBe('True');
  });
});

describe.concurrent('a JobSet', () => {
  const attempt = label('jobset.sigs.k8s.io/restart-attempt');

  test('makes all its pods again when one fails, and fails when no restart is left', async () => {
    const run = await start(jobSet({}, { failurePolicy: { maxRestarts: 1 } }));
    const first = await run.untilRunning(3);
    await cluster.kubelet.failPod(first[0]);
    const second = await run.untilRunning(3, first);
    expect(second.map(attempt)).toEqual(['1', '1', '1']);
    expect(second.map(label('jobset.sigs.k8s.io/jobset-uid'))).toEqual([run.uid, run.uid, run.uid]);
    await evict(second[0]);
    expect((await run.untilCondition('Failed')).reason).toBe('ReachedMaxRestarts');
    expect(await run.status()).toMatchObject({ restarts: 1, restartsCountTowardsMax: 1, terminalState: 'Failed' });
    await run.untilRunning(0);
  });

  test("completes if its evicted pods exit 0, unless they have lost their Job's finalizer", async () => {
    // With any other policy, a Job counts a pod that it sees terminating as failed.
    const workers = { pods: 3, pod: { command: onSigterm(0) }, job: { podReplacementPolicy: 'Failed' } };
    const run = await start(jobSet({}, { replicatedJobs: [replicatedJob('workers', workers)] }));
    const first = await run.untilRunning(3);
    for (const pod of first) await uncount(pod).then(evict);
    const second = await run.untilRunning(3, first);
    expect(second.map(attempt)).toEqual(['0', '0', '0']);
    await Promise.all(second.map(evict));
    await run.untilCondition('Completed');
  });

  test('is suspended at no cost, and only then takes a new template', async () => {
    const run = await start(jobSet());
    const first = await run.untilRunning(3);
    const { replicatedJobs } = (await run.get()).spec;
    for (const { template } of replicatedJobs) template.spec.template.metadata = { labels: { edited: 'yes' } };
    expect(await refusalOf(run.edit({ spec: { replicatedJobs } }))).toContain('field is immutable');
    await run.edit({ metadata: { annotations: { note: 'free' } }, spec: { suspend: true } });
    await Promise.all([run.untilCondition('Suspended'), run.untilNoPods()]);
    await run.edit({ spec: { suspend: false, replicatedJobs } });
    const second = await run.untilRunning(3, first);
    expect([...second.map(label('edited')), ...second.map(attempt)]).toEqual(['yes', 'yes', 'yes', '0', '0', '0']);
  });

  test('ends for good when its status says Failed', async () => {
    const run = await start(jobSet({}, { failurePolicy: { maxRestarts: 9 } }));
    await run.untilRunning(3);
    await run.editStatus({ conditions: [failed], terminalState: 'Failed' });
    await until(async () => (await jobsOf(run)).length === 0);
    expect(await run.pods()).toEqual([]);
  });

  test.each([
    ['dependsOn', {}, { dependsOn: [{ name: 'first', status: 'Ready' }] }],
    ['InOrder', { startupPolicy: { startupPolicyOrder: 'InOrder' } }, {}],
  ])('starts in stages with %s', async (_, spec, second) => {
    const pod = { schedulingGates: [{ name: 'example.test/wait' }] };
    const replicatedJobs = [replicatedJob('first', { pod }), replicatedJob('second', second)];
    const run = await start(jobSet({}, { replicatedJobs, ...spec }));
    await until(async () => (await run.status()).replicatedJobsStatus?.some(({ active }) => active));
    expect(await jobsOf(run)).toHaveLength(1);
    await cluster.client.mergePatch(podPath((await run.pods())[0]), { spec: { schedulingGates: null } });
    await run.untilRunning(2);
  });
});

describe.concurrent('a LeaderWorkerSet', () => {
  const key = (name) => `leaderworkerset.sigs.k8s.io/${name}`;
  const distinct = (name, pods) => [...new Set(pods.map(label(key(name))))];

  test.each([
    ['is evicted', evict],
    ['restarts', (pod) => cluster.kubelet.failPod(pod)],
  ])('makes a group again, with the same key, when a worker %s', async (_, harm) => {
    const run = await start(leaderWorkerSet({}, { pod: slow(0) }));
    const first = await run.untilRunning(3);
    expect(distinct('worker-index', first)).toEqual(['0', '1', '2']);
    await harm(first[2]);
    expect(distinct('group-key', [...first, ...(await run.untilRunning(3, first))])).toEqual([expect.any(String)]);
  });

  test('makes no worker before the leader is ready, with LeaderReady', async () => {
    const pod = { nodeSelector: { late: 'yes' }, tolerations: [{ key: 'late', operator: 'Exists' }] };
    const run = await start(leaderWorkerSet({}, { pod, startupPolicy: 'LeaderReady' }));
    await until(async () => (await run.status()).replicas === 1);
    expect(await run.pods()).toHaveLength(1);
    await addNode(cluster.client, 'late', { labels: { late: 'yes' }, taints: [{ key: 'late', effect: 'NoSchedule' }] });
    await run.untilRunning(3);
  });

  test('rolls to a new size, with the same keys and a new revision', async () => {
    const run = await start(leaderWorkerSet({}, { replicas: 2, size: 2 }));
    const first = await run.untilRunning(4);
    await run.edit({ spec: { leaderWorkerTemplate: { size: 3 } } });
    const second = await run.untilRunning(6, first);
    expect(distinct('group-key', second)).toEqual(distinct('group-key', first));
    expect(distinct('template-revision-hash', [...first, ...second])).toHaveLength(2);
    expect(second.map(({ metadata }) => metadata.annotations[key('size')])).toEqual(Array(6).fill('3'));
  });

  test('keeps its old group while the surge group cannot start', async () => {
    const rolloutStrategy = { type: 'RollingUpdate', rollingUpdateConfiguration: { maxSurge: 1, maxUnavailable: 0 } };
    const run = await start(leaderWorkerSet({}, { size: 2, rolloutStrategy }));
    const first = await run.untilRunning(2);
    const workerTemplate = podTemplate({ schedulingGates: [{ name: 'example.test/wait' }] });
    await run.edit({ spec: { leaderWorkerTemplate: { workerTemplate } } });
    await run.untilRunning(3);
    await until(async () => (await run.pods()).length === 4);
    expect(uids(await run.running()).slice(0, 2)).toEqual(uids(first));
    await until(async () => {
      for (const pod of (await run.pods()).filter(({ spec }) => spec.schedulingGates))
        await cluster.client.mergePatch(podPath(pod), { spec: { schedulingGates: null } });
      return (await run.pods()).length === 2 && (await run.holds('Available'));
    });
    expect(distinct('group-index', await run.untilRunning(2, first))).toEqual(['0']);
  });
});

describe.concurrent('an MPIJob', () => {
  test('replaces a missing worker but not a failed one, and succeeds with its launcher', async () => {
    const options = {
      pod: slow(0),
      launcherCreationPolicy: 'WaitForWorkersReady',
      runPolicy: { cleanPodPolicy: 'All' },
    };
    const run = await start(mpiJob({}, options));
    const [launcher, evicted, broken] = await run.untilRunning(3);
    await evict(evicted);
    await untilReplaced(run, evicted);
    await cluster.kubelet.failPod(broken);
    await until(async () => (await run.status()).replicaStatuses.Worker.failed === 1);
    await evict(launcher);
    expect(uids(await run.pods())).toContain(broken.metadata.uid);
    await Promise.all([run.untilCondition('Succeeded'), run.untilNoPods()]);
  });

  test('counts neither a suspension nor an eviction without the finalizer, but fails by a plain one', async () => {
    const run = await start(mpiJob({}, { restartPolicy: 'Never', runPolicy: { backoffLimit: 0 } }));
    const first = await run.untilRunning(3);
    await run.edit({ spec: { runPolicy: { suspend: true } } });
    await Promise.all([run.untilCondition('Suspended'), run.untilNoPods()]);
    await run.edit({ spec: { runPolicy: { suspend: false } } });
    const second = await run.untilRunning(3, first);
    for (const pod of second) await uncount(pod).then(evict);
    const [launcher] = await run.untilRunning(3, second);
    await evict(launcher);
    expect((await run.untilCondition('Failed')).reason).toContain('BackoffLimitExceeded');
    expect((await run.status()).replicaStatuses.Launcher.failed).toBe(1);
    expect(await run.running()).toHaveLength(2);
  });

  test('leaves its launcher running when its status says Failed', async () => {
    const run = await start(mpiJob({}, { runPolicy: { cleanPodPolicy: 'Running' } }));
    const [launcher] = await run.untilRunning(3);
    await run.editStatus({ conditions: [failed], completionTime: failed.lastTransitionTime });
    expect(uids(await run.untilRunning(1))).toEqual(uids([launcher]));
  });
});

describe.concurrent("Kubeflow's v1 kinds", () => {
  test.each([
    ['PyTorchJob', 'Never', pyTorchJob],
    ['TFJob', 'OnFailure', tfJob],
  ])('a terminating pod fails a %s with %s, and the others keep running', async (_, restartPolicy, build) => {
    const run = await start(build({}, { restartPolicy, pod: { command: onSigterm(0, 600) } }));
    await evict((await run.untilRunning(3))[2]);
    await run.untilCondition('Failed');
    expect(await run.running()).toHaveLength(2);
  });

  test('a PyTorchJob makes a timed-out pod again, and only restarts of containers reach its backoffLimit', async () => {
    const run = await start(pyTorchJob({}, { runPolicy: { backoffLimit: 1 } }));
    const [master, worker] = await run.untilRunning(3);
    await cluster.client.mergePatch(podPath(worker), { spec: { activeDeadlineSeconds: 1 } });
    await untilReplaced(run, worker);
    expect(await run.holds('Failed')).toBe(false);
    await cluster.kubelet.failPod(master);
    await run.untilCondition('Failed');
  });

  test('a TFJob is suspended at no cost, and a lowered deadline ends it', async () => {
    const run = await start(tfJob({}, { pod: slow(0) }));
    const first = await run.untilRunning(3);
    await run.edit({ spec: { runPolicy: { suspend: true } } });
    await Promise.all([run.untilCondition('Suspended'), run.untilNoPods()]);
    await run.edit({ spec: { runPolicy: { suspend: false } } });
    await run.untilRunning(3, first);
    await run.untilCondition('Running');
    await run.edit({ spec: { runPolicy: { activeDeadlineSeconds: 0, cleanPodPolicy: 'Running' } } });
    await Promise.all([run.untilCondition('Failed'), run.untilNoPods()]);
  });

  test('a TFJob fails if it is resumed while its pods terminate', async () => {
    const run = await start(tfJob({}, { pod: { command: onSigterm(0, 600) } }));
    await run.untilRunning(3);
    await run.edit({ spec: { runPolicy: { suspend: true } } });
    await run.untilCondition('Suspended');
    await run.edit({ spec: { runPolicy: { suspend: false } } });
    await run.untilCondition('Failed');
  });
});
