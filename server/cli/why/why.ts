import { setTimeout as sleep } from 'node:timers/promises';
import { quote } from '../../../policies/errors.ts';
import { QUEUE } from '../../../policies/keys.ts';
import type { Pod } from '../../../policies/kubernetes.ts';
import { waitInEvent } from '../../../policies/quota/notices.ts';
import { connect, type KubeClient } from '../../kube/client.ts';
import type { ClusterChoice } from '../../kube/kubeconfig.ts';
import { resourcePath } from '../../kube/paths.ts';
import type { InstallationChoice } from '../installation.ts';
import { print, type OutputOptions } from '../output.ts';
import { ifAllowed, homeOf, NoStatus, readPublished } from '../status-source.ts';
import { describeAnswer, fold, pastTheGate, type Answer, type SharedAnswer } from './answer.ts';
import { rebuildBooks } from './books.ts';
import { eventsWhere } from './events.ts';
import { Join, type Joined } from './join.ts';
import { isKind, podsOf, type Target } from './target.ts';

export interface WhyOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  namespace?: string;
}

/** Long enough for a release, or for the leader's next status. */
const PATIENCE_MS = 3000;
const PAUSE_MS = 400;

const uidOf = ({ metadata }: Pod): string => metadata?.uid ?? '';

/** Each pod's latest wait, by UID. */
async function waitsInEvents(client: KubeClient, namespace: string, pods: Pod[]): Promise<Map<string, Answer>> {
  const [only] = pods.length === 1 ? pods : [];
  const fields = { source: 'podgate', ...(only && { 'involvedObject.uid': uidOf(only) }) };
  const waits = new Map<string, Answer>();
  for (const event of await eventsWhere(client, namespace, fields)) {
    const wait = waitInEvent(event);
    if (wait) waits.set(event.involvedObject.uid ?? '', wait);
  }
  return waits;
}

async function explainGated(
  client: KubeClient,
  namespace: string,
  pods: Pod[],
  choice: InstallationChoice,
): Promise<Map<Pod, Joined>> {
  if (pods.length === 0) return new Map();
  const [home, events] = await Promise.all([homeOf(client, choice), waitsInEvents(client, namespace, pods)]);
  try {
    const published = await readPublished(client, home);
    const now = Date.now();
    const join = new Join(await rebuildBooks(client, { namespace, home }, published, pods, now), published.status, now);
    return new Map(pods.map((pod) => [pod, join.answer(uidOf(pod), events.get(uidOf(pod)))]));
  } catch (error) {
    if (!(error instanceof NoStatus) || !pods.some((pod) => events.has(uidOf(pod)))) throw error;
    const unknown = { reason: 'Unknown', figures: 'it has no Event yet', remedy: error.message };
    return new Map(pods.map((pod) => [pod, { ...(events.get(uidOf(pod)) ?? unknown), settled: true }]));
  }
}

const WORKLOADS = [
  ['Job', 'batch/v1/jobs'],
  ['CronJob', 'batch/v1/cronjobs'],
  ['Deployment', 'apps/v1/deployments'],
  ['StatefulSet', 'apps/v1/statefulsets'],
] as const;

/** An evicted pod is gone, and a workload whose pods are refused has none. Their Events remain. */
async function explainAbsence(client: KubeClient, namespace: string, target: Target): Promise<SharedAnswer> {
  const all = await eventsWhere(client, namespace, { 'involvedObject.name': target.name });
  const events = all.filter(({ involvedObject }) => isKind(target, involvedObject.kind));
  const last = events.filter(({ reason }) => reason === 'Preempted').at(-1) ?? events.at(-1);
  const isPod = isKind(target, 'Pod');
  const resource = WORKLOADS.find(([kind]) => isKind(target, kind))?.[1];
  if (!last && resource && (await ifAllowed(client.find(resourcePath(resource, { namespace, name: target.name }))))) {
    return {
      pods: [],
      queue: undefined,
      gated: false,
      reason: 'NoPods',
      figures: 'it has made no pod yet',
      remedy: '',
    };
  }
  if (!last) {
    const missing = isPod ? `pod ${quote(target.name)}` : `pod of ${quote(`${target.kind}/${target.name}`)}`;
    throw new Error(`Namespace ${quote(namespace)} has no ${missing}. Check the name and --namespace.`);
  }
  const figures = `${isPod ? 'it no longer exists' : 'it has no pods'}; last Event: ${last.reason}: ${last.message}`;
  return { pods: [], queue: undefined, gated: false, reason: isPod ? 'Gone' : 'NoPods', figures, remedy: '' };
}

async function answersFor(
  client: KubeClient,
  namespace: string,
  target: Target,
  choice: InstallationChoice,
): Promise<SharedAnswer[]> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const late = Date.now() >= deadline;
    const pods = await podsOf(client, namespace, target);
    if (pods.length === 0) return [await explainAbsence(client, namespace, target)];
    const waits = await explainGated(
      client,
      namespace,
      pods.filter((pod) => !pastTheGate(pod)),
      choice,
    );
    if (!late && [...waits.values()].some(({ settled }) => !settled)) {
      await sleep(PAUSE_MS);
      continue;
    }
    return fold(
      pods.flatMap((pod) => {
        const answer = waits.get(pod) ?? pastTheGate(pod);
        if (!answer) return [];
        const { reason, figures, remedy, place, placeAfter } = answer;
        const { name = '', labels } = pod.metadata ?? {};
        return {
          pods: [name],
          queue: labels?.[QUEUE],
          gated: waits.has(pod),
          reason,
          figures,
          remedy,
          place,
          placeAfter,
        };
      }),
    );
  }
}

export async function why(target: Target, options: WhyOptions): Promise<void> {
  const client = await connect(options);
  try {
    const { namespace = client.namespace } = options;
    const answers = await answersFor(client, namespace, target, options);
    const lines = answers.flatMap((answer) => ['', ...describeAnswer(answer)]).slice(1);
    print({ data: { namespace, answers }, lines, complete: true }, options);
  } finally {
    client.close();
  }
}
