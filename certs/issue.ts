import type * as X509 from '@peculiar/x509';
import { createPrivateKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { endOf, type Material } from './material.ts';
import type { Change } from './plan.ts';

const dayMs = 86_400_000;
const authorityLifeMs = 3650 * dayMs;
const leafLifeMs = 365 * dayMs;
// The API server's clock may be behind ours.
const backdateMs = 3_600_000;
const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** Most starts find a certificate stored, and never pay for this import. */
async function loadLibrary(): Promise<typeof X509> {
  await import('reflect-metadata');
  return import('@peculiar/x509');
}

const generateKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);

const keyPem = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString();

async function issueAuthority(now: number): Promise<Pick<Material, 'caBundle' | 'caKey'>> {
  const x509 = await loadLibrary();
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=podgate CA ${now}`,
    keys,
    signingAlgorithm: algorithm,
    notBefore: new Date(now - backdateMs),
    notAfter: new Date(now + authorityLifeMs),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { caBundle: `${certificate.toString('pem')}\n`, caKey: keyPem(keys.privateKey) };
}

async function issueLeaf(
  signer: X509Certificate,
  signerKey: string,
  names: readonly string[],
  now: number,
): Promise<Pick<Material, 'cert' | 'key'>> {
  const x509 = await loadLibrary();
  const keys = await generateKeys();
  const issuer = new x509.X509Certificate(signer.toString());
  const issuerKeyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const pkcs8 = createPrivateKey(signerKey).export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=podgate',
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', pkcs8, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    notBefore: new Date(now - backdateMs),
    notAfter: new Date(Math.min(now + leafLifeMs, endOf(signer))),
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: 'dns', value }))),
      ...(issuerKeyId ? [new x509.AuthorityKeyIdentifierExtension(issuerKeyId)] : []),
    ],
  });
  return { cert: `${certificate.toString('pem')}\n`, key: keyPem(keys.privateKey) };
}

/** The material to store in place of what `change` was planned from. */
export async function carryOut(change: Change, names: readonly string[], now: number): Promise<Material> {
  if (change.kind === 'amend') return change.material;
  if (change.kind === 'issueLeaf') {
    return { ...change.material, ...(await issueLeaf(change.signer, change.material.caKey, names, now)) };
  }
  const authority = await issueAuthority(now);
  if (change.kind === 'addAuthority') {
    const { caBundle, caKey, cert, key } = change.material;
    return { caBundle: `${caBundle.trimEnd()}\n${authority.caBundle}`, caKey, cert, key, nextCaKey: authority.caKey };
  }
  return { ...authority, ...(await issueLeaf(new X509Certificate(authority.caBundle), authority.caKey, names, now)) };
}
