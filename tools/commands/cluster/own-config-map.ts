import { brotliDecompressSync } from 'node:zlib';
import { quote } from '../../../policies/errors.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { MOST_UNPACKED_BYTES } from '../../../policies/limits.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { hasCode } from '../../../server/kube/errors.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { IF_ELSEWHERE } from './installation.ts';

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
