import { hash } from 'node:crypto';
import type { PodRecord } from '../pods/record.ts';
import { isRecord } from '../collections.ts';

// The format of answers.json: what the leader says of work that waits or is in trouble. Whoever may read the status may
// read this, so it names nothing of a tenant's. Only someone who can read a pod can tell which entry is that pod's.

/** What many entries have in common. */
export interface Explanation {
  /** Its name in the policy. */
  readonly queue?: string | undefined;
  readonly reason: string;
  readonly figures: string;
  readonly remedy: string;
  /** Why there is no `startsBy`, where run limits exist. */
  readonly noEstimate?: string | undefined;
  /** Some running pods that have no run limit, and so stand in the way of an estimate. `label` is their queue label. */
  readonly unlimited?: readonly { readonly id: string; readonly label: string }[] | undefined;
}

/** Times are seconds since 1970. */
export interface Entry {
  /** An index into `explanations`. */
  readonly why: number;
  /** From 1, in its queue's line. */
  readonly place?: number | undefined;
  /** It stands for several groups, and `place` is that of the first. */
  readonly isShared?: true | undefined;
  /** When all of its pods have started, and when the first has if that is sooner. */
  readonly startsBy?: number | undefined;
  readonly firstStartsBy?: number | undefined;
  /** When its broken gang is interrupted. */
  readonly until?: number | undefined;
  readonly reservedNodes?: readonly string[] | undefined;
}

export interface Answers {
  readonly version: 1;
  readonly explanations: readonly Explanation[];
  readonly entries: Readonly<Record<string, Entry>>;
  /** How many pods wait in all. */
  readonly waiting: number;
  /** The nodes that have a released pod, and are not Ready. */
  readonly downNodes: readonly string[];
  /** The queue that a `charged-to` stamp or a queue label means now, where that is not the one that it names. */
  readonly renamed: Readonly<Record<string, string>>;
}

/** Only podgate writes them, so this tells them from another release's format, and checks no entry. */
export const isAnswers = (value: unknown): value is Answers =>
  isRecord(value) &&
  value.version === 1 &&
  [value.explanations, value.downNodes].every(Array.isArray) &&
  [value.entries, value.renamed].every(isRecord);

export const NOT_YET = 'it has not been worked out yet';

/** 48 bits, so that 100,000 pods meet another's entry once in 100,000 times. */
export const idOf = (secret: string): string => hash('sha256', secret, 'base64url').slice(0, 8);

/** A waiting pod's answer is in the first of these entries that there is. Each is given by what `idOf` takes. */
export const secretsOf = (pod: PodRecord): { own: string; kin: string | undefined; rest: string } => ({
  own: pod.standIn ? `parked ${pod.owner?.uid}` : pod.uid,
  kin: pod.standIn
    ? undefined
    : pod.group.kind === 'lone'
      ? pod.owner && `owner ${pod.owner.uid}`
      : pod.groupId && `group ${pod.groupId}`,
  rest: `queue ${pod.queue}`,
});

/** The entry of a broken gang, for its released members. */
export const secretOfBroken = (groupId: string): string => `broken ${groupId}`;

/** A released pod's key in `renamed`, and the queue that it names. */
export function chargeOf({ chargedTo, queue }: PodRecord): { key: string; queue: string } {
  const key = chargedTo ?? queue;
  return { key, queue: key.slice(key.lastIndexOf('/') + 1) };
}
