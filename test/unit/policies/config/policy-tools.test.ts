import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { warningsAbout } from '../../../../policies/config/doubts.ts';
import { editorSchema } from '../../../../tools/commands/policy-schema.ts';
import { parsePolicy } from '../../../../policies/config/parse.ts';
import { recordOf } from '../../../../policies/workloads/pod-record.ts';
import { diffPolicies } from '../../../../tools/simulate/diff/preview.ts';
import { readPolicyFile } from '../../../../tools/commands/terminal/policy-file.ts';
import { given, policyOf, queue } from '../../../support/engine.ts';
import { readPolicyOrConfigMap } from '../../../../tools/commands/policy/manifest.ts';

const good = `# it's "ours" \\ é 🙂\nversion: 1\n\nqueues:\n  a:\n    namespaces: ["*", 'b']\n    quota: { cpu: 1 }\n`;
const configMap = (text) => ({ apiVersion: 'v1', kind: 'ConfigMap', data: { 'policy.yaml': text } });

describe('a policy file', () => {
  test.each([
    ['bare', (text) => text],
    ['a block', (text) => stringify(configMap(text))],
    ['a block with CRLF', (text) => stringify(configMap(text)).replaceAll('\n', '\r\n')],
    ['double quotes', (text) => stringify(configMap(text), { defaultStringType: 'QUOTE_DOUBLE', lineWidth: 40 })],
    ['single quotes', (text) => stringify(configMap(text), { defaultStringType: 'QUOTE_SINGLE' })],
    ['JSON', (text) => JSON.stringify(configMap(text), undefined, 2).replace('é', '\\u00e9')],
  ])('is read, and its mistake is placed in the file itself: %s', (_, wrap) => {
    expect(readPolicyOrConfigMap(wrap(good), 'f').policy).toEqual(parsePolicy(good));
    const bad = wrap(good.replace('quota', 'qouta'));
    const lines = bad.slice(0, bad.indexOf('qouta')).split('\n');
    const place = `f:${lines.length}:${lines.at(-1).length + 1}`;
    expect(() => readPolicyOrConfigMap(bad, 'f')).toThrow(`${place}: unknown key "qouta"`);
    const odd = wrap(good.replace('cpu: 1', 'cpu: 64Gi'));
    const before = odd.slice(0, odd.indexOf('64Gi')).split('\n');
    expect(warningsAbout(readPolicyOrConfigMap(odd, 'f'))).toMatchObject([
      { line: before.length, column: before.at(-1).length + 1 },
    ]);
  });

  test.each([
    ['apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue', /f:2:1: .*podgate import kueue/],
    ['kind: ConfigMap\ndata: { policy.yaml: a, policy.yaml: b }', /f:2:25: duplicate key/],
    ['kind: Secret', /f:1:1: the kind is "Secret"/],
    ['kind: ConfigMap\ndata: { policy.yml: x }', /f:2:1: .*no key policy.yaml \(its keys: policy.yml\)/],
    ['kind: ConfigMap\ndata:\n  policy.yaml:\n    version: 1', /f:3:3: policy.yaml must be text/],
  ])('that holds no policy says so: %j', (text, message) => {
    expect(() => readPolicyOrConfigMap(text, 'f')).toThrow(message);
  });

  test('may be UTF-16, and a missing one is named', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'podgate-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const path = join(folder, 'policy.yaml');
    await expect(readPolicyFile(path)).rejects.toThrow(`Cannot read ${path}`);
    writeFileSync(path, `\uFEFF${stringify(configMap(good))}`, 'utf16le');
    expect(await readPolicyFile(path)).toEqual(parsePolicy(good));
  });
});

describe("the editors' schema", () => {
  const accepts = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(editorSchema()));
  const withQueue = (fields) => `version: 1\nqueues: { a: { namespaces: [a], ${fields} } }`;

  test('is the published file (vitest -u rewrites it)', async () => {
    await expect(editorSchema()).toMatchFileSnapshot('../../../../deploy/policy.schema.json');
  });

  test.each([
    withQueue('quota: { cpu: 0.5, memory: 16Gi, pods: 10 }, backfillFor: 0'),
    withQueue('weight: "2", paused: "true", quota: , aliases: [2024]'),
    withQueue('namespaceSelector: { matchLabels: { paid: true, tier: 1 } }'),
    'version: "1"\nqueues:',
  ])('accepts, as podgate does, %j', (text) => {
    expect(() => parsePolicy(text)).not.toThrow();
    expect(accepts(parse(text))).toBe(true);
  });

  test('accepts every example', () => {
    const folder = 'deploy/examples/policies';
    const examples = readdirSync(folder).map((name) =>
      parse(readFileSync(join(folder, name), 'utf8'), { merge: true }),
    );
    expect(examples.length).toBeGreaterThan(0);
    for (const example of examples)
      expect(accepts(example.data ? parse(example.data['policy.yaml']) : example)).toBe(true);
  });

  test.each(['qouta: {}', 'weight: 0', 'placement: maybe', 'quota: [1]', 'namespaceSelector: '])(
    'refuses, as podgate does, %j',
    (fields) => {
      expect(() => parsePolicy(withQueue(fields))).toThrow('InvalidPolicy');
      expect(accepts(parse(withQueue(fields)))).toBe(false);
    },
  );
});

describe('a diff', () => {
  const diff = (story, next, budgets = []) => {
    const pods = [...story.pods.values()].map((pod) => recordOf(pod));
    const snapshot = { pods, namespaces: [], workloads: [], budgets, now: story.now };
    return diffPolicies(snapshot, story.policy, policyOf(next)).map(({ effect, name, reason }) =>
      [effect, name, reason].join(' ').trim(),
    );
  };
  const busy = () =>
    given(queue('q', { cpu: 2 }))
      .submit('q/low', { cpu: 2 })
      .change('q/low', (pod) => (pod.status.phase = 'Running'))
      .submit('q/high', { cpu: 2 }, { priority: 5 })
      .submit('q/huge', { cpu: 5 });
  const preempting = queue('q', { cpu: 2 }, { preemption: { lowerPriority: true } });

  test.each([
    ['the same policy', queue('q', { cpu: 2 }), []],
    ['more quota', queue('q', { cpu: 5 }), ['release high', 'wait huge QuotaFull']],
    ['less quota', queue('q', { cpu: 1 }), ['block high NeverFits']],
    ['a renamed queue', queue('r', { cpu: 2 }), ['block high UnknownQueue', 'block huge UnknownQueue']],
    ['preemption', preempting, ['evict low lowerPriority', 'release high']],
  ])('shows what follows from %s', (_, next, changes) => {
    expect(diff(busy(), next)).toEqual(changes);
  });

  test('evicts no pod that a budget protects', () => {
    expect(diff(busy(), preempting, [{ uid: 'b', namespace: 'team', selector: {}, allowed: 0 }])).toEqual([]);
  });

  test('leaves out an eviction that is due anyway, and shows one that is called off', () => {
    const story = busy().apply({ kind: 'policy', policy: policyOf(preempting) });
    expect(diff(story, preempting)).toEqual([]);
    expect(diff(story, queue('q', { cpu: 2 }))).toEqual(['block high QuotaFull', 'spare low lowerPriority']);
  });

  test('with no policy in force releases all of a long backlog that fits', () => {
    const story = given();
    for (let i = 0; i < 1200; i++) story.submit(`q/p${i}`, { cpu: 1 });
    expect(diff(story, queue('q', { cpu: 1100 })).filter((line) => line.startsWith('release'))).toHaveLength(1100);
  });
});
