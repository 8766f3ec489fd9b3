import { INTERRUPTED_BY, PARKED, QUEUED_AT, SUSPENDED_FIELDS } from '../keys.ts';
import type { Cause } from '../pods/causes.ts';
import type { Workload } from './fields.ts';
import type { Kind } from './kind.ts';
import { isSet } from './record.ts';

// The merge patches that suspend a workload for an interruption, and resume it from that or from parking. Its annotations
// say which fields podgate has set, so that any later leader can undo just those.

interface Patch {
  [key: string]: Patch | string | boolean | null | undefined;
}

function patchOf({ metadata }: Workload, annotations: Patch, fields: readonly string[], value: boolean): Patch {
  const patch: Patch = { metadata: { resourceVersion: metadata?.resourceVersion, annotations } };
  for (const field of fields) {
    const keys = field.split('.');
    const parentOf = (parent: Patch, key: string): Patch => {
      const child = parent[key];
      return (parent[key] = child && typeof child === 'object' ? child : {});
    };
    keys.slice(0, -1).reduce(parentOf, patch)[keys.at(-1) ?? ''] = value;
  }
  return patch;
}

export const isSuspended = ({ suspension }: Kind, workload: Workload): boolean =>
  suspension !== undefined && isSet(workload, suspension.fields[0]);

/** Nothing, if it is suspended already. So podgate never resumes what someone else has suspended. */
export function suspendPatch(kind: Kind, workload: Workload, cause: Cause): object | undefined {
  if (!kind.suspension || isSuspended(kind, workload)) return undefined;
  const fields = kind.suspension.fields.filter((field) => !isSet(workload, field));
  return patchOf(workload, { [INTERRUPTED_BY]: cause, [SUSPENDED_FIELDS]: fields.join() }, fields, true);
}

/** Nothing, unless podgate has suspended it for an interruption. */
export function resumePatch({ suspension }: Kind, workload: Workload): object | undefined {
  const { annotations = {} } = workload.metadata ?? {};
  const written = PARKED in annotations ? undefined : annotations[SUSPENDED_FIELDS]?.split(',');
  const fields = suspension?.fields.filter((field) => written?.includes(field)) ?? [];
  return written && patchOf(workload, { [INTERRUPTED_BY]: null, [SUSPENDED_FIELDS]: null }, fields, false);
}

/** The fields that are true because a workload is parked. Its annotation lists them only where there are several. */
export function parkedFields({ suspension }: Kind, { metadata }: Workload): string[] {
  const written = metadata?.annotations?.[SUSPENDED_FIELDS]?.split(',');
  return suspension?.fields.filter((field, index) => index === 0 || written?.includes(field)) ?? [];
}

/** Nothing, unless it is parked. */
export function unparkPatch(kind: Kind, workload: Workload): object | undefined {
  if (workload.metadata?.annotations?.[PARKED] === undefined) return undefined;
  const stamps = { [PARKED]: null, [QUEUED_AT]: null, [SUSPENDED_FIELDS]: null };
  return patchOf(workload, stamps, parkedFields(kind, workload), false);
}
