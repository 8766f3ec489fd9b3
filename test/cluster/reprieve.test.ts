import { expect, test } from 'vitest';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { victimPatch } from '../../policies/pods/interruption.ts';
import { Interrupter } from '../../server/controller/effects/interrupter.ts';
import { WorkloadApi } from '../../server/controller/workload-api.ts';
import { failureOf } from '../../server/controller/effects/failure.ts';
import { ApiError } from '../../server/kube/errors.ts';
import { until, useCluster } from '../support/cluster.ts';

const cluster = useCluster();

const isEviction = ({ method, body }) => method === 'POST' && !body.deleteOptions.dryRun;
const isReprieve = ({ method, body }) => method === 'PATCH' && body.at(-1).op === 'remove';
const checks = { leads: () => true, stands: () => true, isGone: () => false, evicted: () => undefined };

/** A stamped pod that lingers once it is evicted, and an interrupter whose requests and clock the test controls. */
async function stampedPod() {
  const team = await cluster.namespace();
  const pod = recordOf(await team.submit('victim', { queue: undefined, metadata: { annotations: { a: 'b' } } }));
  await team.bind('victim');
  await cluster.client.patch(team.path('victim'), victimPatch(pod, 'reclaim', 'id', 'preemptor'));
  const clock = { now: 0 };
  const holds = [];
  const client = {
    list: (...args) => cluster.client.list(...args),
    send(request) {
      const hold = holds.find(({ when, taken }) => !taken && when(request));
      if (!hold) return cluster.client.send(request);
      return new Promise((resolve, reject) => {
        hold.taken = {
          pass: () => cluster.client.send(request).then(resolve, reject),
          timeOut: () => reject(new ApiError('timed out', 0)),
          land: () => cluster.client.send(request).then(() => ({ kind: 'written' }), failureOf),
        };
      });
    },
  };
  const interrupter = new Interrupter(new WorkloadApi(client), () => clock.now);
  const victims = [{ pods: [pod], rule: 'reclaim', suspends: new Map() }];
  return {
    team,
    clock,
    evict: () => interrupter.interrupt({ victims, id: 'id', evictedFor: 'preemptor' }, checks),
    reprieve: () => interrupter.reprieve(pod),
    /** Holds the next such request. It can then be passed on, or time out and land later. */
    hold(when) {
      const hold = { when };
      holds.push(hold);
      return until(() => hold.taken, 'the request');
    },
    async state() {
      const { metadata } = await team.get('victim');
      return { stamped: 'podgate.dev/evicted-for' in metadata.annotations, evicted: 'deletionTimestamp' in metadata };
    },
  };
}

function addCondition(team) {
  const conditions = [{ type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' }];
  return cluster.client.mergePatch(team.path('victim', 'status'), { status: { conditions } });
}

test('a reprieve takes the stamp off a pod that runs on, and can be repeated', async () => {
  const { reprieve, state } = await stampedPod();
  expect([await reprieve(), await reprieve()]).toEqual([true, true]);
  expect(await state()).toEqual({ stamped: false, evicted: false });
});

test.each([
  ['is terminating', (team) => team.delete('victim', 30)],
  ["has only the eviction's condition", addCondition],
])('a pod that %s keeps its stamp, even if the reprieve was already on its way', async (_, change) => {
  const { team, hold, reprieve, state } = await stampedPod();
  const [held, outcome] = [hold(isReprieve), reprieve().catch(failureOf)];
  const { pass } = await held;
  await change(team);
  await pass();
  expect(await outcome).toEqual({ kind: 'conflict' });
  expect(await reprieve()).toBe(true);
  expect(await state()).toMatchObject({ stamped: true });
});

test('a reprieve gives way to an eviction that is in flight, or timed out and may still land', async () => {
  const { hold, evict, reprieve, state } = await stampedPod();
  const [held, outcome] = [hold(isEviction), evict().catch(() => 'failed')];
  const { timeOut, land } = await held;
  expect(await reprieve()).toBe(false);
  timeOut();
  expect(await outcome).toBe('failed');
  expect(await reprieve()).toBe(false);
  await land();
  expect(await state()).toEqual({ stamped: true, evicted: true });
});

test('an eviction that never lands holds a reprieve up for a minute', async () => {
  const { clock, hold, evict, reprieve, state } = await stampedPod();
  await Promise.allSettled([hold(isEviction).then(({ timeOut }) => timeOut()), evict()]);
  clock.now = 59_999;
  expect(await reprieve()).toBe(false);
  clock.now = 60_000;
  expect(await reprieve()).toBe(true);
  expect(await state()).toEqual({ stamped: false, evicted: false });
});

test('an eviction waits for a reprieve, and keeps one that timed out from landing after the stamp', async () => {
  const { hold, evict, reprieve, state } = await stampedPod();
  const [heldReprieve, heldEviction] = [hold(isReprieve), hold(isEviction)];
  const outcomes = Promise.all([reprieve().catch(failureOf), evict()]);
  const delayed = await heldReprieve;
  delayed.timeOut();
  const { pass } = await heldEviction;
  expect(await delayed.land()).toEqual({ kind: 'conflict' });
  await pass();
  expect(await outcomes).toEqual([{ kind: 'unknown' }, true]);
  expect(await state()).toEqual({ stamped: true, evicted: true });
});

test('podgate has the rights to reprieve a pod that is no victim', async () => {
  const team = await cluster.team();
  await team.submit('pod');
  await team.untilReleased('pod');
  await cluster.client.patch(team.path('pod'), victimPatch(recordOf(await team.get('pod')), 'reclaim', 'id', 'nobody'));
  await until(async () => !(await team.get('pod')).metadata.annotations['podgate.dev/evicted-for'], 'the reprieve');
  expect(cluster.problems()).toEqual([]);
});
