import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { gatePod } from '../../../policies/admission/mutate.ts';
import { readConfigMapReview, readPodReview } from '../../../policies/admission/review.ts';
import { validatePod } from '../../../policies/admission/validate.ts';
import { parsePolicy, policyTextOf } from '../../../policies/config/parse.ts';
import { orRefusal, Refusal } from '../../../policies/errors.ts';
import { LIMITS } from '../../../policies/limits.ts';
import { formatQuantity, parseQuantity } from '../../../policies/pods/quantity.ts';
import { Engine } from '../../../policies/engine/engine.ts';
import { fuzz, readers } from '../../support/fuzz.ts';
import { parseDuration } from '../../../policies/pods/time.ts';

/** Any other error fails the property. Both outcomes must occur, or the input never got past the first check. */
function givesValueOrRefusal(input, read, numRuns, checkRefusal) {
  const outcomes = new Set();
  const property = fc.property(input, (value) => {
    const result = orRefusal(() => read(value));
    outcomes.add(result instanceof Refusal ? 'refusal' : 'value');
    if (!(result instanceof Refusal)) return;
    expect(result.message.length).toBeLessThan(6000);
    checkRefusal(result, value);
  });
  fc.assert(property, { seed: 3, numRuns });
  expect(outcomes).toEqual(new Set(['refusal', 'value']));
}

const hasCode = (expected) => (refusal) => expect(refusal.code).toBe(expected);
const anyText = fc.string({ unit: 'binary' });
const madeOf = (pieces, maxLength) => fc.string({ unit: fc.constantFrom(...pieces), maxLength, size: 'max' });

const pathsOf = (value) =>
  typeof value === 'object'
    ? Object.keys(value).flatMap((key) => [[key], ...pathsOf(value[key]).map((rest) => [key, ...rest])])
    : [];

/** A good value with a few of its parts replaced or removed. */
function damaged(good) {
  const odd = fc.constantFrom(undefined, null, '', '__proto__', '1e99', -1, [], {}, [null], [{}], { constructor: {} });
  const edit = fc.tuple(fc.constantFrom(...pathsOf(good)), fc.oneof(odd, fc.jsonValue({ maxDepth: 2 })));
  return fc.array(edit, { maxLength: 3 }).map((edits) => {
    const copy = structuredClone(good);
    for (const [path, value] of edits) {
      const parent = path.slice(0, -1).reduce((part, key) => part?.[key], copy);
      if (parent && typeof parent === 'object') Reflect.set(parent, path.at(-1), structuredClone(value));
    }
    return JSON.parse(JSON.stringify(copy));
  });
}

test('any text is a quantity that reads back, or is refused', () => {
  const pieces = [...'0199.+- eEnumkKMGTP', 'Ki', 'Ei', '9'.repeat(20)];
  const read = (text) => {
    const amount = parseQuantity(text);
    expect(amount).toBeGreaterThanOrEqual(0n);
    const shown = formatQuantity(amount, 'memory');
    if (shown.length <= LIMITS.quantityLength) expect(parseQuantity(shown)).toBe(amount);
  };
  givesValueOrRefusal(fc.oneof(anyText, madeOf(pieces, 6)), read, 4000, hasCode('InvalidQuantity'));
});

test('any text is a whole number of milliseconds, or is refused', () => {
  const pieces = [...'0159.- dhms', 'ms', '1h', '9'.repeat(20)];
  const read = (text) => expect(parseDuration(text)).toSatisfy((ms) => Number.isSafeInteger(ms) && ms >= 0);
  givesValueOrRefusal(fc.oneof(anyText, madeOf(pieces, 6)), read, 4000, hasCode('InvalidDuration'));
});

const policy = {
  version: 1,
  queues: {
    batch: { namespaces: ['team-*'], quota: { cpu: 4, memory: '1Gi' }, backfillFor: '1m', paused: false },
    other: {
      namespaceSelector: { matchLabels: { a: 'b' }, matchExpressions: [{ key: 'c', operator: 'In', values: ['d'] }] },
    },
  },
  backoff: { base: '1s', max: '1m' },
  ignoreGates: ['example.com/gate'],
  logLevel: 'info',
};

test('any text is a policy, or is refused with a line that it has', () => {
  const marks = [...'[]{},:?-#|>"\'\\%!\t\n\r\0 a1', ': ', '- ', '\n  ', '&a ', '*a ', '<<: ', '\n---\n', '\n...\n'];
  const syntax = madeOf(
    [...marks, '!!set ', '!!omap ', '!!pairs ', '!!binary ', '!!timestamp ', '%YAML 1.1\n---\n'],
    8,
  );
  const good = stringify(policy);
  const spliced = fc
    .tuple(fc.nat(good.length), fc.nat(12), syntax)
    .map(([at, cut, text]) => good.slice(0, at) + text + good.slice(at + cut));
  const input = fc.oneof(
    anyText,
    syntax,
    spliced,
    damaged(policy).map((value) => stringify(value)),
  );
  givesValueOrRefusal(input, parsePolicy, 1200, ({ code, problems }, text) => {
    expect(code).toBe('InvalidPolicy');
    expect(problems[0].line).toSatisfy((line) => line >= 1 && line <= text.split(/\r\n?|\n/).length);
  });
});

test.each(Object.keys(readers))('damaged %s are read soundly, or refused', (name) => {
  expect(Object.values(fuzz(name, { seed: 3, numRuns: 300 }))).not.toContain(0);
});

const reviewOf = (object) => ({
  apiVersion: 'admission.k8s.io/v1',
  request: { uid: 'u', namespace: 'team-a', object },
});

test('any JSON is a pod that admission can judge, or is refused', () => {
  const resources = () => ({ requests: { cpu: '1' } });
  const status = (name) => ({
    name,
    resources: resources(),
    allocatedResources: { cpu: '2' },
    state: { terminated: { finishedAt: '2025-01-01T00:00:00Z' } },
  });
  const pod = {
    metadata: {
      name: 'one',
      creationTimestamp: '2025-01-01T00:00:00Z',
      deletionTimestamp: '2025-01-01T00:00:00Z',
      labels: { 'podgate.dev/queue': 'batch', 'podgate.dev/group': 'g' },
      annotations: { 'podgate.dev/group-size': '2', 'podgate.dev/priority': '1' },
      ownerReferences: [{ uid: 'o', controller: true }],
    },
    spec: {
      containers: [{ name: 'main', resources: resources() }],
      initContainers: [{ name: 'side', restartPolicy: 'Always', resources: resources() }],
      resources: resources(),
      overhead: { cpu: '1' },
      priority: 1,
      schedulingGates: [{ name: 'podgate.dev/admission' }],
      resourceClaims: [{ name: 'claim' }],
    },
    status: {
      phase: 'Succeeded',
      conditions: [{ type: 'PodResizePending', reason: 'Infeasible' }],
      containerStatuses: [status('main')],
      initContainerStatuses: [status('side')],
    },
  };
  const engine = new Engine(() => 'id');
  engine.apply({ kind: 'policy', policy: parsePolicy(stringify(policy)) }, 0);
  const namespace = { name: 'team-a', labels: {} };
  const judge = (body) => {
    const { object } = readPodReview(body);
    gatePod({ pod: object, namespace, now: 0, idFor: () => 'id' });
    validatePod(object, namespace, engine.view(), 0);
  };
  givesValueOrRefusal(fc.oneof(fc.jsonValue(), damaged(reviewOf(pod))), judge, 3000, ({ message }) =>
    expect(message).toMatch(/^\[[A-Za-z]+\] .+\.$/s),
  );
});

test('any JSON is a ConfigMap with a policy, or is refused', () => {
  const text = stringify(policy);
  const map = { metadata: { name: 'p' }, data: { 'policy.yaml': text }, binaryData: { 'policy.yaml': btoa(text) } };
  const read = (body) => parsePolicy(policyTextOf(readConfigMapReview(body).object));
  givesValueOrRefusal(fc.oneof(fc.jsonValue(), damaged(reviewOf(map))), read, 500, ({ code }) =>
    expect(['MalformedReview', 'InvalidPolicy']).toContain(code),
  );
});

test('docs/reference.md states every limit', () => {
  const page = readFileSync(new URL('../../../docs/reference.md', import.meta.url), 'utf8');
  const rows = [...page.matchAll(/^\| `(\w+)` \| ([\d,]+)( KiB| MiB)?/gm)].map(([, name, number, unit]) => [
    name,
    Number(number.replaceAll(',', '')) * ({ ' KiB': 2 ** 10, ' MiB': 2 ** 20 }[unit] ?? 1),
  ]);
  expect(Object.fromEntries(rows)).toEqual(LIMITS);
});
