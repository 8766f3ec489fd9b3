import type { X509Certificate } from 'node:crypto';
import { endOf, matchesKey, readCertificates, signerOf, startOf, type Material } from './material.ts';

export type Change = { reason: string } & (
  | { kind: 'issueAuthority' }
  | { kind: 'issueLeaf'; material: Material; signer: X509Certificate }
  | { kind: 'addAuthority'; material: Material }
  | { kind: 'amend'; material: Material }
);

type Step = Change | { kind: 'keep'; reviewAt: number };

export const ROTATION = {
  /** From the webhook configurations trusting a new CA to its first use, so that every API server has heard. */
  trustMs: 60_000,
  /** From the change of certificate to dropping the old CA: how late a replica may be. */
  overlapMs: 3_600_000,
};

/** Material whose certificate can be served now. */
interface Sound {
  kind: 'sound';
  material: Material;
  signer: X509Certificate;
  leaf: X509Certificate;
}

const isValidAt = (certificate: X509Certificate, now: number): boolean =>
  startOf(certificate) <= now && now < endOf(certificate);

const twoThirdsThrough = (certificate: X509Certificate): number =>
  endOf(certificate) - (endOf(certificate) - startOf(certificate)) / 3;

/** Finds the material sound, or says how to repair it. */
export function inspect(material: Material | undefined, names: readonly string[], now: number): Sound | Change {
  if (!material) return { kind: 'issueAuthority', reason: 'none is stored' };
  const signer = signerOf(material.caBundle, material.caKey);
  if (!signer) return { kind: 'issueAuthority', reason: 'the CA or its key is unusable' };
  if (!isValidAt(signer, now)) return { kind: 'issueAuthority', reason: 'the CA is not valid at this time' };

  const reissue = (reason: string): Change => ({ kind: 'issueLeaf', reason, material, signer });
  const [leaf] = readCertificates(material.cert);
  if (!leaf || !matchesKey(leaf, material.key)) return reissue('the certificate or its key is unusable');
  if (!leaf.checkIssued(signer) || !leaf.verify(signer.publicKey)) return reissue('another CA signed the certificate');
  if (!names.every((name) => leaf.checkHost(name, { subject: 'never' }))) {
    return reissue('the certificate is for other names');
  }
  if (endOf(leaf) > endOf(signer)) return reissue('the certificate outlives its CA');
  if (!isValidAt(leaf, now)) return reissue('the certificate is not valid at this time');
  return { kind: 'sound', material, signer, leaf };
}

/** Takes a step of a rotation once `nextStepAt` has come. If that is not set, it sets it `waitMs` ahead. */
function whenDue(material: Material, waitMs: number, now: number, change: Change): Step {
  const { nextStepAt } = material;
  if (nextStepAt !== undefined) return now < nextStepAt ? { kind: 'keep', reviewAt: nextStepAt } : change;
  return { kind: 'amend', reason: 'the next step needs a time', material: { ...material, nextStepAt: now + waitMs } };
}

/** Trust both CAs, then change the certificate, then drop the old CA. */
function rotationStep({ material, signer }: Sound, now: number, trusted: boolean): Step {
  const add = (reason: string): Step => ({ kind: 'addAuthority', reason, material });
  if (material.rotationRequested) return add('a rotation was requested');
  if (material.nextCaKey) {
    const next = signerOf(material.caBundle, material.nextCaKey);
    if (!next || !isValidAt(next, now)) return add('the new CA or its key is unusable');
    if (!trusted) return { kind: 'keep', reviewAt: Infinity };
    return whenDue(material, ROTATION.trustMs, now, {
      kind: 'issueLeaf',
      reason: 'the new CA is trusted',
      signer: next,
      material: { ...material, caKey: material.nextCaKey, nextCaKey: undefined, nextStepAt: now + ROTATION.overlapMs },
    });
  }
  if (readCertificates(material.caBundle).length > 1) {
    return whenDue(material, ROTATION.overlapMs, now, {
      kind: 'amend',
      reason: 'the old CA is no longer needed',
      material: { ...material, caBundle: signer.toString(), nextStepAt: undefined },
    });
  }
  const reviewAt = twoThirdsThrough(signer);
  return now < reviewAt ? { kind: 'keep', reviewAt } : add('the CA is due for renewal');
}

/**
 * What to do next with sound material. It depends only on its arguments, so replicas agree. `trusted` says that the
 * webhook configurations hold its whole `caBundle`.
 */
export function nextStep(sound: Sound, now: number, trusted: boolean): Step {
  const { material, signer, leaf } = sound;
  // A certificate that already lasts as long as its CA would gain nothing from renewal.
  const renewAt = endOf(leaf) === endOf(signer) ? endOf(leaf) : twoThirdsThrough(leaf);
  if (now >= renewAt) return { kind: 'issueLeaf', reason: 'the certificate is due for renewal', material, signer };
  const step = rotationStep(sound, now, trusted);
  return step.kind === 'keep' ? { kind: 'keep', reviewAt: Math.min(renewAt, step.reviewAt) } : step;
}
