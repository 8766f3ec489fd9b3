import { existsSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, Team, until } from './cluster.ts';

const evictedFor = 'podgate.dev/evicted-for';
/** Waiting work is overdue by then, and no run limit has passed. */
const AGE_MS = 15 * 60_000;
const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;
const UID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;

export const own = (resource, name?) => resourcePath(resource, { namespace: podgateNamespace, name });
export const webhooks = (kind, name?) =>
  resourcePath(`admissionregistration.k8s.io/v1/${kind}webhookconfigurations`, { name });

/** What a version left in a cluster. Its times are moved, so that it has the same age whenever a test runs. */
export function fixturesOf(version) {
  const textOf = (name) => {
    const file = new URL(`../fixtures/version-${version}/${name}.yaml`, import.meta.url);
    return existsSync(file) ? readFileSync(file, 'utf8') : '';
  };
  const recordedAt = Math.max(...textOf('status').match(TIME).map(Date.parse));
  const shift = Math.floor((Date.now() - AGE_MS - recordedAt) / 1000) * 1000;
  const read = (name) =>
    parse(
      textOf(name)
        .replace(TIME, (time) => new Date(Date.parse(time) + shift).toISOString())
        .replace(/(?<="at":)\d+/, (at) => Number(at) + shift),
    );
  const [pods, jobs, nodes] = ['pods', 'jobs', 'nodes'].map((name) => read(name) ?? []);
  const [secret, policy, status, usage] = ['secret', 'policy', 'status', 'usage'].map(read);
  return { pods, jobs, nodes, secret, policy, status, usage };
}

/** Puts the fixtures in a cluster where no replica runs yet. */
export async function restore(cluster, { pods, jobs, nodes, secret, policy, status, usage }) {
  const { client } = cluster;
  for (const name of new Set(['markers', ...pods.map(({ metadata }) => metadata.namespace)]))
    await client.create(resourcePath('v1/namespaces'), { metadata: { name } });
  await withoutWebhooks(cluster, async () => {
    await client.create(own('v1/secrets'), secret);
    for (const configMap of [policy, status, usage].filter(Boolean))
      await client.create(own('v1/configmaps'), configMap);
    for (const node of nodes) await client.create(resourcePath('v1/nodes'), node);
    await restoreWork(cluster, jobs, pods);
  });
}

/** The webhooks would refuse the pods while no replica runs, and replace their stamps once one does. */
async function withoutWebhooks({ client }, action) {
  const kinds = ['mutating', 'validating'];
  const saved = await Promise.all(kinds.map((kind) => client.get(webhooks(kind, 'podgate'))));
  for (const kind of kinds) await client.delete(webhooks(kind, 'podgate'));
  const probe = new Team(client, 'default');
  await until(() => client.create(probe.path(), probe.pod('probe'), { dryRun: 'All' }).catch(() => false));
  await action();
  for (const [i, { metadata, ...configuration }] of saved.entries()) {
    const { name, labels, annotations } = metadata;
    await client.create(webhooks(kinds[i]), { ...configuration, metadata: { name, labels, annotations } });
  }
}

/** The API server makes a Job's selector from its new UID, and refuses one that is given. */
function withoutSelector(job) {
  const copy = structuredClone(job);
  delete copy.spec.selector;
  for (const { labels } of [copy.metadata, copy.spec.template.metadata])
    for (const key of ['controller-uid', 'batch.kubernetes.io/controller-uid']) delete labels[key];
  return copy;
}

/** Each object gets a new UID. A pod holds its Job's, and a victim its preemptor's, so they come in that order. */
async function restoreWork({ client }, jobs, pods) {
  const uids = new Map();
  async function create(resource, object) {
    const { metadata, spec, status } = JSON.parse(JSON.stringify(object).replace(UID, (uid) => uids.get(uid) ?? uid));
    const { uid, deletionTimestamp, deletionGracePeriodSeconds, ...kept } = metadata;
    const { namespace, name } = metadata;
    const path = resourcePath(resource, { namespace, name });
    uids.set(uid, (await client.create(resourcePath(resource, { namespace }), { metadata: kept, spec })).metadata.uid);
    await client.mergePatch(`${path}/status`, { status });
    if (deletionTimestamp) await client.delete(path, { gracePeriodSeconds: deletionGracePeriodSeconds });
  }
  const isVictim = ({ metadata }) => evictedFor in metadata.annotations;
  for (const job of jobs) await create('batch/v1/jobs', withoutSelector(job));
  for (const pod of [...pods.filter((pod) => !isVictim(pod)), ...pods.filter(isVictim)]) await create('v1/pods', pod);
}

/** Returns once podgate has acted on every pod change so far, as the observer's `settle` does. */
export async function settle({ client }) {
  const markers = new Team(client, 'markers');
  for (const name of [crypto.randomUUID(), crypto.randomUUID()]) {
    await markers.submit(name, { spec: { schedulerName: 'absent' } });
    await markers.untilReleased(name);
  }
}
