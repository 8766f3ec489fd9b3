import { expect, test } from 'vitest';
import { failureOf } from '../../../../server/controller/effects/failure.ts';
import { ApiError, refusal } from '../../../../server/kube/errors.ts';

const answer = (code, fields = {}) => refusal('PATCH /pod', code, { code, message: 'words', ...fields });
const failedTest = answer(422, { reason: 'Invalid', details: {} });

test.each([
  ['no reply', new ApiError('reset', 0), 'unknown'],
  ["a proxy's 403", refusal('PATCH /pod', 403), 'unknown'],
  ['a timeout', answer(504, { reason: 'Timeout', details: {} }), 'unknown'],
  ['a busy server', answer(429, { reason: 'TooManyRequests', details: { retryAfterSeconds: 1 } }), 'unknown'],
  ['a 500 from etcd', answer(500, { message: 'etcdserver: request timed out' }), 'unknown'],
  ["a webhook's 500", answer(500, { message: 'admission webhook "a.test" denied the request: no' }), 'refused'],
  ['a failed test', failedTest, 'conflict'],
  ['a missing pod', answer(404, { reason: 'NotFound', details: { kind: 'pods' } }), 'conflict'],
  ["a webhook's own missing object", answer(404, { reason: 'NotFound', details: { kind: 'secrets' } }), 'refused'],
  ["a webhook's 422", answer(422, { reason: 'Invalid' }), 'refused'],
  ['a webhook out of reach', answer(500, { reason: 'InternalError', details: { causes: [{}] } }), 'refused'],
  ['a spent budget', answer(429, { details: { causes: [{ reason: 'DisruptionBudget' }] } }), 'refused'],
])('%s', (_, error, kind) => {
  expect(failureOf(error).kind).toBe(kind);
});

test("a refusal passes on only the first line, since the pod's spec follows", () => {
  expect(failureOf(answer(403, { message: 'no\nsecret' }))).toEqual({ kind: 'refused', message: 'no' });
});
