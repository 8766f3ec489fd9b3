import { describe, expect, test } from 'vitest';
import { isGated, refusalOf, until, useCluster } from '../support/cluster.ts';
import { overrideRule, tenantOf } from '../support/tenant.ts';

const chosen = process.env.PODGATE_KUBE_VERSION;

describe.each(chosen ? [chosen] : ['1.25.3', '1.29.4', '1.34.3'])('Kubernetes %s', (version) => {
  const cluster = useCluster({ version, audit: true });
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
