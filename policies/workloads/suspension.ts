import { INTERRUPTED_BY, SUSPENDED_FIELDS } from '../keys.ts';
import type { Cause } from '../pods/causes.ts';
import type { Workload } from './fields.ts';
import type { Kind } from './kind.ts';
import { isSet } from './record.ts';

// The merge patches that suspend a workload for an interruption, and resume it. Its annotations say which fields podgate
// has set, so that any later leader can undo just those.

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

/** Nothing, unless podgate has suspended it. */
export function resumePatch({ suspension }: Kind, workload: Workload): object | undefined {
  const written = workload.metadata?.annotations?.[SUSPENDED_FIELDS]?.split(',');
  const fields = suspension?.fields.filter((field) => written?.includes(field)) ?? [];
  return written && patchOf(workload, { [INTERRUPTED_BY]: null, [SUSPENDED_FIELDS]: null }, fields, false);
}
