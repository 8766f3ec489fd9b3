import { brotliDecompressSync } from 'node:zlib';
import { HISTORY_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { MOST_UNPACKED_BYTES } from '../../policies/limits.ts';
import { nameOfPart, parsePart, PARTS, type Part } from '../../policies/published/runs.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/paths.ts';

/** The text of a compressed file in `binaryData`. Nothing, if it is missing or damaged. */
export function unpack(base64 = ''): string | undefined {
  try {
    return brotliDecompressSync(Buffer.from(base64, 'base64'), { maxOutputLength: MOST_UNPACKED_BYTES }).toString();
  } catch {
    return undefined;
  }
}

/** One ConfigMap of the record. It has no `part` if it is damaged. */
export interface StoredPart {
  readonly name: string;
  readonly resourceVersion: string | undefined;
  readonly part: Part | undefined;
}

/** Those that exist, the oldest first. One that `known` has in the same version is not unpacked again. */
export async function readParts(
  client: KubeClient,
  namespace: string,
  known: readonly StoredPart[] = [],
): Promise<StoredPart[]> {
  const read = async (_: unknown, index: number): Promise<StoredPart[]> => {
    const name = nameOfPart(index);
    const found = await client.find<ConfigMap>(resourcePath('v1/configmaps', { namespace, name }));
    if (!found) return [];
    const { resourceVersion } = found.metadata ?? {};
    const same = known.find((one) => one.name === name && one.resourceVersion === resourceVersion);
    return [same ?? { name, resourceVersion, part: parsePart(unpack(found.binaryData?.[HISTORY_FILE]) ?? '') }];
  };
  const stored = await Promise.all(Array.from({ length: PARTS }, read));
  return stored.flat().sort((a, b) => (a.part?.serial ?? -1) - (b.part?.serial ?? -1));
}
