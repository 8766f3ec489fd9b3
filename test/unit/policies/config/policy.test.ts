import { describe, expect, test } from 'vitest';
import { checkQueue } from '../../../../policies/admission/validate.ts';
import { doubtsAbout } from '../../../../policies/config/doubts.ts';
import { decodeText, parsePolicy, policyTextOf } from '../../../../policies/config/parse.ts';
import { queuesOpenTo } from '../../../../policies/config/policy.ts';
import { UNIT } from '../../../../policies/pods/quantity.ts';

const CLEAN = `version: 1
queues:
  a:
    namespaces: ["*"]
    quota:
      cpu: "0.1"
  b:
    namespaces: ["*"]
    quota:
      cpu: "8"
`;
const withQueue = (body, name = 'a') => `version: 1\nqueues:\n  ${name}: { ${body} }\n`;
const open = (body) => withQueue(`namespaces: ["*"], ${body}`);

describe('reading', () => {
  test('what is left out takes its default', () => {
    const { queues, ...rest } = parsePolicy(CLEAN);
    expect(queues.get('a')).toMatchObject({
      quota: new Map([['cpu', UNIT / 10n]]),
      backfillFor: 600_000,
      paused: false,
    });
    expect(rest).toMatchObject({ replacementGrace: 60_000, terminatingGrace: 300_000, ignoreGates: [] });
    expect(rest).toMatchObject({ backoff: { base: 1000, max: 300_000 }, logLevel: 'info' });
  });

  const queue = (cpu) => ({ namespaces: ['*'], quota: { cpu } });
  test.each(
    Object.entries({
      'a BOM': `\uFEFF${CLEAN}`,
      CRLF: CLEAN.replaceAll('\n', '\r\n'),
      'no-break spaces': CLEAN.replaceAll(' ', '\u00A0'),
      comments: `# quotas: [\n${CLEAN.replaceAll('\n', ' # why\n')}`,
      'document marks': `---\n${CLEAN}---\n# nothing more\n`,
      numbers: CLEAN.replace(/"([\d.]+)"/g, '$1'),
      'keys with nothing after them': `${CLEAN}backoff:\nignoreGates:\n`,
      JSON: JSON.stringify({ version: 1, queues: { a: queue(0.1), b: queue(8) } }, null, '\t'),
      'an anchor': CLEAN.replace('["*"]', '&all ["*"]').replace(': ["*"]', ': *all'),
      'a merge': CLEAN.replace('a:\n', 'a: &a\n').replace('b:\n    namespaces: ["*"]', 'b:\n    <<: *a'),
    }),
  )('a policy with %s reads like a clean one', (_, text) => {
    expect(text).not.toBe(CLEAN);
    expect(parsePolicy(text)).toEqual(parsePolicy(CLEAN));
  });

  test('numbers keep their spelling', () => {
    const text = withQueue('namespaceSelector: { matchLabels: { v: 1.10 } }, quota: { memory: 9007199254740993 }');
    const a = parsePolicy(text).queues.get('a');
    expect(a.quota.get('memory')).toBe(9007199254740993n * UNIT);
    expect(a.namespaceSelector).toEqual({ matchLabels: { v: '1.10' } });
  });

  test('a file that is not UTF-8 is read from binaryData', () => {
    const text = `# café\n${CLEAN}`;
    const utf16 = Buffer.from(`\uFEFF${text}`, 'utf16le');
    expect(policyTextOf({ binaryData: { 'policy.yaml': utf16.toString('base64') } })).toBe(text);
    expect(decodeText(utf16.swap16())).toBe(text);
    expect(decodeText(Buffer.from(text, 'latin1'))).toBe(text);
  });

  test('constructor is a name like any other', () => {
    expect(parsePolicy(CLEAN).queues.has('constructor')).toBe(false);
    const selector = 'namespaceSelector: { matchExpressions: [{ key: constructor, operator: Exists }] }';
    const policy = parsePolicy(withQueue(selector, 'constructor'));
    expect(queuesOpenTo({ name: 'x', labels: {} }, policy)).toEqual([]);
    expect(queuesOpenTo({ name: 'x', labels: { constructor: '' } }, policy)).toEqual(['constructor']);
  });
});

describe('refusing', () => {
  test.each([
    ['a misspelt key', CLEAN.replace('quota', 'qouta'), /^\[InvalidPolicy] policy.yaml:5:5: .*Did you mean "quota"/],
    ['a typo after a BOM and CRLF', `\uFEFF${CLEAN}loglevel: info`.replaceAll('\n', '\r\n'), /:11:1: .*"logLevel"/],
    [
      'a key that is like none',
      `${CLEAN}zzzzzzzz: 1`,
      /:11:1: .*Valid keys: version, topology, flavors, deviceClasses, queues/,
    ],
    ['a duplicate key', `${CLEAN}  a: {}\n`, /:11:3: duplicate key "a"/],
    ['a duplicate key in JSON', '{"version": 1, "version": 1}', /:1:16: duplicate key "version"/],
    ['16GB', CLEAN.replace('cpu: "8"', 'memory: 16GB'), /:10:15: queues.b.quota.memory: .*16Gi .* 16G /],
    ['a quota with no amount', CLEAN.replace(' "8"', ''), /:10:\d+: queues.b.quota.cpu/],
    ["ResourceQuota's spelling", open('quota: { requests.cpu: 1 }'), /Write "cpu"/],
    ['a resource that no pod can request', open('quota: { gpu: 1 }'), /nvidia.com\/gpu/],
    ['a duration with no unit', open('backfillFor: 10'), /10s or 10m/],
    ['an unclear boolean', open('placement: maybe'), /true or false/],
    ['a selector left blank', withQueue('namespaceSelector: '), /namespaceSelector is blank/],
    ['labels left blank', withQueue('namespaceSelector: { matchLabels: }'), /matchLabels is blank/],
    ['a queue that nobody may use', withQueue('quota: { cpu: 1 }'), /:3:3: no namespace may use/],
    ['a bare star', withQueue('namespaces: [*]'), /quotes around/],
    ['In with no values', open('namespaceSelector: { matchExpressions: [{ key: a, operator: In }] }'), /needs values/],
    ['a backoff that shrinks', `${CLEAN}backoff: { base: 1m, max: 1s }`, /at least backoff.base/],
    ['another version', CLEAN.replace('1', '2'), /:1:10: version must be 1/],
    ['tabs', 'version: 1\nqueues:\n\ta: {}\n', /:3:1: .*Indent with spaces/],
    ['a second document', `${CLEAN}---\n${CLEAN}`, /:11:1: a second YAML document/],
    ['a pasted code fence', ['```yaml', CLEAN, '```'].join('\n'), /:1:1: .*code fence/],
    ['an empty file', '# nothing\n', /empty/],
    ['a list', '- a\n', /must be a map/],
    ['an alias to itself', 'version: 1\nqueues: &q { a: *q }', /nested more than/],
    ['deep nesting', '['.repeat(100_000), /nested more than/],
    ['a huge file', '#'.repeat(600_000), /larger than 512 KiB/],
  ])('%s is refused with its place and cause', (_, text, message) => {
    expect(() => parsePolicy(text)).toThrow(message);
  });

  test.each([
    ['aliases', `a: b\n${'*\n'.repeat(250_000)}`, ':2:1: Alias cannot be an empty string'],
    ['keys', `a: b\n${'""\n'.repeat(170_000)}`, ':2:1: Implicit map keys need to be followed'],
    ['escapes', `a: "${'\\q'.repeat(250_000)}"`, ':1:5: Invalid escape sequence'],
    ['brackets', `a: b\n${']'.repeat(500_000)}`, ':2:1: Unexpected flow-seq-end'],
  ])('a file full of bad %s is refused for the first', (_, text, message) => {
    const { stackTraceLimit } = Error;
    expect(() => parsePolicy(text)).toThrow(message);
    expect(Error.stackTraceLimit).toBe(stackTraceLimit);
  });

  test('aliases cannot expand without bound', () => {
    const levels = Array.from({ length: 12 }, (_, i) => `k${i + 1}: &k${i + 1} [${`*k${i},`.repeat(9)}]`);
    expect(() => parsePolicy(['k0: &k0 [x]', ...levels].join('\n'))).toThrow('more than 200000 values');
  });

  test('__proto__ is refused by name and changes no prototype', () => {
    for (const text of [withQueue('', '__proto__'), `${CLEAN}  __proto__:\n`, `${CLEAN}__proto__: { paused: true }`]) {
      expect(() => parsePolicy(text)).toThrow('"__proto__"');
    }
    expect(() => parsePolicy(withQueue('valueOf: 1', '__proto__'))).toThrow('"valueOf"');
    expect(Object.hasOwn(Object.prototype, 'valueOf')).toBe(true);
    expect(Object.keys(Object.prototype)).toEqual([]);
  });

  test('several mistakes are reported at once', () => {
    expect(() => parsePolicy(CLEAN.replaceAll('quota', 'quotas'))).toThrow(/:5:5: .*\n.*:9:5: /);
  });

  test('a ConfigMap with the wrong key is told the right one', () => {
    expect(() => policyTextOf({ data: { 'policy.yml': CLEAN } })).toThrow('no key policy.yaml (its keys: policy.yml)');
  });
});

describe('who may use a queue', () => {
  const mayUse = (body, name, labels = {}) => queuesOpenTo({ name, labels }, parsePolicy(withQueue(body))).length > 0;

  test.each([
    ['team', 'team', true],
    ['team', 'team-a', false],
    ['team-*', 'team-a', true],
    ['team-*', 'my-team-a', false],
    ['*-a-*', 'x-a-y', true],
    ['ab*ba', 'aba', false],
  ])('pattern %s and namespace %s: %s', (pattern, name, allowed) => {
    expect(mayUse(`namespaces: ["${pattern}"]`, name)).toBe(allowed);
  });

  test('a namespace needs its name listed, or every term of the selector', () => {
    const terms = 'matchLabels: { team: ml }, matchExpressions: [{ key: env, operator: NotIn, values: [prod] }]';
    const body = `namespaces: [listed], namespaceSelector: { ${terms} }`;
    expect(mayUse(body, 'listed')).toBe(true);
    expect(mayUse(body, 'x', { team: 'ml' })).toBe(true);
    expect(mayUse(body, 'x', { team: 'ml', env: 'prod' })).toBe(false);
    expect(mayUse(body, 'x')).toBe(false);
  });
});

describe('trees and flavors', () => {
  const parse = (queues, flavors = { h100: {} }) => parsePolicy(JSON.stringify({ version: 1, flavors, queues }));
  const leaf = (more) => ({ namespaces: ['*'], ...more });
  const child = (more) => leaf({ parent: 'root', ...more });
  const chain = (levels) =>
    Object.fromEntries(Array.from({ length: levels }, (_, i) => [`q${i}`, leaf(i > 0 && { parent: `q${i - 1}` })]));

  test('a parent may come last, and pauses its descendants', () => {
    const { queues } = parse({ a: leaf({ parent: 'mid' }), mid: { parent: 'root' }, root: { paused: true } });
    expect([...queues.keys()]).toEqual(['a', 'mid', 'root']);
    expect(queues.get('a').parent).toBe(queues.get('mid'));
    expect(queues.get('a')).toMatchObject({ isLeaf: true, paused: true, parent: { isLeaf: false } });
    expect(parse(chain(16)).queues.size).toBe(16);
  });

  test('a parent narrows its descendants, and a pod sent to it is told its open leaves', () => {
    const policy = parse({ root: { namespaces: ['ml-*'] }, a: child(), b: child({ namespaces: ['ml-b'] }), c: leaf() });
    expect(queuesOpenTo({ name: 'web', labels: {} }, policy)).toEqual(['c']);
    expect(() => checkQueue('root', { name: 'ml-a', labels: {} }, policy)).toThrow(/^\[ParentQueue].*may use: a\.$/);
  });

  test.each([
    [/cycle: a, b, a/, { c: leaf({ parent: 'a' }), a: { parent: 'b' }, b: { parent: 'a' } }],
    [/cycle: a, a/, { a: leaf({ parent: 'a' }) }],
    [/parent "rot" does not exist. Did you mean "root"/, { root: leaf(), a: leaf({ parent: 'rot' }) }],
    [/"q16": it is more than 16 levels/, chain(17)],
    [/flavor "h10", which does not exist. Did you mean "h100"/, { a: leaf({ flavors: [{ name: 'h10' }] }) }],
    [/flavor "h100" twice/, { a: leaf({ flavors: [{ name: 'h100' }, { name: 'h100' }] }) }],
    [/weight must be more than 0/, { a: leaf({ weight: 0 }) }],
    [/weight must be/, { a: leaf({ weight: 'Infinity' }) }],
    [/after must be more than 0s/, { a: leaf({ startTimeout: { after: '0s' } }) }],
    [/backfillFor is not inherited/, { root: { backfillFor: '0s' }, a: child() }],
    [/preemption is not inherited/, { root: { preemption: { minRuntime: '1s' } }, a: child() }],
    [/startTimeout is not inherited/, { root: { startTimeout: { evict: true } }, a: child() }],
    [/borrowBeforeNextFlavor is not inherited/, { root: { borrowBeforeNextFlavor: true }, a: child() }],
  ])('refused: %s', (message, queues) => {
    expect(() => parse(queues)).toThrow(message);
  });

  test.each([
    [/needs a key/, { tolerations: [{}] }],
    [/takes no value/, { tolerations: [{ key: 'a', operator: 'Exists', value: 'b' }] }],
    [/needs effect: NoExecute/, { tolerations: [{ key: 'a', tolerationSeconds: 5 }] }],
    [/must be a label value/, { nodeLabels: { a: 'two words' } }],
    [/must be a Kubernetes name/, { nodeLabels: { 'example..com/a': 'b' } }],
  ])('a flavor that no pod could carry is refused: %s', (message, flavor) => {
    expect(() => parse({}, { flavor })).toThrow(message);
  });

  const cpu = { cpu: 1 };
  test.each([
    [/queue "a" has pods, but is not in/, {}, { queues: ['a', 'a'] }],
    [/queue "root" has pods, but is a parent/, { root: {}, a: child() }, { queues: ['root', 'a'] }],
    [/flavor "l4" has pods/, {}, { flavors: ['h100', 'l4'] }],
    [/"b" has 0 of cpu/, { root: {}, a: child({ quota: cpu }), b: child(), c: child({ quota: { cpu: 0 } }) }, {}],
    [/"b" has 0 of cpu/, { root: {}, mid: child(), a: leaf({ parent: 'mid', quota: cpu }), b: child() }, {}],
    [/borrowLimit .* no parent/, { a: leaf({ quota: cpu, borrowLimit: cpu }), b: leaf() }, {}],
    [/lendLimit .* on cpu: no queue/, { root: {}, a: child({ flavors: [{ name: 'h100', lendLimit: cpu }] }) }, {}],
  ])('one warning: %s', (message, queues, inUse) => {
    expect(doubtsAbout(parse(queues), { queues: [], flavors: [], ...inUse })).toMatchObject([
      { message: expect.stringMatching(message) },
    ]);
  });
});
