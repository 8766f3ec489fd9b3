import { expect, test } from 'vitest';
import { until } from '../../deploy/sandbox/until.ts';
import { useCluster } from './support/cluster.ts';
import { isFinished } from './support/pod-history.ts';
import { outcomesOf } from './support/tenant.ts';

const cluster = useCluster();

test('a Job that reaches its run limit fails once, says why, and is not run again', async () => {
  const team = await cluster.team('run-limit', { quota: { cpu: 1 } });
  // The limit includes the container's start, which takes a few seconds on a busy machine.
  await team.submit('endless', { annotations: { 'podgate.dev/max-runtime': '10s' } });
  const first = await team.untilPods(1, 'started', 'endless');
  await team.submit('next');

  const isOver = async () => outcomesOf(await team.job('endless')).length > 0;
  team.finish('next');
  await until(
    async () => team.podsThat('started', 'endless').length > 1 || (await isOver()),
    'the Job to end or rerun',
  );
  expect(team.podsThat('started', 'endless')).toEqual(first);
  // Its container exits 0 on SIGTERM, which must not pass for success.
  expect(outcomesOf(await team.job('endless'))).toEqual(['Failed']);
  expect(await team.untilPods(1, 'saved', 'endless')).toEqual(first);
  const events = await team.untilEvents('endless', 'RunLimitReached');
  expect(events.map(({ count = 1 }) => count)).toEqual([1]);

  // The quota is free again. A failed Job makes no more pods, so with none left to run, none ever will.
  expect(outcomesOf(await team.untilOver('next'))).toEqual(['Complete']);
  await until(async () => (await team.pods('endless')).every(isFinished), 'the Job to have no pod left to run');
  expect(team.podsThat('started', 'endless')).toEqual(first);
  expect(outcomesOf(await team.job('endless'))).toEqual(['Failed']);
});
