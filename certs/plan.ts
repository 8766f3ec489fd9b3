import type { X509Certificate } from 'node:crypto';
import { endOf, matchesKey, readCertificates, signerOf, startOf, type Material } from './material.ts';

export type Change =
  | { kind: 'issueAuthority'; reason: string }
  | { kind: 'issueLeaf'; reason: string; material: Material; signer: X509Certificate };

export type Step = Change | { kind: 'keep'; material: Material; expiresAt: number; reviewAt: number };

const isValidAt = (certificate: X509Certificate, now: number): boolean =>
  startOf(certificate) <= now && now < endOf(certificate);

/** After two thirds of its life, unless it already lasts as long as its CA and a new one would gain nothing. */
function renewalTime(leaf: X509Certificate, signer: X509Certificate): number {
  return endOf(leaf) === endOf(signer) ? endOf(leaf) : endOf(leaf) - (endOf(leaf) - startOf(leaf)) / 3;
}

/** What to do next with the stored material. It depends only on its arguments, so replicas agree. */
export function nextStep(material: Material | undefined, names: readonly string[], now: number): Step {
  if (!material) return { kind: 'issueAuthority', reason: 'none is stored' };
  const signer = signerOf(material);
  if (!signer) return { kind: 'issueAuthority', reason: 'the CA or its key is unusable' };
  if (!isValidAt(signer, now)) return { kind: 'issueAuthority', reason: 'the CA is not valid at this time' };

  const reissue = (reason: string): Step => ({ kind: 'issueLeaf', reason, material, signer });
  const [leaf] = readCertificates(material.cert);
  if (!leaf || !matchesKey(leaf, material.key)) return reissue('the certificate or its key is unusable');
  if (!leaf.checkIssued(signer) || !leaf.verify(signer.publicKey)) return reissue('another CA signed the certificate');
  if (!names.every((name) => leaf.checkHost(name, { subject: 'never' }))) {
    return reissue('the certificate is for other names');
  }
  if (endOf(leaf) > endOf(signer)) return reissue('the certificate outlives its CA');
  if (!isValidAt(leaf, now)) return reissue('the certificate is not valid at this time');
  const reviewAt = renewalTime(leaf, signer);
  if (now >= reviewAt) return reissue('the certificate is due for renewal');
  return { kind: 'keep', material, expiresAt: endOf(leaf), reviewAt };
}
