import { afterEach, expect, test } from 'vitest';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { SECRET_NAME } from '../../server/certs/secret.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';
import { stamp } from '../support/engine.ts';
import { isRelease, startRelay } from '../support/relay.ts';

const cluster = useCluster();
const { waiting } = useObserver(cluster);
const [MINUTE, HOUR] = [60_000, 3_600_000];

function offBy(ms: number, options = {}) {
  const [node, main] = builtPodgate;
  const preload = new URL(`../support/skewed-clock.js?ms=${ms}`, import.meta.url);
  return cluster.podgate.startReplica({ command: [node, '--import', preload.href, main], ...options });
}

afterEach(() => cluster.podgate.restart('SIGINT'));

test('a leader that is six minutes ahead releases nothing into the quota of a terminating pod, and stamps the true time', async () => {
  await cluster.podgate.stop('SIGINT');
  await offBy(6 * MINUTE);
  const team = await cluster.team({ quota: { cpu: 1 } });
  for (const name of ['old', 'next']) await team.submit(name);
  await team.untilReleased('old');
  await team.bind('old');
  await team.delete('old', 30);
  expect(await waiting(team)).toEqual(['next']);
  expect(Math.abs(Date.parse(stamp(await team.get('old'), 'admitted-at')) - Date.now())).toBeLessThan(3 * MINUTE);
});

test.each([-5 * HOUR, 400 * 24 * HOUR])('a standby that is %i ms off leaves the CA alone', async (ms) => {
  const secret = () =>
    cluster.client.get(resourcePath('v1/secrets', { namespace: podgateNamespace, name: SECRET_NAME }));
  const before = await secret();
  const standby = await offBy(ms);
  expect([(await secret()).data, standby.problems()]).toEqual([before.data, []]);
});

test('a leader that is 5 s behind leaves a gang half released, and its successor finishes that before the owner of its quota', async () => {
  const [team, owner] = [await cluster.namespace(), await cluster.namespace()];
  const leaf = ({ name }, paused) =>
    cluster.setQueue(name, { namespaces: [name], parent: 'both', quota: { cpu: 2 }, paused });
  await cluster.setQueue('both', { namespaces: ['*'] });
  await leaf(owner, false);
  await leaf(team, true);
  await cluster.podgate.stop('SIGINT');
  const relay = await startRelay(cluster);
  await offBy(-5000, { kubeconfig: relay.kubeconfig });
  const names = ['a', 'b', 'c', 'd'];
  for (const name of names) await team.submit(name, { group: 'gang', groupSize: 4 });
  relay.inject({ code: 503 }, (call) => isRelease(call) && /\/[cd]$/.test(call.url));
  await leaf(team, false);
  await team.untilReleased('a', 'b');
  await owner.submit('own', { requests: { cpu: '2' } });
  await cluster.podgate.stop('SIGINT');
  await cluster.podgate.startReplica();
  await until(async () => (await team.gated()).length === 0, 'the rest of the gang');
  expect(await waiting(owner)).toEqual(['own']);
});
