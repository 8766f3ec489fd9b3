import { quote } from '../../../policies/errors.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { hasCode } from '../../../server/kube/errors.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { IF_ELSEWHERE } from './installation.ts';

/** The cluster answered, but gave no status that this caller can use. */
export class NoStatus extends Error {}

/** For a command that can do without the status. */
export function unlessHidden(error: unknown): undefined {
  if (!(error instanceof NoStatus)) throw error;
  return undefined;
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
