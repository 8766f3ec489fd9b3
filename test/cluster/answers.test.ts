import { expect, onTestFinished, test } from 'vitest';
import { ANSWERS_CONFIGMAP } from '../../policies/keys.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { isPodList, isPodWatch, startRelay } from '../support/relay.ts';

const cluster = useCluster();

/** Asks with the caller's own kubeconfig, if it has one. */
const podgate = (caller, ...args) => runPodgate(cluster.plane, [...args, '-n', caller.name], caller.kubeconfig);
const list = async (caller) => JSON.parse((await podgate(caller, 'list', '-o', 'json')).stdout).items;
const why = async (caller, target) => JSON.parse((await podgate(caller, 'why', target, '-o', 'json')).stdout).answers;

test('where users take turns by their past use, the places are the order in which work starts', async () => {
  const users = { fair: true, label: 'user' };
  const team = await cluster.team({ quota: { cpu: 1 }, usageHalfLife: '7d', users });
  const submit = (name) => team.submit(name, { labels: { user: name.slice(0, 3) } });
  await submit('ada-running');
  await team.untilReleased('ada-running');
  for (const name of ['ada-older', 'bob-younger']) await submit(name);

  const order = ['bob-younger', 'ada-older'];
  const placesIn = (rows) => rows.flatMap(({ name, place }) => (place ? [[name, place]] : []));
  expect(placesIn(await list(team))).toEqual(order.map((name, index) => [name, index + 1]));
  expect(await why(team, 'ada-older')).toMatchObject([{ place: 2 }]);
  await team.finish('ada-running');
  await team.untilReleased('bob-younger');
  expect(await team.gated()).toEqual(['ada-older']);
});

test('answers say so while the leader is frozen, and no longer once it is back', async () => {
  const team = await cluster.team({ quota: { cpu: 0 } });
  await team.submit('pod');
  expect(await podgate(team, 'why', 'pod')).toMatchObject({ stderr: '', stdout: expect.stringContaining('Reason:') });
  const { process } = cluster.podgate.replicas.at(-1);
  process.signal('SIGSTOP');
  onTestFinished(() => process.signal('SIGCONT'));
  const isNoted = async (...args) =>
    /no replica leads, so these figures may be \d+s old/.test((await podgate(team, ...args)).stderr);
  await until(() => isNoted('why', 'pod'), 'the note');
  expect(await isNoted('list')).toBe(true);
  process.signal('SIGCONT');
  await until(async () => (await podgate(team, 'list')).stderr === '', 'the note to go');
});

test('answers that were deleted or damaged are written again', async () => {
  const team = await cluster.team({ quota: { cpu: 0 } });
  await team.submit('pod');
  const path = resourcePath('v1/configmaps', { namespace: podgateNamespace, name: ANSWERS_CONFIGMAP });
  const isAnswered = async () => (await podgate(team, 'why', 'pod')).stderr === '';
  await cluster.client.mergePatch(path, { binaryData: { 'answers.json.br': 'AAAA' } });
  await until(isAnswered, 'the repair');
  await cluster.client.delete(path);
  await until(isAnswered, 'a new ConfigMap');
});

test('answers say so while the leader keeps its Lease but cannot list pods', async () => {
  cluster.renewAfterwards();
  const team = await cluster.team({ quota: { cpu: 0 } });
  await team.submit('pod');
  const relay = await startRelay(cluster);
  await cluster.podgate.stop('SIGINT');
  await cluster.podgate.startReplica({ kubeconfig: relay.kubeconfig });
  const note = async () => (await podgate(team, 'why', 'pod')).stderr;
  await until(async () => (await note()) === '', 'current answers');
  relay.inject({ code: 500 }, isPodList);
  relay.inject('expired', isPodWatch, 1);
  relay.cut();
  await until(async () => /podgate is behind, so these figures may be \d+s old/.test(await note()), 'the note');
});
