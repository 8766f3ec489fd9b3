import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { carryOut } from '../../certs/issue.ts';
import { endOf, serviceNames } from '../../certs/material.ts';
import { nextStep } from '../../certs/plan.ts';

const day = 86_400_000;
const now = Date.now();
const names = serviceNames('podgate', 'podgate-system');
const advance = (material, at = now, wanted = names) => carryOut(nextStep(material, wanted, at), wanted, at);
const expiry = (pem) => endOf(new X509Certificate(pem));
const good = await advance(undefined);
const other = await advance(undefined);

test.each(names)('a TLS client that trusts the CA accepts the certificate as %s', async (servername) => {
  const server = createServer({ cert: good.cert, key: good.key }, (socket) => socket.end()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const socket = connect({ host: '127.0.0.1', port: server.address().port, ca: good.caBundle, servername }).resume();
  await once(socket, 'secureConnect');
  expect(socket.authorized).toBe(true);
  expect(socket.getPeerCertificate().nistCurve).toBe('P-256');
});

test('fresh material is kept, even by a replica whose clock is behind', () => {
  expect(nextStep(good, names, now - 600_000)).toMatchObject({ kind: 'keep', expiresAt: expiry(good.cert) });
});

test('the certificate is renewed under the same CA months before it expires', async () => {
  const { reviewAt, expiresAt } = nextStep(good, names, now);
  expect(expiresAt - reviewAt).toBeGreaterThan(100 * day);
  expect(nextStep(good, names, reviewAt - 1).kind).toBe('keep');
  const renewed = await advance(good, reviewAt);
  expect(renewed.caBundle).toBe(good.caBundle);
  expect(expiry(renewed.cert)).toBeGreaterThan(expiresAt);
});

test('a certificate ends with its CA, and is not then renewed over and over', async () => {
  const end = expiry(good.caBundle);
  const last = await advance(good, end - 30 * day);
  expect(expiry(last.cert)).toBe(end);
  expect(nextStep(last, names, end - 1).kind).toBe('keep');
  expect(nextStep(last, names, end).kind).toBe('issueAuthority');
});

test('the signer is found among several trusted CAs', () => {
  expect(nextStep({ ...good, caBundle: other.caBundle + good.caBundle }, names, now).kind).toBe('keep');
});

test.each([
  ['an empty certificate', { cert: '' }, 'issueLeaf'],
  ['a damaged certificate', { cert: good.cert.replace(/\n.{20}/, '\n') }, 'issueLeaf'],
  ["another certificate's key", { key: other.key }, 'issueLeaf'],
  ["another CA's certificate", { cert: other.cert, key: other.key }, 'issueLeaf'],
  ['no CA', { caBundle: '' }, 'issueAuthority'],
  ['a damaged CA key', { caKey: 'not a key' }, 'issueAuthority'],
  ["another CA's key", { caKey: other.caKey }, 'issueAuthority'],
  ['a leaf in place of the CA', { caBundle: good.cert, caKey: good.key }, 'issueAuthority'],
])('material with %s is repaired in one step', async (_, damage, kind) => {
  const broken = { ...good, ...damage };
  expect(nextStep(broken, names, now).kind).toBe(kind);
  expect(nextStep(await advance(broken), names, now).kind).toBe('keep');
});

test('material copied from another namespace gets a certificate for this one', async () => {
  const namespace = 'n'.repeat(63);
  const moved = await advance(good, now, serviceNames('podgate', namespace));
  expect(new X509Certificate(moved.cert).checkHost(`podgate.${namespace}.svc`)).toBeDefined();
  expect(moved.caBundle).toBe(good.caBundle);
});
