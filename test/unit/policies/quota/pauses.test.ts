import { describe, expect, test } from 'vitest';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import { given, parent, queue, stamp } from '../../../support/engine.ts';

const read = (value) =>
  parsePolicy(`version: 1\nqueues:\n  a:\n    namespaces: [a]\n    paused: ${value}\n`).queues.get('a');
const flavors = { flavors: { h100: { nodeLabels: { gpu: 'h100' } }, a100: { nodeLabels: { gpu: 'a100' } } } };
const of = (name, gpus, more = {}) => ({ name, quota: { 'nvidia.com/gpu': gpus }, ...more });
const team = (paused, more = {}) => queue('a', {}, { flavors: [of('h100', 8, { paused }), of('a100', 2)], ...more });
const onH100 = { spec: { nodeSelector: { gpu: 'h100' } } };
const said = ({ status }) => status.queues.flatMap(({ line }) => line.map((one) => `${one.reason}: ${one.figures}`));

describe('a text', () => {
  test.each(['false', '"false"', ''])('%j pauses nothing', (value) => {
    expect(read(value)).toMatchObject({ paused: false, pausedBecause: undefined });
  });

  test.each(['"no"', '"Off"', '"FALSE "', 'flase', '0', '" "', 'none', 'not paused', '"yes"', 'false,'])(
    '%s is refused',
    (value) => expect(() => read(value)).toThrow(/5:13: queues.a.paused must be true or false, or a text/),
  );

  test('is shown to those who wait in a descendant, and in the status', () => {
    const cluster = given(
      parent('org', { paused: 'New drivers,\n until 14:00' }),
      queue('a', { cpu: 1 }, { parent: 'org' }),
    );
    expect(said(cluster.submit('a/p', { cpu: 1 }))).toEqual([
      'QueuePaused: queue "org", which "a" is part of, is paused (New drivers, until 14:00)',
    ]);
    expect(cluster.status.queues[1]).toMatchObject({ paused: true, pausedBecause: 'New drivers, until 14:00' });
  });
});

describe('a paused flavor', () => {
  test('is passed over, and named when the next is full', () => {
    const cluster = given(flavors, team('repairs')).submit('a/p', { gpu: 2 }).submit('a/q', { gpu: 2 });
    expect(stamp(cluster.pods.get('a/p'), 'flavor')).toBe('a100');
    expect(said(cluster)).toEqual([
      'QuotaFull: nvidia.com/gpu (a100): needs 2, 0 of 2 free; flavor "h100" of queue "a" is paused (repairs)',
    ]);
    expect(cluster.status.queues[0]).toMatchObject({
      paused: false,
      resources: [{ paused: true, pausedBecause: 'repairs' }, {}],
    });
    expect(cluster.edit(flavors, team(false)).running()).toEqual(['a/p', 'a/q']);
  });

  test('is the reason where no other would do, and holds up nobody', () => {
    const cluster = given(flavors, team(true, { backfillFor: '0s' }))
      .submit('a/picky', { gpu: 1 }, onH100)
      .submit('a/large', { gpu: 4 })
      .submitGroup('a/gang', 3, { gpu: 1 })
      .submit('a/huge', { gpu: 9 }, onH100)
      .submit('a/small', { gpu: 1 });
    expect(cluster.running()).toEqual(['a/small']);
    expect(said(cluster).map((text) => text.split(':')[0])).toEqual([
      'QueuePaused',
      'QueuePaused',
      'QueuePaused',
      'NeverFits',
    ]);
  });

  test('keeps a whole group waiting for the one member that needs it', () => {
    const cluster = given(flavors, team(true))
      .submit('a/head', { cpu: 1 }, { group: 'g', groupSize: 2 })
      .submit('a/worker', { gpu: 4 }, { group: 'g', groupSize: 2 });
    expect(said(cluster)).toEqual(['QueuePaused: flavor "h100" of queue "a" is paused']);
    expect(cluster.running()).toEqual([]);
  });

  test('evicts nothing, for itself or for a preemptor', () => {
    const more = { preemption: { lowerPriority: true } };
    const cluster = given(flavors, team(false, more)).submit('a/low', { gpu: 8 }).edit(flavors, team(true, more));
    cluster.submit('a/high', { gpu: 8 }, { priority: 10 });
    expect(cluster.running()).toEqual(['a/low']);
    expect(cluster.edit(flavors, team(false, more)).terminating()).toEqual(['a/low']);
  });

  test("may be a parent's", () => {
    const org = parent('org', { flavors: [{ name: 'h100', paused: true }] });
    const cluster = given(flavors, org, team(false, { parent: 'org' })).submit('a/p', { gpu: 1 }, onH100);
    expect(said(cluster)).toEqual(['QueuePaused: flavor "h100" of queue "org", which "a" is part of, is paused']);
  });

  test('holds nothing back in a queue that only observes', () => {
    const cluster = given(flavors, team(true, { enforce: false })).submit('a/p', { gpu: 1 }, onH100);
    expect(cluster.status.queues[0]).toMatchObject({ running: 1, wouldWait: [{ reason: 'QueuePaused', pods: 1 }] });
  });
});
