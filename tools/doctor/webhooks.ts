import type { WebhookConfiguration } from '../../policies/kubernetes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { failed, ok, warning, type Finding, type Subject } from './finding.ts';
import { counted } from '../../policies/errors.ts';

const KINDS = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration'];

/** In the order of `KINDS`, with a gap for one that is missing. */
export function readConfigurations({ client }: Subject): Promise<(WebhookConfiguration | undefined)[]> {
  const pathOf = (kind: string): string =>
    resourcePath(`admissionregistration.k8s.io/v1/${kind.toLowerCase()}s`, { name: 'podgate' });
  return Promise.all(KINDS.map((kind) => client.find<WebhookConfiguration>(pathOf(kind))));
}

/** Who has taken a namespaceSelector from a Helm that applies on the server. */
function rivalOfHelm({ metadata }: WebhookConfiguration): string | undefined {
  const owners = metadata?.managedFields ?? [];
  if (!owners.some(({ manager, operation }) => manager === 'helm' && operation === 'Apply')) return undefined;
  return owners.find(
    ({ manager, fieldsV1 = {} }) => manager !== 'helm' && JSON.stringify(fieldsV1).includes('"f:namespaceSelector"'),
  )?.manager;
}

export async function checkWebhooks(subject: Subject): Promise<Finding> {
  const { home } = subject;
  const found = await readConfigurations(subject);
  const missing = KINDS.filter((_, index) => !found[index]?.webhooks?.length);
  if (missing.length > 0) {
    return failed(`there is no ${missing.join(' or ')} named podgate`, {
      cause: 'The chart is not installed, or podgate uninstall has run.',
      remedy: 'Install the chart, or run helm upgrade to bring the webhooks back.',
    });
  }
  const configurations = found.flatMap((each) => each ?? []);
  const webhooks = configurations.flatMap(({ webhooks = [] }) => webhooks);
  const elsewhere = webhooks
    .flatMap(({ clientConfig }) => clientConfig.service?.namespace ?? [])
    .find((at) => at !== home);
  if (elsewhere !== undefined) {
    return failed(`the webhooks call namespace ${elsewhere}, not ${home}`, {
      cause: 'Another install manages this cluster.',
      remedy: 'Correct --podgate-namespace, or leave it out.',
    });
  }
  const [rival] = configurations.flatMap((each) => rivalOfHelm(each) ?? []);
  if (rival !== undefined) {
    return warning(`${rival} has rewritten a namespaceSelector, so Helm 4 will refuse the next upgrade`, {
      cause: "AKS's admissions enforcer, or an edit by hand.",
      remedy: 'Run helm upgrade once with --force-conflicts.',
    });
  }
  return ok(`${counted(webhooks.length, 'webhook')} call namespace ${home}`);
}
