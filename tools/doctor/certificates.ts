import type { X509Certificate } from 'node:crypto';
import { endOf, readCertificates, startOf } from '../../certs/material.ts';
import type { Secret } from '../../policies/kubernetes.ts';
import { materialOf, SECRET_NAME } from '../../server/certs/secret.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { failed, logsOf, ok, unknown, warning, type Advice, type Finding, type Subject } from './finding.ts';
import { readConfigurations } from './webhooks.ts';

/** podgate and cert-manager both renew with a third left. */
const OVERDUE_FRACTION = 1 / 6;

interface Trust {
  webhook: string;
  authorities: X509Certificate[];
}

const endDate = (certificate: X509Certificate): string => new Date(endOf(certificate)).toISOString().slice(0, 10);

function keeperAdvice(home: string, certManager: boolean): Advice {
  return certManager
    ? {
        cause: 'cert-manager or its CA injector is not running, or the issuer is not ready.',
        remedy: `Read kubectl --namespace ${home} describe certificate podgate-serving. Correct the value certManager.issuerRef, or set certManager.enabled=false.`,
      }
    : {
        cause: 'A running replica keeps the certificate and caBundle. None runs, or another tool overwrites them.',
        remedy: `Mend the replicas, and read ${logsOf(home)}. Have Argo CD or Flux ignore caBundle.`,
      };
}

/** Why an API server would refuse this chain, whose first certificate is the one that is served. */
function flawOf(leaf: X509Certificate, chain: X509Certificate[], trusts: Trust[], host: string): string | undefined {
  const now = Date.now();
  if (now > endOf(leaf)) return `expired on ${endDate(leaf)}`;
  if (now < startOf(leaf)) return 'is not valid yet';
  if (!leaf.checkHost(host, { subject: 'never' })) return `is not for ${host}`;
  const vouches = (ca: X509Certificate): boolean => now <= endOf(ca) && chain.some((link) => link.verify(ca.publicKey));
  const doubter = trusts.find(({ authorities }) => !authorities.some(vouches));
  return doubter && `is not signed by a valid CA in the caBundle of ${doubter.webhook}`;
}

/** `answered` says that podgate has just answered a review, so the API server accepts whatever it serves. */
export async function checkCertificates(subject: Subject, answered: boolean): Promise<Finding> {
  const { client, home } = subject;
  const configurations = await readConfigurations(subject);
  const trusts = configurations
    .flatMap((each) => each?.webhooks ?? [])
    .map(({ name, clientConfig: { caBundle = '' } }) => ({
      webhook: name,
      authorities: readCertificates(Buffer.from(caBundle, 'base64').toString()),
    }));
  if (trusts.length === 0) {
    return unknown('no webhook says which CA to trust', {
      cause: 'The webhooks are missing.',
      remedy: 'Mend them first.',
    });
  }
  const certManager = configurations.some((each) => each?.metadata?.annotations?.['cert-manager.io/inject-ca-from']);
  const advice = keeperAdvice(home, certManager);
  const bare = trusts.find(({ authorities }) => authorities.length === 0);
  if (bare) return failed(`${bare.webhook} has no CA in its caBundle`, advice);

  const name = certManager ? 'podgate-serving' : SECRET_NAME;
  const secret = await client.find<Secret>(resourcePath('v1/secrets', { namespace: home, name }));
  if (!secret && answered) return ok('the API server accepts it; its end is not known, since no Secret holds it');
  const chain = readCertificates(materialOf(secret ?? {}).cert);
  const [leaf] = chain;
  if (!leaf) return failed(`Secret ${name} is missing or holds no certificate`, advice);

  const what = `the certificate in Secret ${name}`;
  const flaw = flawOf(leaf, chain, trusts, `podgate.${home}.svc`);
  if (flaw && !answered) return failed(`${what} ${flaw}`, advice);
  if (flaw) {
    return warning(`${what} ${flaw}, yet reviews are answered`, {
      cause: 'The replicas serve another one from --cert-dir, or the API server still uses an old connection.',
      remedy: `With --cert-dir, delete the unused Secret. Otherwise: ${advice.remedy}`,
    });
  }
  const overdue = endOf(leaf) - Date.now() < (endOf(leaf) - startOf(leaf)) * OVERDUE_FRACTION;
  return overdue
    ? warning(`${what} ends on ${endDate(leaf)}, and should have been renewed`, advice)
    : ok(`trusted by every webhook, and valid until ${endDate(leaf)}`);
}
