import { isDeepStrictEqual } from 'node:util';
import { pathTo, standardStatus } from './kinds.ts';
import { childOf, create, holds, indexes, isDeleted, isOwnedBy, marked, POD, remove } from './objects.ts';
import { restartsOf, setCondition, sha1, STATEFUL_SET } from './objects.ts';

const KIND = { apiVersion: 'leaderworkerset.x-k8s.io/v1', kind: 'LeaderWorkerSet' };
const key = (name) => `leaderworkerset.sigs.k8s.io/${name}`;
const [NAME, REVISION, WORKER_INDEX] = ['name', 'template-revision-hash', 'worker-index'].map(key);
const [GROUP_INDEX, GROUP_KEY] = ['group-index', 'group-key'].map(key);
const revisionOf = ({ metadata }) => metadata.labels[REVISION];

/** Each `leaderWorkerTemplate` by its hash. A leader of an old revision gets workers of that revision. */
const revisions = new Map();

/** A StatefulSet makes the leaders, and each leader pod owns a StatefulSet of workers. Nothing is ever counted. */
export const leaderWorkerSets = {
  ...KIND,
  shortNames: ['lws'],
  scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
  statusSchema: standardStatus,
  webhooks: [
    { kind: KIND, operations: ['CREATE', 'UPDATE'], mutate: setDefaults },
    {
      kind: POD,
      operations: ['CREATE'],
      objectSelector: { matchExpressions: [{ key: NAME, operator: 'Exists' }] },
      mutate: labelPod,
    },
  ],

  async reconcile(set, world) {
    const revision = sha1(JSON.stringify(set.spec.leaderWorkerTemplate)).slice(0, 10);
    revisions.set(revision, set.spec.leaderWorkerTemplate);
    const stored = world.statefulSets.find(isOwnedBy(set));
    const groups = stored ? world.pods.filter(isOwnedBy(stored)).map((pod) => groupOf(pod, revision, world)) : [];
    for (const group of groups) await keepWhole(set, group, world.client);

    const leaders = leadersFor(set, revision, nextStep(set, stored, groups, revision));
    if (!stored) await create(world.client, leaders);
    else if (!isDeepStrictEqual(outline(stored), outline(leaders))) {
      leaders.metadata.resourceVersion = stored.metadata.resourceVersion;
      await world.client.replace(pathTo(leaders), leaders);
    }
    report(set, groups);
  },
};

function setDefaults({ spec }) {
  spec.replicas ??= 1;
  spec.startupPolicy ??= 'LeaderCreated';
  spec.leaderWorkerTemplate.size ??= 1;
  spec.leaderWorkerTemplate.restartPolicy ??= 'RecreateGroupOnPodRestart';
  const rollingUpdateConfiguration = {
    ...{ maxSurge: 0, maxUnavailable: 1, partition: 0 },
    ...spec.rolloutStrategy?.rollingUpdateConfiguration,
  };
  spec.rolloutStrategy = { type: 'RollingUpdate', rollingUpdateConfiguration };
}

/** A group's key comes from its leader's name alone, so it outlasts restarts, rollouts and changes of size. */
function labelPod({ metadata: { name, namespace, labels } }) {
  const ordinal = name.split('-').at(-1);
  if (labels[WORKER_INDEX] !== '0') labels[WORKER_INDEX] = ordinal;
  labels[GROUP_INDEX] ??= ordinal;
  labels[GROUP_KEY] ??= sha1(`${namespace}/${name}`);
}

function groupOf(leader, revision, { pods, statefulSets }) {
  const template = revisions.get(revisionOf(leader));
  const workers = statefulSets.find(isOwnedBy(leader));
  return {
    index: Number(leader.metadata.labels[GROUP_INDEX]),
    leader,
    template,
    members: [leader, ...(workers ? pods.filter(isOwnedBy(workers)) : [])],
    isNameTaken: statefulSets.some(({ metadata }) => metadata.name === leader.metadata.name),
    isUpdated: revisionOf(leader) === revision,
    isReady: holds(leader, 'Ready') && (workers?.status.availableReplicas ?? 0) === template.size - 1,
  };
}

/** Deleting the leader restarts a group: in the foreground, so that the next leader comes after the last worker went. */
async function keepWhole({ spec, metadata }, { leader, template, members, isNameTaken }, client) {
  if (isDeleted(leader)) return;
  const isBroken = members.some((pod) => isDeleted(pod) || restartsOf(pod) > 0);
  if (isBroken && spec.leaderWorkerTemplate.restartPolicy === 'RecreateGroupOnPodRestart')
    return remove(client, leader, 'Foreground');
  if (isNameTaken || template.size === 1) return;
  if (spec.startupPolicy === 'LeaderReady' && !holds(leader, 'Ready')) return;

  const inherited = (...keys) => Object.fromEntries(keys.map((name) => [name, leader.metadata.labels[name]]));
  const matchLabels = inherited(NAME, GROUP_INDEX, GROUP_KEY);
  const labels = { ...matchLabels, ...inherited(REVISION) };
  const annotations = { [key('size')]: String(template.size), [key('leader-name')]: leader.metadata.name };
  const workers = {
    serviceName: metadata.name,
    podManagementPolicy: 'Parallel',
    replicas: template.size - 1,
    ordinals: { start: 1 },
    selector: { matchLabels },
    template: marked(template.workerTemplate, labels, annotations),
  };
  await create(
    client,
    childOf(leader, STATEFUL_SET, leader.metadata.name, marked({ metadata, spec: workers }, labels)),
  );
}

/** The LeaderWorkerSet's own labels and annotations reach its StatefulSets, but not its pods. */
function leadersFor(set, revision, { replicas, partition }) {
  const { metadata, spec } = set;
  const { size, workerTemplate, leaderTemplate = workerTemplate } = spec.leaderWorkerTemplate;
  const labels = { [NAME]: metadata.name, [REVISION]: revision };
  const lowest = spec.rolloutStrategy.rollingUpdateConfiguration.partition;
  const leaders = {
    serviceName: metadata.name,
    podManagementPolicy: 'Parallel',
    replicas,
    updateStrategy: { type: 'RollingUpdate', rollingUpdate: { partition: Math.max(partition, lowest) } },
    selector: { matchLabels: { [NAME]: metadata.name, [WORKER_INDEX]: '0' } },
    template: marked(leaderTemplate, { ...labels, [WORKER_INDEX]: '0' }, { [key('size')]: String(size) }),
  };
  const annotations = { [key('replicas')]: String(spec.replicas) };
  return childOf(set, STATEFUL_SET, metadata.name, marked({ metadata, spec: leaders }, labels, annotations));
}

const partitionOf = ({ spec }) => spec.updateStrategy.rollingUpdate.partition;
const outline = (leaders) => {
  const { labels, annotations } = leaders.metadata;
  return [labels, annotations, leaders.spec.replicas, partitionOf(leaders)];
};

/**
 * How many leaders there are to be, and from which index on they are of the new revision. A rollout adds up to
 * `maxSurge` groups, replaces the others from the highest index down, and drops the extra ones as it nears its end.
 */
function nextStep({ spec }, leaders, groups, revision) {
  const wanted = spec.replicas;
  if (!leaders) return { replicas: wanted, partition: 0 };
  const [present, partition] = [leaders.spec.replicas, partitionOf(leaders)];
  const limits = spec.rolloutStrategy.rollingUpdateConfiguration;
  const amount = (value, round) => (typeof value === 'string' ? round((parseInt(value) * wanted) / 100) : value);
  const maxSurge = Math.min(wanted, amount(limits.maxSurge, Math.ceil));
  const maxUnavailable = amount(limits.maxUnavailable, Math.floor);
  const withSurge = (left) => wanted + (left > maxSurge ? maxSurge : Math.max(0, left - maxUnavailable));

  if (revisionOf(leaders) !== revision)
    return { replicas: present < wanted ? wanted : withSurge(wanted), partition: Math.min(wanted, present) };
  if (present < wanted || (present === wanted && partition === 0)) return { replicas: wanted, partition };

  const states = indexes(present).map((index) => groups.find((group) => group.index === index) ?? {});
  const isDone = ({ isReady, isUpdated }) => isReady && isUpdated;
  // Each group that is down uses up one of those that may be, whether the rollout took it down or not.
  const mayBeDown = maxUnavailable + present - wanted;
  const lowest = Math.max(0, states.findLastIndex((state) => !isDone(state)) + 1 - mayBeDown);
  const cautious = lowest + states.slice(0, lowest).filter(({ isReady }) => !isReady).length;
  // Passing a group that is down or new takes nothing away.
  const lastServing = states.slice(0, cautious + 1).findLastIndex(({ isReady, isUpdated }) => isReady && !isUpdated);
  const next = Math.min(cautious, Math.max(lowest, lastServing + 1));
  const left = states.slice(0, wanted).filter((state) => !isDone(state)).length;
  return { replicas: withSurge(left), partition: Math.min(partition, next) };
}

function report(set, groups) {
  const count = (test) => groups.filter(test).length;
  Object.assign(set.status, {
    replicas: groups.length,
    readyReplicas: count(({ isReady }) => isReady),
    updatedReplicas: count(({ isUpdated }) => isUpdated),
  });
  const isUpdating = set.status.updatedReplicas < groups.length;
  const isAvailable =
    !isUpdating && count(({ index, isReady }) => isReady && index < set.spec.replicas) === set.spec.replicas;
  setCondition(set, 'Available', isAvailable, 'AllGroupsReady');
  setCondition(set, 'Progressing', !isAvailable, 'GroupsProgressing');
  if (isUpdating || isAvailable) setCondition(set, 'UpdateInProgress', isUpdating, 'GroupsUpdating');
}
