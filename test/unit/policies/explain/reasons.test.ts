import { expect, test, vi } from 'vitest';
import { forecast, forecastGated } from '../../../../policies/explain/forecast.ts';
import { explainer } from '../../../../policies/explain/reasons.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { Queue } from '../../../../policies/quota/queue.ts';
import { REASONS, describeWait } from '../../../../policies/published/reasons.ts';
import { given, nodeOf, parent, podOf, policyOf, queue, revision } from '../../../support/engine.ts';
import { WorkloadStory } from '../../../support/workload-story.ts';
import { controlledBy } from '../../../support/workload-manifests.ts';

const one = { cpu: 1 };
const small = (more) => given(queue('q', { cpu: 2 }, more));
const refusing = (id) =>
  Object.assign(small(), { intercept: (pod) => pod === id && { kind: 'refused', message: 'no entry' } });

/** The pod's Job comes after one with this status. */
function dependant(status = {}) {
  const jobNamed = (name, annotations) => ({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { namespace: 'team', name, uid: name, annotations },
  });
  const [own, pod] = [jobNamed('own', { 'podgate.dev/after': 'job/first' }), podOf('q/p', one)];
  pod.metadata.ownerReferences = controlledBy(own);
  return new WorkloadStory(policyOf(queue('q', one)))
    .store(jobNamed('first', {}), { status })
    .store(own)
    .create('q/p', pod);
}

/** Each story leaves the pod `q/p` waiting. Time starts at 2030-01-01T00:00:00Z. */
const CASES = [
  [
    'Incomplete: 1 of 3 members. The group holds no quota until it has 2 more.',
    () => small().submit('q/p', one, { group: 'g', groupSize: 3 }),
  ],
  [
    'OtherGate: the pod also has the gate example.com/data. Its controller must remove it, or ignoreGates list it.',
    () => small().submit('q/p', one, { gates: ['example.com/data'] }),
  ],
  [
    'QuotaFull: cpu: needs 2, 0.5 of 2 free. It runs when enough running work ends, or the quota is raised.',
    () => small().submit('q/a', { cpu: 1.5 }).submit('q/p', { cpu: 2 }),
  ],
  [
    'BehindEarlierWork: earlier work has waited since 2030-01-01T00:00:00Z (cpu: needs 2, 1 of 2 free). It runs after that work, or with a higher priority.',
    () => small().submit('q/a', one).submit('q/b', { cpu: 2 }).wait('11m').submit('q/p', one),
  ],
  [
    'NeverFits: cpu: needs 3, the queue can hold 2. Request less, or have the quota raised.',
    () => small().submit('q/p', { cpu: 3 }),
  ],
  [
    'NoMatchingFlavor: its nodeSelector or affinity rules out every flavor (arm). Loosen them, or use a queue with other flavors.',
    () =>
      given(
        { flavors: { arm: { nodeLabels: { arch: 'arm' } } } },
        queue('q', {}, { flavors: [{ name: 'arm', quota: one }] }),
      ).submit('q/p', one, { spec: { nodeSelector: { arch: 'x86' } } }),
  ],
  ['QueuePaused: queue "q" is paused. An operator must resume it.', () => small({ paused: true }).submit('q/p', one)],
  [
    'UnknownQueue: the policy has no queue "q". Add it, or change the label podgate.dev/queue.',
    () => given(queue('other', one)).submit('q/p', one),
  ],
  [
    'UnknownQueue: queue "q" is a parent. Change the label podgate.dev/queue to one of its leaves.',
    () => given(parent('q'), queue('leaf', one, { parent: 'q' })).submit('q/p', one),
  ],
  [
    'NamespaceNotAllowed: its namespace may not use queue "q". Allow it in the policy, or change the label podgate.dev/queue.',
    () => small({ namespaces: ['other'] }).submit('q/p', one),
  ],
  [
    'NoPolicy: no valid policy is in force. An operator must apply ConfigMap podgate-policy.',
    () => given().submit('q/p', one),
  ],
  [
    'AwaitingVictims: evicted pods still hold its quota (cpu: needs 1). It runs when they are gone.',
    () =>
      small({ preemption: { lowerPriority: true } })
        .submit('q/a', { cpu: 2 })
        .submit('q/p', one, { priority: 5 }),
  ],
  [
    'Backoff: its group lost its reservation or timed out at its start (try 1). podgate tries again at 2030-01-01T00:01:01Z.',
    () =>
      small({ startTimeout: { after: '1m', evict: true } })
        .submit('q/a', one, { group: 'g' })
        .wait('1m')
        .delete('q/a')
        .submit('q/p', one, { group: 'g' }),
  ],
  [
    "RolloutBlocked: its Deployment's old pods hold the quota (cpu: needs 1, 0 of 2 free). Raise the queue's rolloutSurge, or the Deployment's maxUnavailable.",
    () => small().submit('q/a', { cpu: 2 }, revision('a')).submit('q/p', one, revision('b')),
  ],
  [
    'ReleaseRefused: the API server refused the release: no entry. Remove that cause. podgate tries again at 2030-01-01T00:00:01Z.',
    () => refusing('q/p').submit('q/p', one),
  ],
  [
    'Releasing: its release was sent, and the API server has not confirmed it. podgate sends it again for two minutes. After that, or after a hold or a pause, it waits a minute for the outcome and decides afresh.',
    () => Object.assign(small(), { intercept: () => ({ kind: 'unknown' }) }).submit('q/p', one),
  ],
  [
    "PreemptionBlocked: it could preempt, but podgate cannot list PodDisruptionBudgets, so it evicts nobody. It runs when enough running work ends, or an operator mends the fault that podgate's log names.",
    () =>
      small({ preemption: { lowerPriority: true } })
        .set({ kind: 'disruptionBudgetsKnown', known: false })
        .submit('q/a', { cpu: 2 })
        .submit('q/p', one, { priority: 5 }),
  ],
  [
    'NoRoom: the nodes have room for 0 of 1 (of 1 node: 1 with too little cpu). It runs when enough work on those nodes ends.',
    () => small({ placement: true }).addNodes(nodeOf('n', one)).submit('q/a', one).submit('q/p', one),
  ],
  [
    'NoSuchNodes: even when empty, the nodes have room for 0 of 1 (of 1 node: 1 with too little cpu). Ask for less, or for other nodes, or have nodes added.',
    () => small({ placement: true }).addNodes(nodeOf('n', one)).submit('q/p', { cpu: 2 }),
  ],
  [
    'BlockedByServices: beside the pods that do not end, the nodes have room for 0 of 1 (of 1 node: 1 with too little cpu). Move or stop the services, unmanaged pods or hung pods on those nodes, or have nodes added.',
    () => small({ placement: true }).addNodes(nodeOf('n', one)).outsider('o', 'n', one).submit('q/p', one),
  ],
  [
    'Window: its queue can hold it only once window "w" opens. It joins the line at 2030-02-01T00:00:00Z.',
    () =>
      given(queue('q', one), {
        windows: { w: { from: '2030-02-01', for: '1d', queues: { q: { quota: { cpu: 2 } } } } },
      }).submit('q/p', { cpu: 2 }),
  ],
  [
    'BudgetSpent: the budget of queue "q" (0 hours of cpu a month) is spent. It starts again at 2030-02-01T00:00:00Z, or when an operator raises it.',
    () => small({ budget: { per: 'month', hours: { cpu: 0 } } }).submit('q/p', one),
  ],
  [
    "UserLimit: cpu for each user: needs 1, 0 of 1 free. It runs when enough of its user's work in this queue ends.",
    () =>
      small({ users: { limit: one } })
        .submit('q/a', one, { user: 'ada' })
        .submit('q/p', one, { user: 'ada' }),
  ],
  [
    `AwaitingClaim: podgate has not seen its ResourceClaim "gpu". Create it in the pod's namespace. If it is there, podgate's log says why.`,
    () =>
      given({ deviceClasses: { gpu: 'nvidia.com/gpu' } }, queue('q', { gpu: 1 }))
        .claim('gpu')
        .submit('q/p', one, { spec: { resourceClaims: [{ name: 'gpu', resourceClaimName: 'gpu' }] } }),
  ],
  [
    "AwaitingCapacity: flavor spot: no CRD. An operator must mend that, or remove the flavor's provisioning.",
    () =>
      given(
        { flavors: { spot: { provisioning: { className: 'atomic' } } } },
        queue('q', {}, { flavors: [{ name: 'spot', quota: one }] }),
      )
        .set({ kind: 'provisioningServed', served: 'no CRD' })
        .submit('q/p', one),
  ],
  [
    'Held: a member of its group is on hold. Run podgate unhold, and it goes on with the age that it has.',
    () =>
      small()
        .submit('q/a', one, { group: 'g', groupSize: 2, hold: true })
        .submit('q/p', one, { group: 'g', groupSize: 2 }),
  ],
  [
    'QueuePaused: queue "all", which "q" is part of, is paused. An operator must resume it.',
    () => given(parent('all', { paused: true }), queue('q', one, { parent: 'all' })).submit('q/p', one),
  ],
  [
    'QuotaFull: cpu: needs 2, 1 of 3 free (q owns 1, and its borrowLimit is 2). It runs when enough running work ends, or the quota is raised.',
    () =>
      given(parent('all', { quota: { cpu: 9 } }), queue('q', one, { parent: 'all', borrowLimit: { cpu: 2 } }))
        .submit('q/a', { cpu: 2 })
        .submit('q/p', { cpu: 2 }),
  ],
  [
    "AwaitingWorkload: podgate has not read its workload yet, which may be on hold. If this lasts, podgate's log says why.",
    () => {
      const pod = podOf('q/p', one);
      pod.metadata.ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'j', uid: 'j', controller: true }];
      return Object.assign(new WorkloadStory(policyOf(queue('q', one))), { findsMissing: false }).create('q/p', pod);
    },
  ],
  [
    'AwaitingWork: job/first has not succeeded yet. It then joins the line with the age that it has.',
    () => dependant(),
  ],
  [
    'DependencyFailed: job/first has failed. Submit that again, or edit podgate.dev/after.',
    () => dependant({ conditions: [{ type: 'Failed', status: 'True' }] }),
  ],
  [
    'Recovering: its gang has been broken since 2030-01-01T00:00:00Z: 1 member is missing or waiting; cpu: needs 1, 0 of 2 free. Its other members keep running until it is whole again, or someone restarts it.',
    () =>
      small()
        .submitGroup('q/g', 2, one)
        .submit('q/other', one)
        .fail('q/g-0')
        .wait('2m')
        .submit('q/p', one, { group: 'g', groupSize: 2 }),
  ],
];

test.each(CASES)('%s', (text, story) => {
  const wait = story().why('q/p');
  expect(describeWait(wait)).toBe(text);
});

test('every reason has a story', () => {
  expect(new Set(CASES.map(([text]) => text.split(':')[0]))).toEqual(new Set(REASONS));
});

test('explaining a group whose members all have different selectors takes linear work', () => {
  const lookupsFor = (size) => {
    const flavors = { flavors: { a: { nodeLabels: { pool: 'a' } }, b: { nodeLabels: { pool: 'b' } } } };
    const cluster = given(
      flavors,
      queue('q', {}, { flavors: ['a', 'b'].map((name) => ({ name, quota: { cpu: size } })) }),
    );
    cluster.submit('q/a', { cpu: size }).submit('q/b', { cpu: size });
    const settle = vi.spyOn(cluster, 'settle').mockReturnThis();
    for (let i = 0; i < size; i++)
      cluster.submit(`q/p${i}`, one, { group: 'g', groupSize: size, spec: { nodeSelector: { host: `h${i}` } } });
    settle.mockRestore();
    const explain = explainer(cluster.settle().view, cluster.now);
    const priced = vi.spyOn(Queue.prototype, 'costOf');
    const reasons = new Set([...cluster.pods.values()].slice(2).map(({ metadata }) => explain(metadata.uid).reason));
    expect([...reasons]).toEqual(['QuotaFull']);
    const { length } = priced.mock.calls;
    priced.mockRestore();
    return length;
  };
  expect(lookupsFor(1000)).toBeLessThanOrEqual(10 * lookupsFor(100));
});

test('asking why, and what a new pod would meet, changes nothing', () => {
  const cluster = small()
    .submit('q/old', { cpu: 2 }, revision('a'))
    .submit('q/member', one, { group: 'g', groupSize: 2 });
  const before = cluster.status;
  for (const terms of [{ group: 'g', groupSize: 2 }, revision('b')]) {
    const pod = recordOf(podOf('q/new', one, { ...terms, gates: ['podgate.dev/admission'] }));
    expect(forecast(cluster.view, pod, cluster.view.namespace('team'), cluster.now)).toBeDefined();
  }
  expect(cluster.settle().status).toEqual(before);
});

test.each([
  [{ priority: 5 }, {}, 'AwaitingVictims'],
  [{}, {}, 'QuotaFull'],
  [{ priority: 5 }, { after: '1m' }, 'QuotaFull'],
  [{ priority: 5, spec: { preemptionPolicy: 'Never' } }, {}, 'QuotaFull'],
])('a new pod with %j under preemption %j is told %s', (terms, preemption, reason) => {
  const cluster = small({ preemption: { lowerPriority: true, ...preemption } }).submit('q/low', { cpu: 2 });
  const pod = { ...recordOf(podOf('q/new', one, terms)), queuedAt: cluster.now };
  expect(forecastGated(cluster.view, pod, cluster.view.namespace('team'), cluster.now).reason).toBe(reason);
  expect(cluster.settle().terminating()).toEqual([]);
  expect(cluster.submit('q/new', one, terms).why('q/new').reason).toBe(reason);
});

test('a pod that is put on hold while its release could still land is told Held only once it cannot', () => {
  const intercept = () => ({ kind: 'unknown' });
  const story = Object.assign(small(), { intercept }).submit('q/p', one);
  story.change('q/p', (pod) => (pod.metadata.annotations['podgate.dev/hold'] = 'true'));
  expect(story.wait('50s').why('q/p')).toMatchObject({ reason: 'Releasing' });
  expect(story.wait('15s').why('q/p')).toMatchObject({ reason: 'Held' });
});
