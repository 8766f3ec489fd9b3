import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { checkAdmission } from '../doctor/admission.ts';
import { checkCertificates } from '../doctor/certificates.ts';
import { attempt, type Check, type Subject } from '../doctor/finding.ts';
import { checkLeader } from '../doctor/leader.ts';
import { checkPolicy } from '../doctor/policy.ts';
import { checkReplicas } from '../doctor/replicas.ts';
import { checkWebhooks } from '../doctor/webhooks.ts';
import { print, table, type OutputOptions } from './terminal/output.ts';

export interface DoctorOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  namespace?: string;
}

/** Ordered so that an earlier failure is the likelier cause of a later one. */
async function examine(client: KubeClient, home: string, namespace: string | undefined): Promise<Check[]> {
  const subject: Subject = { client, home };
  const [admission, leader] = await Promise.all([
    attempt('admission', checkAdmission(subject, namespace)),
    attempt('leader', checkLeader(subject)),
  ]);
  const answered = admission.result === 'ok';
  return [
    await attempt('webhooks', checkWebhooks(subject)),
    await attempt('replicas', checkReplicas(subject, answered)),
    leader,
    await attempt('certificates', checkCertificates(subject, answered)),
    await attempt('policy', checkPolicy(subject)),
    admission,
  ];
}

const rowsOf = ({ name, result, detail, cause, remedy }: Check): string[][] => [
  [name, result, detail],
  ...(cause === undefined ? [] : [['', 'Cause:', cause]]),
  ...(remedy === undefined ? [] : [['', 'Next:', remedy]]),
];

export async function doctor(options: DoctorOptions): Promise<void> {
  await withClient(options, async (client) => {
    const home = await homeOf(client, options);
    const checks = await examine(client, home, options.namespace);
    const healthy = checks.every(({ result }) => result === 'ok' || result === 'warning');
    const [, ...lines] = table(['CHECK', 'OUTCOME', 'DETAIL'], checks.flatMap(rowsOf));
    print({ data: { namespace: home, healthy, checks }, lines, complete: healthy }, options);
  });
}
