import type { Pod } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { timeOf } from '../../policies/pods/time.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { isHeldBack, type Answer, type AnswerReader } from '../work/answers.ts';
import { lastEventsOf, subjectOf } from '../work/events.ts';
import { withAnswers } from '../work/reading.ts';
import { homeOf, type InstallationChoice } from './cluster/installation.ts';
import { podsOf, type Target } from './cluster/target.ts';
import { print, printNotes, type OutputOptions } from './terminal/output.ts';
import { explainAbsence } from './why/absence.ts';
import { describeAnswer, fold, withDetails, type SharedAnswer } from './why/answer.ts';
import { describePreemptions, preemptionsOf } from './why/preemptions.ts';
import { unlimitedIn } from './why/unlimited.ts';
import { parkedPodsOf } from '../../policies/workloads/stand-ins.ts';
import { workloadNamed } from './cluster/workloads.ts';

export interface WhyOptions extends ClusterChoice, InstallationChoice, OutputOptions {
  namespace?: string;
}

interface Asked {
  /** Empty for a stand-in. */
  readonly whole: Pod;
  readonly pod: PodRecord;
}

/** The cause of these waits is not published, since it may name the pod or another workload. */
const TOLD_IN_EVENTS = ['ReleaseRefused', 'AwaitingCapacity', 'DependencyFailed'];

/** A pod that is asked about alone may be any of those that share its answer. */
const forOnePod = (answer: Answer): Answer =>
  answer.isShared && answer.place
    ? { ...answer, place: undefined, placeAfter: answer.place - 1, firstStartsBy: undefined }
    : answer;

async function answersFor(
  client: KubeClient,
  where: { home: string; namespace: string },
  asked: readonly Asked[],
  reader: AnswerReader,
): Promise<SharedAnswer[]> {
  const all = asked.map(({ whole, pod }) => ({ pod, answer: withDetails(reader.of(pod), whole) }));
  const told = all.flatMap(({ pod, answer }) => (TOLD_IN_EVENTS.includes(answer.reason) ? pod : []));
  const said = all.map(({ answer }) => answer);
  const [events, workloads] = await Promise.all([lastEventsOf(client, told), unlimitedIn(client, where, said, reader)]);
  return all.map(({ pod, answer }): SharedAnswer => {
    const { reason, figures, remedy, unlimited, ...rest } = asked.length === 1 ? forOnePod(answer) : answer;
    const { place, placeAfter, startsBy, firstStartsBy, noEstimate, reservedNodes } = rest;
    const event = events.get(subjectOf(pod));
    const endsAt = reader.endOf(pod);
    const isTold =
      (event?.reason === reason || event?.message?.includes(` as ${reason}: `) === true) &&
      event.message !== undefined &&
      event.message !== figures;
    return {
      ...(pod.standIn ? { pods: [], parkedPods: pod.standIn.count } : { pods: [pod.name] }),
      queue: pod.queue || answer.queue,
      gated: isHeldBack(pod),
      reason,
      figures: isTold ? `${figures}; last Event: ${event.message}` : figures,
      remedy,
      place,
      placeAfter,
      reservedNodes,
      startsBy,
      firstStartsBy,
      noEstimate,
      unlimited: unlimited?.flatMap(({ id }) => workloads.get(id) ?? []),
      endsAt: endsAt < Infinity ? timeOf(endsAt) : undefined,
    };
  });
}

/** A workload is read first, since the search for the pods of one that has none would list the whole namespace. */
async function askedAbout(client: KubeClient, namespace: string, target: Target): Promise<Asked[]> {
  const parked = async (): Promise<Asked[]> => {
    const record = await workloadNamed(client, namespace, target);
    return (record ? parkedPodsOf(record) : []).map((pod) => ({ whole: {}, pod }));
  };
  const standIns = target.kind ? await parked() : [];
  if (standIns.length > 0) return standIns;
  const pods = await podsOf(client, namespace, target);
  return pods.length > 0 || target.kind ? pods.map((whole) => ({ whole, pod: recordOf(whole) })) : parked();
}

export async function why(target: Target, options: WhyOptions): Promise<void> {
  await withClient(options, async (client) => {
    const { namespace = client.namespace } = options;
    const home = homeOf(client, options);
    const find = (): Promise<Asked[]> => askedAbout(client, namespace, target);
    const recordsIn = (asked: readonly Asked[]): PodRecord[] => asked.map(({ pod }) => pod);
    const { found, answers: reader, notes } = await withAnswers(client, home, find, recordsIn);
    const [answers, preemptions] = await Promise.all([
      found.length > 0
        ? answersFor(client, { home: await home, namespace }, found, reader).then(fold)
        : explainAbsence(client, namespace, target).then((one) => [one]),
      preemptionsOf(client, namespace, recordsIn(found)),
    ]);
    const lines = [
      ...answers.flatMap((answer) => ['', ...describeAnswer(answer, Date.now())]).slice(1),
      ...describePreemptions(preemptions, Date.now()),
    ];
    if (found.some(({ pod }) => (pod.queue !== '' || pod.standIn) && !pod.outcome)) printNotes(notes);
    print({ data: { namespace, answers, preemptions }, lines, complete: true }, options);
  });
}
