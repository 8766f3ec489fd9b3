import { brotliDecompressSync } from 'node:zlib';
import { quote } from '../../../policies/errors.ts';
import { POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE, WHOLE_STATUS_FILE } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { MOST_UNPACKED_BYTES, parseStatus } from '../../../policies/published/status-reading.ts';
import type { Status } from '../../../policies/published/status.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { hasCode } from '../../../server/kube/errors.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { IF_ELSEWHERE, UNREADABLE } from './installation.ts';

/** What the leader last wrote. */
export interface Published {
  status: Status;
  policyText: string | undefined;
}

/** The cluster answered, but gave no status that this caller can use. */
export class NoStatus extends Error {}

/** The text of a compressed file in `binaryData`. Nothing, if it is missing or damaged. */
export function unpack(base64 = ''): string | undefined {
  try {
    return brotliDecompressSync(Buffer.from(base64, 'base64'), { maxOutputLength: MOST_UNPACKED_BYTES }).toString();
  } catch {
    return undefined;
  }
}

/** The compressed status if there is a sound one: format 2 kept a cut one beside it. Nothing, if neither can be read. */
export const statusIn = ({ data, binaryData }: ConfigMap): Status | undefined =>
  parseStatus(unpack(binaryData?.[WHOLE_STATUS_FILE]) ?? data?.[STATUS_FILE] ?? '');

/** One of the two that the chart's `statusReaders` may read. */
export function readOwnConfigMap(client: KubeClient, home: string, name: string): Promise<ConfigMap> {
  const what = `ConfigMap ${name} in ${quote(home)}`;
  return client.get<ConfigMap>(resourcePath('v1/configmaps', { namespace: home, name })).catch((error: unknown) => {
    if (hasCode(error, 404)) throw new NoStatus(`There is no ${what}. Check that podgate runs. ${IF_ELSEWHERE}`);
    if (!hasCode(error, 403)) throw error;
    const remedy = "Ask your cluster's administrator to add you to the chart's statusReaders.";
    throw new NoStatus(`You may not read ${what}. ${remedy} ${IF_ELSEWHERE}`);
  });
}

export async function readPublished(client: KubeClient, home: string): Promise<Published> {
  const configMap = await readOwnConfigMap(client, home, STATUS_CONFIGMAP);
  const status = statusIn(configMap);
  if (!status) throw new NoStatus(`ConfigMap ${STATUS_CONFIGMAP} in ${quote(home)} ${UNREADABLE}`);
  return { status, policyText: configMap.data?.[POLICY_FILE] };
}
