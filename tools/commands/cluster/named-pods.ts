import type { KubeClient } from '../../../server/kube/client.ts';
import { target } from '../terminal/flags.ts';
import { podsOf } from './target.ts';
import type { Query } from '../../../server/kube/paths.ts';

/** Each word names a pod or a workload. Two words of which the first names neither may be `KIND NAME`. */
export async function podsNamedBy(
  client: KubeClient,
  namespace: string,
  words: readonly string[],
  among?: Query,
): Promise<string[]> {
  const find = async (first: string, second?: string): Promise<string[]> =>
    (await podsOf(client, namespace, target(first, second), among)).flatMap(({ metadata }) => metadata?.name ?? []);
  const [first = '', second] = words;
  const isPair = words.length === 2 && !words.join().includes('/') && (await find(first)).length === 0;
  const ofKind = isPair ? await find(first, second) : [];
  if (ofKind.length > 0) return ofKind;
  const names: string[] = [];
  for (const word of words) {
    const found = /^([^/]+\/)?[^/.][^/]*$/.test(word) ? await find(word) : [];
    names.push(...(found.length > 0 ? found : [word]));
  }
  return names;
}
