import { quote } from '../../../policies/errors.ts';
import { POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE, WHOLE_STATUS_FILE } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import type { Status } from '../../../policies/published/status.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { UNREADABLE } from './installation.ts';
import { NoStatus, readOwnConfigMap } from './own-config-map.ts';
import { unpack } from '../../../server/controller/stored-runs.ts';
import { parseStatus } from '../../work/status.ts';

/** What the leader last wrote. */
export interface Published {
  status: Status;
  policyText: string | undefined;
}

/** The compressed status if there is a sound one: format 2 kept a cut one beside it. Nothing, if neither can be read. */
export const statusIn = ({ data, binaryData }: ConfigMap): Status | undefined =>
  parseStatus(unpack(binaryData?.[WHOLE_STATUS_FILE]) ?? data?.[STATUS_FILE] ?? '');

export async function readPublished(client: KubeClient, home: string): Promise<Published> {
  const configMap = await readOwnConfigMap(client, home, STATUS_CONFIGMAP);
  const status = statusIn(configMap);
  if (!status) throw new NoStatus(`ConfigMap ${STATUS_CONFIGMAP} in ${quote(home)} ${UNREADABLE}`);
  return { status, policyText: configMap.data?.[POLICY_FILE] };
}
