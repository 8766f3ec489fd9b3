import type { KubeObject } from '../../policies/kubernetes.ts';
import type { KubeClient, Page } from './client.ts';
import { named, type Query } from './paths.ts';

const integer = /^[1-9]\d*$/;

/** Whether one resourceVersion of a resource precedes another. Versions that are not integers have no order. */
export function isOlder(version: string | undefined, than: string | undefined): boolean {
  if (version === undefined || than === undefined || !integer.test(version) || !integer.test(than)) return false;
  return version.length === than.length ? version < than : version.length < than.length;
}

/** An object whose last change a watcher saw. It has no version if that change deleted it. */
export interface Witness {
  readonly namespace: string;
  readonly name: string;
  readonly version: string | undefined;
}

/**
 * Whether the server no longer has the history that led to `version`. It accepts a watch from a version in its future,
 * and sends nothing. A restored server may also have passed that number again with other changes, so the witness is
 * read as it was at that version. A version that has been compacted since gives 410.
 */
export async function hasGoneBack(
  { client, path, query }: { client: KubeClient; path: string; query?: Query },
  version: string,
  witness: Witness | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  // With its namespace in the path, etcd reads one key and not the collection.
  const inNamespace = witness?.namespace && !/\/namespaces\/./.test(path);
  const own = inNamespace ? path.replace(/[^/]+$/, (resource) => `namespaces/${witness.namespace}/${resource}`) : path;
  const read = (more?: Query): Promise<Page<KubeObject>> =>
    client.get(own, { ...query, ...(witness ? named(witness.name) : { limit: 1 }), ...more }, { signal });
  const matches = ({ items }: Page<KubeObject>): boolean => items[0]?.metadata?.resourceVersion === witness?.version;
  const now = await read();
  if (isOlder(now.metadata.resourceVersion, version)) return true;
  return !matches(now) && !matches(await read({ resourceVersion: version, resourceVersionMatch: 'Exact' }));
}
