import { X509Certificate } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { groupId, isGated, Team, until, useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';
import { statusOf, usageIn } from '../support/observer.ts';
import { fixturesOf, own, restore, settle, webhooks } from '../support/upgrade.ts';

const eventually = (read) => expect.poll(read, { timeout: 20_000 });
const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

const linesIn = ({ queues }) =>
  queues.flatMap(({ name, line }) =>
    line.map(({ place, groupId, pods, since, priority }) => ({ name, place, groupId, pods, since, priority })),
  );

describe.each([
  [1, 'present'],
  [1, 'missing'],
  [2, 'present'],
  [2, 'missing'],
])('an upgrade from version %i, with the policy ConfigMap %s', (version, policy) => {
  const cluster = useCluster({ replicas: 0 });
  let old, oldStatus, status, pods;
  let vision, speech, batch, training;
  const teamNamed = (name) => new Team(cluster.client, name);
  const oldPod = (name) => old.pods.find(({ metadata }) => metadata.name === name);

  beforeAll(async () => {
    old = fixturesOf(version);
    oldStatus = JSON.parse(old.status.data['status.json']);
    [vision, speech, batch, training] = ['vision', 'speech', 'batch', 'training'].map(teamNamed);
    await restore(cluster, { ...old, policy: policy === 'present' ? old.policy : undefined });

    await cluster.podgate.startReplica();
    await settle(cluster);
    // The old status has no marker, so one that counts them is the new podgate's.
    status = await until(async () => {
      const status = await statusOf(cluster);
      return status.queues.some(({ name, running }) => name === 'markers' && running === 2) && status;
    }, 'a new status');
    pods = await Promise.all(old.pods.map(({ metadata }) => teamNamed(metadata.namespace).get(metadata.name)));
  });

  test('the same policy is in force', async () => {
    expect(await cluster.podgate.policyInForce()).toBe(old.policy.data['policy.yaml']);
    expect(status.policyProblem).toEqual(policy === 'missing' ? expect.stringContaining('podgate-policy') : undefined);
  });

  test('running pods are charged as before, by flavor, in their tree and through an alias', () => {
    expect(usageIn(status)).toEqual(usageIn(oldStatus));
    expect(usageIn(status)).toMatchObject({
      'research cpu': '6',
      'speech cpu': '2',
      'vision nvidia.com/gpu h100': '1',
      'vision nvidia.com/gpu l4': '1',
    });
    expect(status.unchargedPods ?? 0).toBe(0);
  });

  test('waiting pods still wait, in the same places', () => {
    expect(linesIn(status)).toEqual(linesIn(oldStatus));
    expect(pods.map(isGated)).toEqual(old.pods.map(isGated));
  });

  test('every pod keeps its stamps', () => {
    for (const [index, { metadata }] of old.pods.entries()) {
      // That stamp holds a UID, which is new.
      const stamps = Object.entries(metadata.annotations).filter(([key]) => key !== 'podgate.dev/evicted-for');
      expect(pods[index].metadata.annotations, metadata.name).toMatchObject(Object.fromEntries(stamps));
    }
  });

  test('the CA is kept while it is valid, and replaced once it is not', async () => {
    const { data } = await cluster.client.get(own('v1/secrets', 'podgate-tls'));
    const partOfLifeGone = (encoded) => {
      const { validFrom, validTo } = new X509Certificate(atob(encoded));
      return (Date.now() - Date.parse(validFrom)) / (Date.parse(validTo) - Date.parse(validFrom));
    };
    const isWithin = (part, encoded) => partOfLifeGone(encoded) >= 0 && partOfLifeGone(encoded) < part;
    expect(atob(data['ca.crt']).includes(atob(old.secret.data['ca.crt']))).toBe(isWithin(1, old.secret.data['ca.crt']));
    // Renewal is due two thirds of the way through.
    expect(data['tls.crt'] === old.secret.data['tls.crt']).toBe(isWithin(2 / 3, old.secret.data['tls.crt']));
    expect(isWithin(1, data['tls.crt'])).toBe(true);
    for (const kind of ['mutating', 'validating']) {
      const configuration = await cluster.client.get(webhooks(kind, 'podgate'));
      for (const { clientConfig } of configuration.webhooks) expect(clientConfig.caBundle).toBe(data['ca.crt']);
    }
  });

  test('a line is released by priority and then age, and each group keeps its id', async () => {
    const turns = [['holder'], ['urgent'], ['soon-0', 'soon-1'], ['oldest'], ['older-0', 'older-1'], ['newest']];
    for (const names of turns) {
      await eventually(() => batch.released()).toEqual(names);
      for (const name of names) expect(await batch.groupId(name)).toBe(groupId(oldPod(name)));
      for (const name of names) await batch.finish(name);
      for (const name of names) await batch.delete(name);
    }
  });

  test('a newcomer joins a running group under its old id', async () => {
    const { ownerReferences } = oldPod('borrower-0').metadata;
    await vision.submit('worker-2', { group: 'workers', groupSize: 2 });
    await speech.submit('borrower-2', { groupSize: 2, metadata: { ownerReferences } });
    await vision.untilReleased('worker-2');
    await speech.untilReleased('borrower-2');
    expect(await vision.groupId('worker-2')).toBe(groupId(oldPod('worker-0')));
    expect(await speech.groupId('borrower-2')).toBe(groupId(oldPod('borrower-0')));
  });

  test('an old pod that ends frees its own flavor', async () => {
    await vision.finish('on-l4-by-alias');
    await vision.untilReleased('next-gpu');
    expect((await vision.get('next-gpu')).metadata.annotations['podgate.dev/flavor']).toBe('l4');
  });

  test('a half-evicted gang is finished, and its preemptor gets the quota', async () => {
    const terminating = async () =>
      (await training.list()).flatMap(({ metadata }) => (metadata.deletionTimestamp ? metadata.name : []));
    expect(['gang-0', 'gang-1', 'gang-2'].filter((name) => oldPod(name).metadata.deletionTimestamp)).toHaveLength(1);
    await eventually(terminating).toEqual(['gang-0', 'gang-1', 'gang-2']);

    // The small pod would fit now, but may not pass the overdue preemptor.
    await training.delete('gang-0');
    await settle(cluster);
    expect(await training.gated()).toEqual(['preemptor', 'small']);
    await training.delete('gang-1');
    await training.untilReleased('preemptor');
    await training.delete('gang-2');
    await training.untilReleased('small');
    expect(await terminating()).toEqual([]);
  });

  if (version >= 2) {
    test('the status gives the same reasons, and the same room on nodes', () => {
      const reasonsIn = ({ queues }) => queues.map(({ name, reasons }) => ({ name, reasons }));
      expect(reasonsIn(status)).toEqual(reasonsIn(oldStatus));
      expect(status.nodes).toEqual(oldStatus.nodes);
    });

    test('an old pod holds its node, and the next is pinned there once it ends', async () => {
      const placed = teamNamed('placed');
      await placed.finish('rank-1');
      await placed.untilReleased('no-room');
      const { annotations } = (await placed.get('no-room')).metadata;
      expect(annotations['podgate.dev/node']).toBe(oldPod('rank-1').spec.nodeName);
    });

    test("an old pod counts toward its user's limit, and the next gets the run limit that it asked for", async () => {
      const people = teamNamed('people');
      await people.finish('limited');
      await people.untilReleased('over-limit');
      expect((await people.get('over-limit')).spec.activeDeadlineSeconds).toBe(30 * 60);
    });

    test('a held pod is let go by its command', async () => {
      const people = teamNamed('people');
      expect(await people.isGated('held')).toBe(true);
      const result = await runPodgate(cluster.plane, ['unhold', 'pod/held', '--namespace', people.name]);
      expect(result).toMatchObject({ code: 0 });
      await people.untilReleased('held');
    });

    test('the history of use is carried on, and `usage` reads it', async () => {
      const rowsIn = ({ data }) => JSON.parse(data['usage.json']).rows;
      // A leader saves the record as it stops.
      await cluster.podgate.stop();
      const stored = await cluster.client.get(own('v1/configmaps', 'podgate-usage'));
      expect(stored.data).not.toEqual(old.usage.data);
      for (const { queue, user, hours, decayed, using } of rowsIn(old.usage)) {
        const row = rowsIn(stored).find((row) => row.queue === queue && row.user === user);
        expect(Object.keys(row.decayed), queue).toEqual(Object.keys(decayed));
        for (const [resource, days] of Object.entries(hours)) {
          if (using[resource]) expect(sum(row.hours[resource]), queue).toBeGreaterThan(sum(days));
          else expect(sum(row.hours[resource]), queue).toBe(sum(days));
        }
      }
      const { stdout } = await runPodgate(cluster.plane, ['usage', '--by', 'user', '--output', 'json']);
      expect(JSON.parse(stdout).rows).toContainEqual(expect.objectContaining({ queue: 'people', user: 'carol' }));
      await cluster.podgate.startReplica();
    });
  }

  test('none of this logs a warning', () => {
    expect(cluster.problems()).toEqual([]);
  });
});
