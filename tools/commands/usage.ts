import { quote } from '../../policies/errors.ts';
import { parseUsage } from '../../policies/published/usage.ts';
import { usageReport, type By } from './usage/report.ts';
import { USAGE_CONFIGMAP, USAGE_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { KEPT_DAYS, DAY_MS } from '../../policies/order/accounts.ts';
import { type UsageRecord } from '../../policies/order/history.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import { hasCode } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { homeOf, IF_ELSEWHERE, UNREADABLE, type InstallationChoice } from './cluster/installation.ts';
import { delayOfAnswers } from './cluster/leader.ts';
import { print, printNotes, type OutputOptions } from './terminal/output.ts';
import { csvLines, describeSpan, tableLines } from './usage/view.ts';
import { timeOf } from '../../policies/pods/time.ts';

export interface UsageOptions extends ClusterChoice, InstallationChoice {
  since?: number;
  until?: number;
  by: By;
  output: OutputOptions['output'] | 'csv';
}

async function readRecord(client: KubeClient, home: string): Promise<UsageRecord | undefined> {
  const name = `ConfigMap ${USAGE_CONFIGMAP} in ${quote(home)}`;
  const path = resourcePath('v1/configmaps', { namespace: home, name: USAGE_CONFIGMAP });
  const found = await client.find<ConfigMap>(path).catch((error: unknown) => {
    if (!hasCode(error, 403)) throw error;
    throw new Error(`You may not read ${name}. Ask to be among the chart's usageReaders. ${IF_ELSEWHERE}`);
  });
  if (!found) {
    printNotes([`There is no ${name}. podgate makes it when it first releases a pod. ${IF_ELSEWHERE}`]);
    return undefined;
  }
  const record = parseUsage(found.data?.[USAGE_FILE] ?? '');
  if (record) return record;
  throw new Error(`${name} ${UNREADABLE}`);
}

export async function usage(options: UsageOptions): Promise<void> {
  const { until, since = (until ?? Date.now()) - 7 * DAY_MS, by, output } = options;
  await withClient(options, async (client) => {
    const home = await homeOf(client, options);
    const record = await readRecord(client, home);
    if (record && (await delayOfAnswers(client, home)).isDown)
      printNotes(['No replica leads, so work that has ended since the last record is still counted.']);
    const now = Date.now();
    if (since > now) throw new Error('--since is in the future. Give a time that has passed.');
    const oldest = (Math.floor(now / DAY_MS) - KEPT_DAYS + 1) * DAY_MS;
    if ((until ?? now) <= oldest)
      throw new Error(
        `Nothing is known of that time: only the last ${KEPT_DAYS} days are kept, from ${timeOf(oldest)}.`,
      );
    if (since < oldest) printNotes([`Only the last ${KEPT_DAYS} days are kept.`]);
    if (record?.lostAt && record.lostAt > since)
      printNotes([`The record of use was lost at ${timeOf(record.lostAt)}, so nothing before that is counted.`]);
    const report = usageReport(record ?? { at: now, rows: [] }, now, { since, until, by });
    if (output === 'csv') printNotes([describeSpan(report)]);
    const lines = (output === 'csv' ? csvLines : tableLines)(report, by);
    print({ data: report, lines, complete: true }, { output: output === 'json' ? 'json' : 'text' });
  });
}
