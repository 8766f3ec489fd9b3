import { createPrivateKey, X509Certificate } from 'node:crypto';

/** Everything that replicas share. Certificates and keys are PEM. */
export interface Material {
  /** Every CA that clients should trust. The one that matches `caKey` signs. */
  caBundle: string;
  caKey: string;
  cert: string;
  key: string;
  /** The key of the CA in `caBundle` that will sign once it is trusted. Set during the first part of a rotation. */
  nextCaKey?: string;
  /** When the rotation under way takes its next step, in epoch milliseconds. */
  nextStepAt?: number;
  rotationRequested?: boolean;
}

/** The names by which a Service is reached. The API server checks the first. */
export function serviceNames(service: string, namespace: string): string[] {
  const short = `${service}.${namespace}`;
  return [`${short}.svc`, `${short}.svc.cluster.local`, short, service];
}

/** The certificates in a PEM text, or none if any is damaged. */
export function readCertificates(pem: string): X509Certificate[] {
  try {
    const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
    return blocks.map((block) => new X509Certificate(block));
  } catch {
    return [];
  }
}

export function matchesKey(certificate: X509Certificate, key: string): boolean {
  try {
    return certificate.checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

/** The CA that can sign, if its key is of the one kind that podgate signs with. */
export function signerOf(caBundle: string, caKey: string): X509Certificate | undefined {
  return readCertificates(caBundle).find(
    (ca) => ca.ca && matchesKey(ca, caKey) && ca.publicKey.asymmetricKeyDetails?.namedCurve === 'prime256v1',
  );
}

export const startOf = (certificate: X509Certificate): number => Date.parse(certificate.validFrom);
export const endOf = (certificate: X509Certificate): number => Date.parse(certificate.validTo);
