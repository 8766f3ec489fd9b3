import type { Operation } from 'fast-json-patch';
import { PARKED, QUEUED_AT, SUSPENDED_FIELDS } from '../keys.ts';
import { at, type Workload } from '../workloads/fields.ts';
import type { Kind } from '../workloads/kind.ts';
import { isSet } from '../workloads/record.ts';
import { isSuspended, parkedFields } from '../workloads/suspension.ts';
import { KUEUE_QUEUE } from './kueue.ts';
import type { Verdict } from './review.ts';
import { editMap } from '../json-patch.ts';

// One `suspend` field serves both podgate and the workload's author. While podgate has it, no field manager owns it. So
// no apply meets a conflict there, and a manager that does own it has just asked for its value.

export const hasParkedStamp = (workload: Workload | undefined): boolean =>
  workload?.metadata?.annotations?.[PARKED] !== undefined;

/** Whether this request creates it active, or ends its owner's suspension. */
export function isStarting(kind: Kind, workload: Workload, old: Workload | undefined): boolean {
  const isInterrupted = old?.metadata?.annotations?.[SUSPENDED_FIELDS] !== undefined;
  return !isSuspended(kind, workload) && (!old || (isSuspended(kind, old) && !isInterrupted));
}

/** Only the object that holds the field can be absent. */
function setTrue(workload: Workload, field: string): Operation[] {
  const keys = field.split('.');
  const parent = keys.slice(0, -1);
  const create: Operation[] = at(workload, ...parent) ? [] : [{ op: 'add', path: `/${parent.join('/')}`, value: {} }];
  return isSet(workload, field) ? [] : [...create, { op: 'add', path: `/${keys.join('/')}`, value: true }];
}

const ownershipOf = (keys: readonly string[]): string[] => keys.map((key) => `f:${key}`);

/** The indexes of the field managers that own a field. */
const ownersOf = ({ metadata }: Workload, keys: readonly string[]): number[] =>
  (metadata?.managedFields ?? []).flatMap(({ fieldsV1 }, index) => (at(fieldsV1, ...ownershipOf(keys)) ? index : []));

function disown(workload: Workload, field: string): Operation[] {
  const keys = field.split('.');
  return ownersOf(workload, keys).map((index) => ({
    op: 'remove',
    path: `/metadata/managedFields/${index}/fieldsV1/${ownershipOf(keys).join('/')}`,
  }));
}

const suspend = (workload: Workload, fields: readonly string[]): Operation[] =>
  fields.flatMap((field) => [...setTrue(workload, field), ...disown(workload, field)]);

const stamp = ({ metadata }: Workload, stamps: Record<string, string | undefined>): Operation[] =>
  editMap('/metadata/annotations', metadata?.annotations, new Map(Object.entries(stamps)));

/** `because` ends the sentence that `kubectl describe` shows. */
export function parkPatch(kind: Kind, workload: Workload, because: string, now: number): Operation[] {
  const fields = kind.suspension?.fields.filter((field) => !isSet(workload, field)) ?? [];
  const stamps = {
    [PARKED]: `podgate has suspended it until its turn, since ${because}. For more, run kubectl podgate why on it.`,
    [QUEUED_AT]: new Date(now).toISOString(),
    [SUSPENDED_FIELDS]: fields.length > 1 ? fields.join() : undefined,
  };
  return [...suspend(workload, fields), ...stamp(workload, stamps)];
}

/** Every manifest for Kueue says `suspend: true`, and so does a copy of the parked workload, which has the stamp too. */
function isSuspendedByItsAuthor(kind: Kind, workload: Workload): boolean {
  const owners = ownersOf(workload, kind.suspension?.fields[0].split('.') ?? []);
  const copiers = ownersOf(workload, ['metadata', 'annotations', PARKED]);
  const isForKueue = workload.metadata?.labels?.[KUEUE_QUEUE] !== undefined;
  return isSuspended(kind, workload) && !isForKueue && owners.some((owner) => !copiers.includes(owner));
}

/** An update leaves a workload parked, unless it removes the stamp, or its author applies a suspension of their own. */
export function keepParked(kind: Kind, workload: Workload, old: Workload): Verdict {
  const fields = parkedFields(kind, old);
  const unstamp = stamp(workload, { [PARKED]: undefined, [QUEUED_AT]: undefined, [SUSPENDED_FIELDS]: undefined });
  if (!isSuspended(kind, old) || isSuspendedByItsAuthor(kind, workload)) return { patch: unstamp };
  if (!hasParkedStamp(workload)) return { patch: [...unstamp, ...fields.flatMap((field) => disown(workload, field))] };
  const warning = `this ${kind.name} stays parked, and podgate resumes it in its turn.`;
  return { patch: suspend(workload, fields), warnings: isSuspended(kind, workload) ? [] : [warning] };
}
