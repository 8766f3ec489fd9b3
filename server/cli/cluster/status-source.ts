import { brotliDecompressSync } from 'node:zlib';
import { quote } from '../../../policies/errors.ts';
import { POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE, WHOLE_STATUS_FILE } from '../../../policies/keys.ts';
import type { ConfigMap, Lease } from '../../../policies/kubernetes.ts';
import { MOST_STATUS_BYTES, parseStatus } from '../../../policies/explain/status-reading.ts';
import type { Status } from '../../../policies/explain/status.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { resourcePath } from '../../kube/paths.ts';
import { IF_ELSEWHERE, UNREADABLE } from './installation.ts';
import { ifAllowed } from './rights.ts';

/** What the leader last wrote. */
export interface Published {
  status: Status;
  policyText: string | undefined;
}

/** The cluster answered, but gave no status that this caller can use. */
export class NoStatus extends Error {}

function unpack(base64: string): Status | undefined {
  try {
    const json = brotliDecompressSync(Buffer.from(base64, 'base64'), { maxOutputLength: MOST_STATUS_BYTES });
    return parseStatus(json.toString());
  } catch {
    return undefined;
  }
}

/** The compressed status if there is a sound one, since the plain one is then cut. Nothing, if neither can be read. */
export function statusIn({ data, binaryData }: ConfigMap): Status | undefined {
  const whole = binaryData?.[WHOLE_STATUS_FILE];
  return (whole === undefined ? undefined : unpack(whole)) ?? parseStatus(data?.[STATUS_FILE] ?? '');
}

export async function readPublished(client: KubeClient, home: string): Promise<Published> {
  const name = `ConfigMap ${STATUS_CONFIGMAP} in ${quote(home)}`;
  const path = resourcePath('v1/configmaps', { namespace: home, name: STATUS_CONFIGMAP });
  const configMap = await client.get<ConfigMap>(path).catch((error: unknown) => {
    if (hasCode(error, 404)) throw new NoStatus(`There is no ${name}. Check that podgate runs. ${IF_ELSEWHERE}`);
    if (!hasCode(error, 403)) throw error;
    throw new NoStatus(`You may not read ${name}. Ask to be among the chart's statusReaders. ${IF_ELSEWHERE}`);
  });
  const status = statusIn(configMap);
  if (!status) throw new NoStatus(`${name} ${UNREADABLE}`);
  return { status, policyText: configMap.data?.[POLICY_FILE] };
}

/** Several times a Lease's length, since this machine's clock may differ from the leader's. */
const SILENT_MS = 60_000;

/** The status is written only on a change, so only the Lease shows whether anyone keeps it. */
export async function seemsDown(client: KubeClient, home: string): Promise<boolean> {
  const path = resourcePath('coordination.k8s.io/v1/leases', { namespace: home, name: 'podgate' });
  const spec = (await ifAllowed(client.find<Lease>(path)))?.spec;
  if (!spec) return false;
  const isRenewed = Math.abs(Date.now() - Date.parse(spec.renewTime ?? '')) <= SILENT_MS;
  // No replica asks for so long a Lease.
  return !spec.holderIdentity || !isRenewed || (spec.leaseDurationSeconds ?? 0) * 1000 > SILENT_MS;
}
