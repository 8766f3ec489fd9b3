import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { applyChart } from '../../deploy/sandbox/chart.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Autoscaler } from '../support/autoscaler.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { statusOf } from '../support/observer.ts';

const cluster = useCluster({ audit: true, controllerManager: true });
const autoscaler = new Autoscaler(cluster);
const className = 'best-effort-atomic-scale-up.autoscaling.x-k8s.io';
const toleration = { key: 'flex', operator: 'Exists' };
const flavors = {
  flex: {
    nodeLabels: { pool: 'flex' },
    tolerations: [toleration],
    provisioning: { className, parameters: { ValidUntilSeconds: 600 } },
  },
  fixed: { nodeLabels: { pool: 'fixed' } },
};
const teams = {};
const inFlavors = (...names) => ({ maxRuntime: '1h', flavors: names.map((name) => ({ name, quota: { cpu: 4 } })) });

async function gang(team, options = {}) {
  for (const name of ['a', 'b']) await team.submit(name, { group: 'g', groupSize: 2, ...options });
}
function untilReason(team, pattern) {
  const said = async () => {
    const [entry] = (await statusOf(cluster)).queues.find(({ name }) => name === team.name).line;
    return `${entry?.reason}: ${entry?.figures}`;
  };
  return expect.poll(said, { timeout: 60_000 }).toMatch(pattern);
}
const calls = async () =>
  (await cluster.requests()).filter(({ objectRef }) => objectRef?.resource === 'provisioningrequests');

async function addTeams() {
  const queues = parse(cluster.policyText()).queues;
  for (const key of [
    'early',
    'whole',
    'retrying',
    'spare',
    'refused',
    'running',
    'asking',
    'down',
    'half',
    'foreign',
    'dropped',
  ]) {
    const { name } = (teams[key] = await cluster.namespace());
    queues[name] = { namespaces: [name], ...(key === 'spare' ? inFlavors('flex', 'fixed') : inFlavors('flex')) };
  }
  await cluster.setSettings({ flavors, queues, backoff: { base: '200ms' } });
}

async function grantRights() {
  const service = await cluster.client.get(
    resourcePath('v1/services', { namespace: podgateNamespace, name: 'podgate' }),
  );
  const values = {
    provisioningRequests: true,
    service: { externalName: 'localhost', port: service.spec.ports[0].port },
  };
  await applyChart(cluster.plane, { values });
}

test('a group says what is missing, other work goes on, and podgate recovers by itself', async () => {
  await cluster.renew();
  cluster.renewAfterwards();
  const plain = await cluster.team();
  expect(await calls()).toEqual([]);

  await addTeams();
  const { early } = teams;
  await gang(early);
  await plain.submit('other');
  await plain.untilReleased('other');
  await untilReason(early, /^AwaitingCapacity.*chart value provisioningRequests/);

  await grantRights();
  await untilReason(early, /^AwaitingCapacity.*install the autoscaler's CRD/);
  await autoscaler.install();
  await autoscaler.next(early);
  expect(cluster.problems().map(({ msg }) => msg)).toEqual(Array(2).fill('Flavors with provisioning are passed over'));

  await early.delete('b');
  await autoscaler.untilNothingLeft(early);
});

describe('with the rights and the CRD', () => {
  cluster.setUp(async () => {
    await grantRights();
    await autoscaler.install();
    await addTeams();
  });

  test('a group is released when its one request is provisioned, and nothing that follows evicts it', async () => {
    const { whole: team } = teams;
    const resources = { requests: { cpu: '1' } };
    const container = { name: 'main', image: 'example.test/app', resources };
    const secrets = { command: ['hush'], env: [{ name: 'TOKEN', value: 'hush' }] };
    await gang(team, {
      annotations: { note: 'hush' },
      spec: {
        containers: [{ ...container, ...secrets }],
        nodeSelector: { zone: 'a' },
        volumes: [{ name: 'key', secret: { secretName: 'hush' } }],
      },
    });
    const request = await autoscaler.next(team);
    const [{ metadata, template }] = await autoscaler.templates(team);
    expect(request.spec).toEqual({
      provisioningClassName: className,
      parameters: { ValidUntilSeconds: '600' },
      podSets: [{ count: 2, podTemplateRef: { name: metadata.name } }],
    });
    expect(template.spec).toMatchObject({ containers: [container], nodeSelector: { zone: 'a', pool: 'flex' } });
    expect(template.spec.tolerations).toContainEqual(toleration);
    expect(JSON.stringify(template)).not.toMatch(/hush|schedulingGates/);

    await autoscaler.answer(team, request, 'accept', 'findNothing');
    await untilReason(team, /asks for 2 pods \(CapacityIsNotFound\)/);
    const { stdout } = await runPodgate(cluster.plane, ['why', 'a', '--namespace', team.name]);
    expect(stdout).toContain('AwaitingCapacity');
    expect(stdout).not.toMatch(/by \d{4}-/);
    await team.submit('later', { requests: { cpu: 4 } });
    await until(async () => {
      const later = await runPodgate(cluster.plane, ['why', 'later', '--namespace', team.name]);
      return later.stdout.includes('no estimate: it depends on when the autoscaler');
    }, 'word on its estimate');
    await team.delete('later');
    expect(await team.released()).toEqual([]);

    await autoscaler.answer(team, request, 'provision');
    await team.untilReleased('a', 'b');
    expect((await team.get('b')).metadata.annotations).toMatchObject({
      'autoscaling.x-k8s.io/consume-provisioning-request': request.metadata.name,
      'autoscaling.x-k8s.io/provisioning-class-name': className,
    });
    await autoscaler.answer(team, request, 'expire', 'revoke');
    await team.submit('marker', { requests: { cpu: 1 } });
    await untilReason(team, /^AwaitingCapacity/);
    expect(await team.released()).toEqual(['a', 'b']);
  });

  test('a booking that expires or is revoked before the release is a failure, and the group asks anew', async () => {
    const { retrying: team } = teams;
    await gang(team);
    let request = await autoscaler.next(team);
    for (const end of ['expire', 'revoke']) {
      await autoscaler.answer(team, request, 'accept', 'provision', end);
      request = await autoscaler.next(team, request);
    }
    expect(await team.released()).toEqual([]);
  });

  test('after a failure the group takes the next flavor', async () => {
    const { spare: team } = teams;
    await gang(team);
    await autoscaler.answer(team, await autoscaler.next(team), 'accept', 'fail');
    await team.untilReleased('a', 'b');
    expect((await team.get('a')).spec.nodeSelector).toEqual({ pool: 'fixed' });
    await autoscaler.untilNothingLeft(team);
  });

  test('a create that is refused is a failure with its cause', async () => {
    const { refused: team } = teams;
    const quota = resourcePath('v1/resourcequotas', { namespace: team.name });
    const hard = { 'count/podtemplates': '0' };
    await cluster.client.create(quota, { metadata: { name: 'none' }, spec: { hard } });
    const before = cluster.problems().length;
    await gang(team);
    await untilReason(team, /flavor flex: the API server refused its PodTemplate \(403 Forbidden/);
    expect(cluster.problems().slice(before)).toMatchObject([{ cause: expect.stringContaining('quota') }]);
    await team.clear();
  });

  test('a new leader makes no second request, and what was deleted meanwhile leaves nothing', async () => {
    const { running: whole, asking: retrying, down, half } = teams;
    await gang(whole);
    const granted = await autoscaler.next(whole);
    await autoscaler.answer(whole, granted, 'accept', 'provision');
    await whole.untilReleased('a', 'b');
    await autoscaler.answer(whole, granted, 'expire', 'revoke');
    await gang(retrying);
    await gang(half);
    const unsent = await autoscaler.next(half);
    await gang(down);
    await autoscaler.next(down);
    const request = await autoscaler.next(retrying);
    await cluster.podgate.stop();
    const before = (await calls()).length;
    await down.clear();
    // As if the leader had ended between the PodTemplate and the request.
    await cluster.client.delete(autoscaler.path(half, unsent.metadata.name));

    // The garbage collector learns of a new CRD only every 30 s, so the request's owners stand in for its deletion.
    const [orphan] = await autoscaler.requests(down);
    expect(orphan?.metadata.ownerReferences.map(({ kind }) => kind) ?? ['Pod', 'Pod']).toEqual(['Pod', 'Pod']);
    await until(async () => (await autoscaler.templates(down)).length === 0, 'the garbage collector');

    await cluster.podgate.startReplica();
    await autoscaler.untilNothingLeft(down);
    await autoscaler.answer(retrying, request, 'accept', 'provision');
    await retrying.untilReleased('a', 'b');
    expect((await autoscaler.next(half)).metadata.name).toBe(unsent.metadata.name);
    const writes = (await calls()).slice(before).filter(({ verb }) => ['create', 'delete'].includes(verb));
    expect(writes.filter(({ objectRef }) => ![down.name, half.name].includes(objectRef.namespace))).toEqual([]);

    expect([await whole.released(), (await autoscaler.requests(whole)).length]).toEqual([['a', 'b'], 1]);
    for (const name of ['a', 'b']) await whole.finish(name);
    await autoscaler.untilNothingLeft(whole);
  });

  test("a request that is not podgate's holds no quota", async () => {
    const { foreign: team } = teams;
    await gang(team);
    const { metadata } = await autoscaler.next(team);
    await cluster.client.mergePatch(autoscaler.path(team, metadata.name), { metadata: { labels: null } });
    await untilReason(team, /flavor flex: .* is not podgate's/);
    await team.clear();
  });

  test('a request that waits is deleted when the policy loses its provisioning', async () => {
    cluster.renewAfterwards();
    const { dropped: team } = teams;
    await gang(team);
    await autoscaler.next(team);
    await cluster.setPolicy(cluster.policyText().replace(/^ +provisioning:\n( {6}.*\n)+/m, ''));
    await team.untilReleased('a', 'b');
    await autoscaler.untilNothingLeft(team);
  });
});
