import { quote } from '../../policies/errors.ts';
import { POLICY_CONFIGMAP, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { withClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { ifAllowed } from './cluster/rights.ts';
import { configMapPath, textIn } from './policy/stored.ts';
import { printNotes, printText } from './terminal/output.ts';

export interface GetOptions extends ClusterChoice, InstallationChoice {}

/** Prints the text byte for byte, so that applying it again changes nothing. */
export async function getPolicy(options: GetOptions): Promise<void> {
  await withClient(options, async (client) => {
    const home = await homeOf(client, options);
    const read = async (name: string): Promise<string | undefined> =>
      textIn(await ifAllowed(client.find<ConfigMap>(configMapPath(home, name))));
    const [written, inForce] = await Promise.all([read(POLICY_CONFIGMAP), read(STATUS_CONFIGMAP)]);
    const text = written ?? inForce;
    if (text === undefined) {
      throw new Error(
        `There is no policy in ${quote(home)} that you may read. Give podgate one with podgate policy apply FILE. ` +
          'If it is installed elsewhere, give --podgate-namespace.',
      );
    }
    if (written === undefined)
      printNotes([`ConfigMap ${POLICY_CONFIGMAP} has no policy that you may read, so this is the copy in force.`]);
    else if (inForce !== undefined && inForce !== written)
      printNotes(['this is not the policy in force. If that lasts, podgate doctor says why.']);
    printText(text);
  });
}
