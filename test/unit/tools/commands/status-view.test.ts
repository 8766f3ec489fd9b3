import { expect, test } from 'vitest';
import { bar, coloured, describeStatus, wantsColour } from '../../../../tools/commands/status/view.ts';
import { given, parent, queue } from '../../../support/engine.ts';

test.each([
  ['0', '0', '░░░░░░░░░░'],
  ['1m', '100', '█░░░░░░░░░'],
  ['99', '100', '█████████░'],
  ['1Gi', '1024Mi', '██████████'],
  ['101', '100', '█████████▒'],
  ['2', '0', '▒▒▒▒▒▒▒▒▒▒'],
])('%s of %s is drawn as %s', (used, quota, drawn) => {
  expect(bar({ used, quota })).toBe(drawn);
});

test('only a terminal gets colour, and NO_COLOR turns it off', () => {
  expect(coloured('a █▒')).toBe('a \x1b[32m█\x1b[39m\x1b[33m▒\x1b[39m');
  expect([wantsColour(true, {}), wantsColour(true, { NO_COLOR: '' })]).toEqual([true, true]);
  expect([wantsColour(false, {}), wantsColour(true, { NO_COLOR: '1' })]).toEqual([false, false]);
});

const linesOf = (status) => describeStatus(status, 0).map((line) => line.replace(/ +/g, ' '));
const leaf = (name, quota) => queue(name, quota, { parent: 'org' });
const running = () => given(parent('org'), leaf('old', { cpu: 4 })).submit('old/p', { cpu: 2 });

test('a parent shows the pods that are charged to it, and a queue with no rows says so', () => {
  const { status } = running().edit(parent('org'), leaf('new', { cpu: 4 }), leaf('bare', {}));
  expect(linesOf(status).slice(1)).toEqual([
    'org cpu █████░░░░░ 2/4 4',
    '├─ new cpu ░░░░░░░░░░ 0/4 2 4',
    '└─ bare (no quota)',
    '',
    'QUEUE RUNNING WAITING OLDEST REASONS',
    'org 1 0',
  ]);
});

test('pods without a queue are counted, and apart from that those that run uncharged', () => {
  const { status } = running()
    .submit('old/waits', { cpu: 4 })
    .edit(queue('new', {}, { namespaces: ['other'] }));
  expect(linesOf(status).slice(4)).toEqual([
    '',
    'Pods whose queue is not in the policy: 2. Those that wait will not be released.',
    '',
    'Released pods that are charged to no queue: 1. What they use counts against no quota.',
  ]);
});

test('rows that did not fit are not taken for a lack of quota', () => {
  const { status } = given(queue('a', {}));
  expect(linesOf({ ...status, queues: [{ ...status.queues[0], omittedResources: 7 }] }).slice(1)).toEqual([
    'a (7 left out)',
    '',
    'Nothing runs or waits in these queues.',
    '',
    'Resource rows left out, since the status is full: 7. The metrics have them all.',
  ]);
});

test('three levels of queues with flavors fit 100 columns, with what is lent, ceilings and pauses', () => {
  const flavor = (name, gpus, more) => ({ name, quota: { 'nvidia.com/gpu': gpus }, ...more });
  const cluster = given(
    { flavors: { h100: {}, 'a100-80gb': {} } },
    parent('research'),
    parent('foundation-models', { parent: 'research' }),
    queue('speech-recognition', {}, { parent: 'foundation-models', flavors: [flavor('h100', 48)] }),
    queue(
      'vision',
      { memory: '2000Gi' },
      {
        parent: 'foundation-models',
        flavors: [flavor('h100', 128), flavor('a100-80gb', 8, { paused: 'New drivers' })],
      },
    ),
    queue(
      'interns',
      {},
      {
        parent: 'research',
        paused: 'Closed until the summer. Ask in #gpu-help if you need to run something before then.',
      },
    ),
  );
  cluster.submit('speech-recognition/train', { gpu: 64 }).submit('vision/train', { gpu: 128 });
  const lines = describeStatus(cluster.status, cluster.now);
  expect(lines.filter(({ length }) => length > 100)).toEqual([]);
  expect(lines.join('\n')).toMatchInlineSnapshot(`
    "QUEUE                      RESOURCE                     USED/QUOTA   BORROWED   LENT   CEILING
    research                   nvidia.com/gpu (h100)        64/176                         176
    │                          memory                       0/2000Gi                       2000Gi
    │                          nvidia.com/gpu (a100-80gb)   0/8                            8
    ├─ foundation-models       nvidia.com/gpu (h100)        64/176                         176
    │  │                       memory                       0/2000Gi                       2000Gi
    │  │                       nvidia.com/gpu (a100-80gb)   0/8                            8
    │  ├─ speech-recognition   nvidia.com/gpu (h100)        64/48        16                176
    │  └─ vision               nvidia.com/gpu (h100)        0/128                   16     176
    │                          memory                       0/2000Gi                       2000Gi
    │                          nvidia.com/gpu (a100-80gb)   0/8                            8
    └─ interns                 (no quota)

    QUEUE                     RUNNING  WAITING  OLDEST  REASONS
    research                  1        1        0s
    ├─ foundation-models      1        1        0s
    │  ├─ speech-recognition  1        0
    │  └─ vision              0        1        0s      QuotaFull 1
    │                                                   flavor a100-80gb is paused: New drivers
    └─ interns (paused)       0        0                paused: Closed until the summer. Ask in
                                                        #gpu-help if you need to run something before
                                                        then."
  `);
});
