import { expect, test } from 'vitest';
import { warningsAbout } from '../../../../policies/config/doubts.ts';
import { parsePolicy, readPolicy } from '../../../../policies/config/parse.ts';
import { policyChanges } from '../../../../tools/commands/policy/compare.ts';

const QUEUES = 'version: 1\nqueues: { vision: { namespaces: ["*"], quota: { cpu: 1 } } }\nwindows:\n';
const policyWith = (...windows) => QUEUES + windows.map((one, i) => `  w${i}: { ${one} }\n`).join('');
const [RACK, CPU] = ['for: 1h, nodes: { rack: a }', 'for: 12h, queues: { vision: { quota: { cpu: 2 } } }'];

test.each([
  ['2030-03-04T08:00:00Z', '08:00'],
  ['2030-03-04 8:00', '08:00'],
  ['"2030-03-04 08:00 UTC"', '08:00'],
  ['2030-03-04T09:00:00+01:00', '08:00'],
  ['2030-03-04 09:00, timeZone: Europe/Berlin', '08:00'],
  ['2030-03-04', '00:00'],
])('from: %s is read', (from, time) => {
  expect(parsePolicy(policyWith(`from: ${from}, ${RACK}`)).windows[0].starts).toBe(Date.parse(`2030-03-04T${time}Z`));
});

test.each([
  [RACK, 'lacks a start'],
  [`from: 2030-02-30, ${RACK}`, 'is not a time'],
  [`from: 04/03/2030, ${RACK}`, 'is not a time'],
  [`from: 2030-03-04, schedule: "@daily", ${RACK}`, 'both from and schedule'],
  [`from: 2030-03-04T08:00:00Z, timeZone: UTC, ${RACK}`, 'an offset of its own'],
  [`schedule: "0 25 * * *", ${RACK}`, 'is no schedule'],
  [`schedule: "0 0 0 * * *", ${RACK}`, 'is no schedule'],
  [`schedule: "0 0 31 2 *", ${RACK}`, 'never comes'],
  [`schedule: "TZ=UTC 0 0 * * *", ${RACK}`, 'Write timeZone'],
  [`schedule: "@daily", timeZone: Berlin, ${RACK}`, 'is no time zone'],
  ['from: 2030-03-04, for: 1h', 'it does nothing'],
  ['from: 2030-03-04, for: 0, nodes: { rack: a }', 'at least 1s'],
  ['from: 2030-03-04, for: 1h, nodes: {}', 'nodes has no label'],
  ['from: 2030-03-04, for: 1h, queues: { vison: { weight: 2 } }', 'no queue "vison". Did you mean "vision"'],
  ['from: 2030-03-04, for: 1h, queues: { vision: {} }', 'changes nothing'],
  ['from: 2030-03-04, for: 1h, queues: { vision: { flavors: [{ name: f }] } }', 'has no flavor "f"'],
])('%s is refused once, with its line', (window, message) => {
  expect(() => parsePolicy(policyWith(window))).toThrow(new RegExp(`^\\S+ policy.yaml:4:\\d+: .*${message}.*$`));
});

test.each([
  [[`from: 2029-12-01, ${RACK}`], /^4 .*is in the past/],
  [['from: 2030-03-04, for: 1h, nodes: { rack: z }'], /^4 .*selects no node/],
  [
    [`from: 2030-03-04, ${RACK}`, 'from: 2030-03-04 00:30, for: 1h, nodes: { os: linux }'],
    /^5 .*overlaps window "w0" from 2030-03-04T00:30/,
  ],
  [
    [`schedule: "0 20 * * *", ${CPU}`, `from: 2031-03-04, ${CPU}`],
    /^5 .*quota of cpu in queue "vision", and "w1" wins/,
  ],
  [[`schedule: "0 20 * * 5", ${CPU}`, `schedule: "0 7 * * *", ${CPU}`], /^5 .*overlaps/],
  [[`schedule: "0 20 * * *", ${CPU}`, `schedule: "0 8 * * *", ${CPU}`], /^$/],
  [[`from: 2030-03-04, ${RACK}`, `from: 2030-03-04, ${CPU}`], /^$/],
])('%j gets the warning %s', (windows, warning) => {
  const found = warningsAbout(readPolicy(policyWith(...windows)), {
    now: Date.UTC(2030, 0),
    nodes: [{ rack: 'a', os: 'linux' }],
  });
  expect(found.map(({ line, message }) => `${line} ${message}`).join('\n')).toMatch(warning);
});

test('a diff shows the settings of a window', () => {
  const [before, after] = [policyWith(), policyWith(`from: 2030-03-04, ${CPU}`)].map((text) => parsePolicy(text));
  expect(policyChanges(before, after).settings.map(({ key, to }) => `${key} ${to}`)).toEqual([
    'windows.w0.from 2030-03-04T00:00:00Z',
    'windows.w0.for 12h',
    'windows.w0.queues.vision.quota.cpu 2',
  ]);
});
