import { STATUS_CONFIGMAP } from '../../policies/keys.ts';
import { Feed } from '../page/feed.ts';
import { dashboardSite } from '../page/site.ts';
import { connect } from '../../server/kube/client.ts';
import { hasCode, messageOf } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { EXIT } from '../../server/exit.ts';
import { untilSignalled } from '../../server/signals.ts';

export interface UiOptions extends ClusterChoice, InstallationChoice {
  namespace?: string;
  port: number;
}

export async function ui(options: UiOptions): Promise<void> {
  const client = await connect(options);
  const namespace = await homeOf(client, options);
  // A watch would wait out a server that cannot be reached, in silence.
  await client.find(resourcePath('v1/configmaps', { namespace, name: STATUS_CONFIGMAP })).catch((error: unknown) => {
    const remedy = "Give --podgate-namespace, or ask to be among the chart's statusReaders.";
    throw hasCode(error, 403) ? new Error(`${messageOf(error)}. ${remedy}`) : error;
  });
  const feed = new Feed(client, namespace);
  await feed.start(options.namespace);
  const site = dashboardSite(feed);
  const url = await site.listen({ host: '127.0.0.1', port: options.port }).catch((error: unknown) => {
    throw new Error(`${messageOf(error)}. Choose another with --port, or any free one with --port 0.`);
  });
  const signalled = untilSignalled();
  process.stdout.write(`Open ${url}/ in a browser. Ctrl-C stops it.\n`);
  await signalled;
  await site.close();
  process.exit(EXIT.done);
}
