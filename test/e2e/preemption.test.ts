import { expect, test } from 'vitest';
import { isGated } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { useCluster } from './support/cluster.ts';
import { outcomesOf } from './support/tenant.ts';

const cluster = useCluster();

const countsOf = (job) => ({ outcomes: outcomesOf(job), succeeded: job.status.succeeded, failed: job.status.failed });
const NOTHING_COUNTED = { outcomes: [], succeeded: undefined, failed: undefined };

test('a preempted gang that exits 0 is counted neither as done nor as failed, and runs again', async () => {
  const team = await cluster.team('preemption', { quota: { cpu: 2 }, preemption: { lowerPriority: true } });
  await team.submit('train', { pods: 2, annotations: { 'podgate.dev/gang': 'true' }, spec: { backoffLimit: 0 } });
  const victims = await team.untilPods(2, 'started', 'train');

  await team.submit('urgent', { annotations: { 'podgate.dev/priority': '100' } });
  expect(await team.untilPods(2, 'saved', 'train')).toEqual(victims);
  await team.untilPods(1, 'started', 'urgent');

  // Once the victims are gone, the Job controller has counted all that it ever will of them.
  const replacements = await until(async () => {
    const pods = await team.pods('train');
    expect(countsOf(await team.job('train'))).toEqual(NOTHING_COUNTED);
    return pods.length === 2 && pods.every(({ metadata }) => !victims.includes(metadata.name)) && pods;
  }, 'two new pods in place of the victims');
  expect(replacements.map(isGated)).toEqual([true, true]);
  expect((await team.job('train')).spec.podFailurePolicy).toBeUndefined();
  expect(await team.untilEvents('train', 'Preempted')).toHaveLength(1);
  expect(team.podsThat('started', 'train')).toEqual(victims);

  team.finish('urgent');
  expect(outcomesOf(await team.untilOver('urgent'))).toEqual(['Complete']);
  const names = replacements.map(({ metadata }) => metadata.name).sort();
  expect(await team.untilPods(4, 'started', 'train')).toEqual([...victims, ...names].sort());
  expect(countsOf(await team.job('train'))).toEqual(NOTHING_COUNTED);

  team.finish('train');
  expect(countsOf(await team.untilOver('train'))).toEqual({ outcomes: ['Complete'], succeeded: 2, failed: undefined });
  expect(team.podsThat('finished', 'train')).toEqual(names);
  expect(team.history.peak).toBe(2);
});
