import { HISTORY_CONFIGMAP } from '../keys.ts';
import { list, map, number, object, parseJson, text, validatorOf } from '../json-schema.ts';

// The record of what ran: a ring of ConfigMaps, each with one part. A part is a line of `PartHead` and a line for each run.

export type Outcome = 'Succeeded' | 'Failed' | 'TimedOut' | 'Cancelled' | 'Interrupted';

/** Whose work something is. */
export interface Owned {
  readonly kind: string;
  readonly name: string;
  readonly namespace: string;
  readonly queue: string;
  readonly user: string;
}

/** One group, from its release until its last pod has ended. Times are RFC 3339. */
export interface Run extends Owned {
  /** Every replica gives a run the same one. */
  readonly id: string;
  /** Stands for its `group-id`, which work keeps when it is interrupted. */
  readonly group: string;
  readonly flavor?: string | undefined;
  /** The most pods that it had, and the most that it was charged, as quantities. */
  readonly pods: number;
  readonly resources: Readonly<Record<string, string>>;
  /** The most of those pods that had a device. */
  readonly devicePods?: number | undefined;
  /** Core-hours, byte-hours and device-hours. */
  readonly hours: Readonly<Record<string, number>>;
  readonly nodes: readonly string[];
  readonly priority: number;
  readonly limitSeconds?: number | undefined;
  /** As a trace has it. */
  readonly topology?: string | undefined;
  readonly submittedAt: string;
  readonly startedAt: string;
  readonly endedAt: string;
  readonly outcome: Outcome;
  /** podgate's rule, or else the reason that Kubernetes gave. */
  readonly interruptedBy?: string | undefined;
  /** The work that it made room for. */
  readonly preemptor?: Owned | undefined;
}

export interface PartHead {
  readonly version: 1;
  /** Counts the parts from 0. */
  readonly serial: number;
  /** How many runs there have been besides its own, whether or not they are kept. */
  readonly before: number;
}

export interface Part extends PartHead {
  readonly runs: readonly Run[];
}

/** A new part takes the place of the oldest, so 11,000 runs or more are kept. */
export const PARTS = 12;
export const RUNS_A_PART = 1000;

export const nameOfPart = (serial: number): string => `${HISTORY_CONFIGMAP}-${serial % PARTS}`;

const owned = { kind: text, name: text, namespace: text, queue: text, user: text };
const run = object(
  {
    ...owned,
    id: text,
    group: text,
    pods: number,
    priority: number,
    nodes: list(text),
    resources: map(text),
    hours: map(number),
    submittedAt: text,
    startedAt: text,
    endedAt: text,
    outcome: text,
  },
  {
    devicePods: number,
    flavor: text,
    limitSeconds: number,
    topology: text,
    interruptedBy: text,
    preemptor: object(owned),
  },
);
const validator = validatorOf<Part>(object({ version: { const: 1 }, serial: number, before: number, runs: list(run) }));

export const formatPart = ({ runs, ...head }: Part): string =>
  [head, ...runs].map((line) => JSON.stringify(line)).join('\n');

/** Nothing, if the text is damaged or of another version. */
export function parsePart(lines: string): Part | undefined {
  const [head, ...runs] = lines.split('\n').map(parseJson);
  const part = Object.assign({}, head, { runs });
  const isPart = validator();
  return isPart(part) ? part : undefined;
}

/** How it ended, in a few words. */
export function endingOf({ outcome, interruptedBy, preemptor }: Run): string {
  const forWhom = preemptor && `${preemptor.kind.toLowerCase()}/${preemptor.name} in ${preemptor.namespace}`;
  return outcome + (interruptedBy ? ` by ${interruptedBy}` : '') + (forWhom ? `, for ${forWhom}` : '');
}
