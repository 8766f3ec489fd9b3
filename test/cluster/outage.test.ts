import { beforeAll, expect, test } from 'vitest';
import { until, useCluster } from '../support/cluster.ts';
import { useObserver } from '../support/observer.ts';
import { isRelease, startRelay } from '../support/relay.ts';

const cluster = useCluster({ replicas: 0 });
let relay;
beforeAll(async () => {
  relay = await startRelay(cluster);
  await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
});
const { waiting } = useObserver(cluster);

test('a pause stops the releases that got 503, and their quota is lent once they can no longer land', async () => {
  const [team, sibling] = [await cluster.namespace(), await cluster.namespace()];
  const leaf = ({ name }, paused) => cluster.setQueue(name, { namespaces: [name], parent: 'outage', paused });
  await cluster.setQueue('outage', { namespaces: ['*'], quota: { cpu: 50 } });
  await leaf(sibling, false);
  await leaf(team, true);
  for (let i = 0; i < 50; i++) await team.submit(`p${i}`);
  const outage = relay.inject({ code: 503 }, isRelease);
  await leaf(team, false);
  await until(() => outage.hits.length >= 32, 'the releases');
  await leaf(team, true);
  relay.heal();
  await sibling.submit('all', { requests: { cpu: '50' } });
  expect(await waiting(sibling)).toEqual(['all']);
  await until(async () => !(await sibling.isGated('all')), 'the quota to be lent', 100_000);
  expect(await team.released()).toEqual([]);
}, 180_000);
