import { quote } from '../../../policies/errors.ts';
import type { WebhookConfiguration } from '../../../policies/kubernetes.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';

export interface InstallationChoice {
  podgateNamespace?: string;
}

export interface OwnWebhooks {
  kind: string;
  path: string;
  uid: string | undefined;
}

interface FoundInstallation {
  /** Unknown if no webhook is left and the caller named none. */
  namespace: string | undefined;
  /** The validating configuration comes first. */
  configurations: OwnWebhooks[];
  /** The names of the webhooks in both. */
  webhooks: string[];
}

const KINDS = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'];

/** Finds podgate by where its webhooks send reviews. It refuses a namesake, or an install other than the one named. */
export async function findInstallation(client: KubeClient, choice: InstallationChoice): Promise<FoundInstallation> {
  let namespace = choice.podgateNamespace;
  const configurations: OwnWebhooks[] = [];
  const webhooks: string[] = [];
  for (const kind of KINDS) {
    const path = resourcePath(`admissionregistration.k8s.io/v1/${kind.toLowerCase()}s`, { name: 'podgate' });
    const found = await client.find<WebhookConfiguration>(path);
    if (!found) continue;
    for (const { name, clientConfig } of found.webhooks ?? []) {
      if (!name.endsWith('.podgate.dev')) {
        throw new Error(`${kind} podgate holds ${quote(name)}, which is not podgate's. Move that webhook elsewhere.`);
      }
      webhooks.push(name);
      const home = clientConfig.service?.namespace;
      namespace ??= home;
      if (home !== undefined && home !== namespace) {
        throw new Error(
          `${kind} podgate belongs to the install in ${quote(home)}, not ${quote(namespace ?? '')}. ` +
            'Correct --podgate-namespace, or leave it out.',
        );
      }
    }
    configurations.push({ kind, path, uid: found.metadata?.uid });
  }
  return { namespace, configurations, webhooks };
}

/** A tenant may not read the webhook configurations that say where podgate is. */
export async function homeOf(client: KubeClient, { podgateNamespace }: InstallationChoice): Promise<string> {
  return podgateNamespace ?? (await ifAllowed(findInstallation(client, {})))?.namespace ?? 'podgate-system';
}

export const IF_ELSEWHERE = 'If podgate is installed elsewhere, give --podgate-namespace.';
export const UNREADABLE =
  "is damaged, or in a form that this podgate does not read. Check that podgate runs, and use the cluster's version.";
