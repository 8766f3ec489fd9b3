import { setTimeout as sleep } from 'node:timers/promises';
import { quote } from '../../policies/errors.ts';
import { ANSWERS_CONFIGMAP, ANSWERS_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { isAnswers, type Answers } from '../../policies/published/answers.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { UNREADABLE } from '../commands/cluster/installation.ts';
import { delayOfAnswers, describeDelay } from '../commands/cluster/leader.ts';
import { NoStatus, readOwnConfigMap } from '../commands/cluster/own-config-map.ts';
import { AnswerReader, isHeldBack, type Answer } from './answers.ts';
import { lastEventsOf, subjectOf } from './events.ts';
import { unpack } from '../../server/controller/stored-runs.ts';
import { parseJson } from '../../policies/json-schema.ts';

/** Long enough for the leader's next answers, and the estimates after those. */
const PATIENCE_MS = 3000;
const PAUSE_MS = 300;

/** Nothing, if they are damaged or in the format of another release. */
export function answersIn({ binaryData }: ConfigMap): Answers | undefined {
  const parsed = parseJson(unpack(binaryData?.[ANSWERS_FILE]) ?? '');
  return isAnswers(parsed) ? parsed : undefined;
}

export interface Reading<Found> {
  readonly found: Found;
  readonly answers: AnswerReader;
  /** What the caller should be told of those answers. */
  readonly notes: string[];
}

/** For a caller who cannot have the leader's answers. */
async function fromEvents(
  client: KubeClient,
  pods: readonly PodRecord[],
  remedy: string,
): Promise<Omit<Reading<never>, 'found'>> {
  const events = await lastEventsOf(client, pods.filter(isHeldBack));
  const answers = new AnswerReader(undefined, (pod): Answer => {
    const { reason = 'Unknown', message = 'it has no Event yet' } = events.get(subjectOf(pod)) ?? {};
    return { reason, figures: message, remedy };
  });
  const note = `reasons are from each pod's last Event and status. ${remedy}`;
  return { answers, notes: pods.some(({ outcome }) => !outcome) ? [note] : [] };
}

/** The leader's answers, or why the caller cannot have them. */
async function read(client: KubeClient, home: string): Promise<Omit<Reading<never>, 'found'> | NoStatus> {
  try {
    const [configMap, delay] = await Promise.all([
      readOwnConfigMap(client, home, ANSWERS_CONFIGMAP),
      delayOfAnswers(client, home),
    ]);
    const answers = answersIn(configMap);
    if (!answers) throw new NoStatus(`ConfigMap ${ANSWERS_CONFIGMAP} in ${quote(home)} ${UNREADABLE}`);
    return { answers: new AnswerReader(answers), notes: describeDelay(delay) };
  } catch (error) {
    if (error instanceof NoStatus) return error;
    throw error;
  }
}

/**
 * Finds pods, and reads the leader's answers meanwhile. Work that was only just submitted has none yet, so it looks again
 * for a moment, unless the answers are known to be late.
 */
export async function withAnswers<Found>(
  client: KubeClient,
  home: Promise<string>,
  find: () => Promise<Found>,
  podsIn: (found: Found) => readonly PodRecord[],
): Promise<Reading<Found>> {
  const deadline = performance.now() + PATIENCE_MS;
  let found: Found | undefined;
  for (let awaited: Set<string> | undefined; ;) {
    // A list that has used up the patience is not made twice.
    const kept: Found | undefined = performance.now() < deadline ? undefined : found;
    const [latest, reading] = await Promise.all([kept ?? find(), home.then((namespace) => read(client, namespace))]);
    const pods = podsIn((found = latest));
    if (reading instanceof NoStatus) return { found: latest, ...(await fromEvents(client, pods, reading.message)) };
    const isAwaited = (pod: PodRecord): boolean => awaited?.has(pod.uid) !== false && !reading.answers.isFinal(pod);
    awaited = new Set(pods.filter(isAwaited).map(({ uid }) => uid));
    if (awaited.size === 0 || reading.notes.length > 0 || kept) return { found: latest, ...reading };
    await sleep(PAUSE_MS);
  }
}
