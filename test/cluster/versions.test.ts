import { describe, expect, test } from 'vitest';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, refusalOf, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { overrideRule, tenantOf } from '../support/tenant.ts';

const forKueue = { 'kueue.x-k8s.io/queue-name': 'user-queue' };
const chosen = process.env.PODGATE_KUBE_VERSION;
const versions = chosen ? [chosen] : ['1.25.3', '1.29.4', '1.34.3'];

describe.each(versions)('Kubernetes %s', (version) => {
  const cluster = useCluster({ version, audit: true, values: { kueueLabels: true } });
  const hasGates = parseFloat(version.slice(2)) >= 27;

  if (hasGates)
    test('a pod waits for quota, and then runs', async () => {
      const team = await cluster.team({ quota: { cpu: 1 } });
      await team.submit('first');
      await team.untilReleased('first');
      expect(isGated(await team.submit('second'))).toBe(true);
      await team.finish('first');
      await team.untilReleased('second');
    });

  if (!hasGates)
    test('without gates, what fits runs and is charged, and the rest is denied with the figures', async () => {
      const team = await cluster.team({ quota: { cpu: '30m' } });
      const spec = {
        restartPolicy: 'Always',
        containers: [{ name: 'main', image: 'pause', resources: { limits: { cpu: '10m' } } }],
      };
      await team.client.create(team.path(), team.pod('dry-run', { spec }), { dryRun: 'All' });
      const burst = await Promise.allSettled(
        [...'abcdefgh'].map((name) => team.submit(name, { spec, group: 'g', groupSize: 8 })),
      );
      expect(burst.filter(({ status }) => status === 'fulfilled')).toHaveLength(3);
      expect(await refusalOf(team.submit('over', { spec }))).toContain(
        '[CannotWait] QuotaFull: cpu: needs 0.01, 0 of 0.03 free',
      );
      expect(cluster.podgate.replicas[0].logs.filter(({ msg }) => msg.includes('no scheduling gates'))).toHaveLength(1);

      const [first] = await team.released();
      await team.fail(first);
      await until(() => team.submit('next', { spec }).then(Boolean, () => false), 'the freed quota');
      expect(await team.released()).toHaveLength(4);
      expect(
        (await cluster.requests()).filter(({ verb, requestURI }) => requestURI.includes('/pods/') && verb !== 'get'),
      ).toEqual([]);
    });

  test('the guard refuses a tenant and lets an override through', async () => {
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('pod');
    const unlabel = ({ client }) => client.mergePatch(team.path('pod'), { metadata: { labels: null } });
    expect(await refusalOf(unlabel(await tenantOf(cluster, team)))).toContain('[Guarded]');
    await unlabel(await tenantOf(cluster, team, 'on-call', [overrideRule]));
  });

  const runningIn = async ({ name }) => {
    const path = resourcePath('v1/configmaps', { namespace: 'podgate-system', name: 'podgate-status' });
    const { queues } = JSON.parse((await cluster.client.get(path)).data['status.json']);
    return queues.find((queue) => queue.name === name)?.running;
  };

  test('a pod written for Kueue, with limits only, runs and is charged', async () => {
    const team = await cluster.team({ quota: { cpu: '10m' }, aliases: ['user-queue'] });
    const containers = [{ name: 'main', image: 'pause', resources: { limits: { cpu: '10m', memory: '256Mi' } } }];
    const submit = (name) =>
      team.create({ metadata: { name, labels: forKueue }, spec: { restartPolicy: 'Always', containers } });
    await submit('first');
    await team.untilReleased('first');
    await until(async () => (await runningIn(team)) === 1, 'the charge');
    if (hasGates) expect(isGated(await submit('second'))).toBe(true);
    else expect(await refusalOf(submit('second'))).toContain('[CannotWait] QuotaFull');
  });

  test('a Job suspended for Kueue is resumed, at creation and when it is applied again', async () => {
    const team = await cluster.team({ quota: { cpu: 1 }, aliases: ['user-queue'] });
    const path = (name = undefined) => resourcePath('batch/v1/jobs', { namespace: team.name, name });
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'pause' }] } };
    const create = (metadata) =>
      cluster.client.create(path(), { metadata: { labels: forKueue, ...metadata }, spec: { suspend: true, template } });
    const cronJob = { apiVersion: 'batch/v1', kind: 'CronJob', name: 'nightly', uid: 'u', controller: true };
    const queued = { suspend: false, template: { metadata: { labels: { 'podgate.dev/queue': 'user-queue' } } } };
    expect((await create({ name: 'derived', ownerReferences: [cronJob] })).spec).toMatchObject(queued);
    expect((await create({ name: 'job' })).spec).toMatchObject(queued);
    const suspend = (metadata = {}) => cluster.client.mergePatch(path('job'), { metadata, spec: { suspend: true } });
    expect((await suspend()).spec).toMatchObject(queued);
    const labels = { 'kueue.x-k8s.io/queue-name': null, 'podgate.dev/queue': 'user-queue' };
    expect((await suspend({ labels })).spec).toMatchObject({ ...queued, suspend: true });
  });

  if (version === versions.at(-1))
    test('adopt charges the pods that would be queued now, and exempt ones stay out', async () => {
      const team = await cluster.team({ quota: { cpu: 1 }, aliases: ['user-queue'] });
      const namespace = team.name;
      await cluster.setSettings({ exempt: [{ namespaces: [namespace], selector: { matchLabels: { role: 'ui' } } }] });
      const unqueued = (name, metadata = {}) => team.create({ ...team.pod(name), metadata: { name, ...metadata } });
      const owner = await cluster.client.create(resourcePath('v1/configmaps', { namespace }), {
        metadata: { name: 'any-kind', labels: forKueue },
      });
      const { name, uid } = owner.metadata;
      await unqueued('owned', {
        ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid, controller: true }],
      });
      await unqueued('exempt', { labels: { role: 'ui' } });
      await unqueued('done');
      await team.finish('done');
      const before = await unqueued('bare');
      const labels = { 'podgate.dev/default-queue': team.name };
      await cluster.client.mergePatch(resourcePath('v1/namespaces', { name: namespace }), { metadata: { labels } });
      const adopt = async (args = [], kubeconfig = undefined) => {
        const command = ['adopt', '-n', namespace, '-o', 'json', ...args];
        const { code, stdout } = await runPodgate(cluster.plane, command, kubeconfig);
        return [
          code,
          ...JSON.parse(stdout).pods.map((pod) => [pod.name, pod.result, pod.detail ?? pod.queue].join(' ')),
        ];
      };

      expect(await adopt(['--dry-run'])).toEqual([0, `bare WouldAdopt ${team.name}`, 'owned WouldAdopt user-queue']);
      const reads = {
        apiGroups: ['admissionregistration.k8s.io'],
        resources: ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'],
        verbs: ['get'],
      };
      const { kubeconfig } = await tenantOf(cluster, team, 'reader', [reads]);
      expect(await adopt(['bare', 'absent'], kubeconfig)).toEqual([
        3,
        expect.stringMatching(/^bare Failed .*the RBAC verb "release"/),
        expect.stringMatching(/^absent NotFound/),
      ]);
      expect(await team.get('bare')).toEqual(before);
      expect(await adopt()).toEqual([0, `bare Adopted ${team.name}`, 'owned Adopted user-queue']);
      await until(async () => (await runningIn(team)) === 2, 'both charges, over quota');
      expect(await team.get('bare')).toMatchObject({ metadata: { uid: before.metadata.uid }, spec: before.spec });
      expect(await adopt()).toEqual([0]);

      expect((await unqueued('new-exempt', { labels: { role: 'ui' } })).metadata.labels).toEqual({ role: 'ui' });
      if (hasGates) expect(isGated(await unqueued('new'))).toBe(true);
      else expect(await refusalOf(unqueued('new'))).toContain('[CannotWait]');
    });

  test('idle, it logs no warning, writes only the Lease, and has asked for no API that is not served', async () => {
    const isRenewal = ({ verb, requestURI }) => verb === 'update' && requestURI.includes('/leases/');
    await until(async () => {
      const writes = (await cluster.requests()).filter(({ verb }) => !['get', 'list', 'watch'].includes(verb));
      return writes.slice(-3).filter(isRenewal).length === 3;
    }, 'three renewals with no other write between them');
    const failed = (await cluster.requests()).filter(({ responseStatus }) => responseStatus.code >= 400);
    expect(
      failed.filter(({ responseStatus: { code, details } }) => code !== 409 && !(code === 404 && details?.name)),
    ).toEqual([]);
    expect(cluster.problems()).toEqual([]);
  });
});
