import { setTimeout as sleep } from 'node:timers/promises';
import type { BrokenEntry } from '../../policies/explain/recovery.ts';
import { timeOf } from '../../policies/explain/wait.ts';
import { endOf } from '../../policies/pods/run-limit.ts';
import { QUEUE } from '../../policies/keys.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { withClient, type KubeClient } from '../kube/client.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { basisIfLarge, excerptAround } from './cluster/excerpt.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { readSight } from './cluster/sight.ts';
import { NoStatus, readPublished } from './cluster/status-source.ts';
import { print, type OutputOptions } from './terminal/output.ts';
import { explainAbsence } from './why/absence.ts';
import { describeAnswer, fold, pastTheGate, type Answer, type SharedAnswer } from './why/answer.ts';
import { explainGated, explainInExcerpt, type Explained } from './why/gated.ts';
import { describePreemptions, preemptionsOf } from './why/preemptions.ts';
import { startsOfWaiting } from './why/starts.ts';
import { namesJob, podsOf, type Target } from './cluster/target.ts';

export interface WhyOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  namespace?: string;
}

/** Long enough for a release, or for the leader's next status. */
const PATIENCE_MS = 3000;
const PAUSE_MS = 400;

/** Only the leader knows which gangs are broken. A caller who may not read the status hears nothing of it. */
async function recoveringAmong(
  client: KubeClient,
  pods: readonly PodRecord[],
  choice: InstallationChoice,
  { sight }: Explained,
): Promise<BrokenEntry[]> {
  if (!pods.some(({ gated, groupSize }) => !gated && groupSize > 1)) return [];
  try {
    return (sight ?? (await readPublished(client, await homeOf(client, choice)))).status.recovering ?? [];
  } catch (error) {
    if (error instanceof NoStatus) return [];
    throw error;
  }
}

async function answersFor(
  client: KubeClient,
  namespace: string,
  target: Target,
  choice: InstallationChoice,
): Promise<{ answers: SharedAnswer[]; records: PodRecord[] }> {
  const deadline = Date.now() + PATIENCE_MS;
  // In a large cluster, this spares a list of the namespace in search of other owners of that name.
  const isJob =
    (await namesJob(client, namespace, target)) && (await basisIfLarge(client, await homeOf(client, choice)));
  for (;;) {
    const late = Date.now() >= deadline;
    const pods = await podsOf(client, namespace, isJob ? { ...target, kind: 'job' } : target);
    if (pods.length === 0) return { answers: [await explainAbsence(client, namespace, target)], records: [] };
    const gated = pods.filter((pod) => !pastTheGate(pod)).map((pod) => recordOf(pod));
    const explain = async (): Promise<Explained> => {
      if (gated.length === 0) return { waits: new Map() };
      const home = await homeOf(client, choice);
      const large = await basisIfLarge(client, home);
      if (!large) return explainGated(client, gated, () => readSight(client, home, [namespace]));
      const hasOwned = !pods.some(({ metadata }) => metadata?.name === target.name);
      return explainInExcerpt(client, gated, await excerptAround(client, large, { namespace, pods, hasOwned }));
    };
    const explained = await explain();
    const { waits } = explained;
    if (!late && [...waits.values()].some(({ settled }) => !settled)) {
      await sleep(PAUSE_MS);
      continue;
    }
    const starts = await startsOfWaiting(client, explained, gated);
    const records = pods.map((pod) => recordOf(pod));
    const recovering = await recoveringAmong(client, records, choice, explained);
    const answers = pods.flatMap((pod, index) => {
      const { name = '', uid = '', labels } = pod.metadata ?? {};
      const record = records[index] ?? recordOf(pod);
      const isLive = !record.outcome && record.deletedAt === undefined;
      const broken = isLive ? recovering.find(({ groupId }) => groupId === record.groupId) : undefined;
      const answer: Answer | undefined = waits.get(uid) ?? broken ?? pastTheGate(pod);
      const end = Math.min(
        isLive && !record.gated ? endOf(record) : Infinity,
        broken?.until ? Date.parse(broken.until) : Infinity,
      );
      if (!answer) return [];
      const { reason, figures, remedy, place, placeAfter } = answer;
      const about = {
        pods: [name],
        queue: labels?.[QUEUE],
        gated: waits.has(uid),
        endsAt: end < Infinity ? timeOf(end) : undefined,
      };
      return { ...about, reason, figures, remedy, place, placeAfter, ...starts.get(uid) };
    });
    return { answers: fold(answers), records };
  }
}

export async function why(target: Target, options: WhyOptions): Promise<void> {
  await withClient(options, async (client) => {
    const { namespace = client.namespace } = options;
    const { answers, records } = await answersFor(client, namespace, target, options);
    const preemptions = await preemptionsOf(client, namespace, records);
    const lines = [
      ...answers.flatMap((answer) => ['', ...describeAnswer(answer, Date.now())]).slice(1),
      ...describePreemptions(preemptions, Date.now()),
    ];
    print({ data: { namespace, answers, preemptions }, lines, complete: true }, options);
  });
}
