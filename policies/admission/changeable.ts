import type { Operation } from 'fast-json-patch';
import { CHANGEABLE, HOLD, PRIORITY } from '../keys.ts';
import { DEFAULT_PRIORITY, readTerms } from '../pods/terms.ts';
import { at, type Workload } from '../workloads/fields.ts';
import { job } from '../workloads/job.ts';
import { kindOf, templatesOf } from '../workloads/kinds.ts';
import { keysOf, type Wanted } from './plan.ts';
import { pick } from '../pods/selector.ts';
import { editMap } from '../json-patch.ts';

// A workload's priority and hold are copied into its templates when it is created. After that the engine reads them
// from the workload itself, so a change edits no template and restarts nothing.

const DEFAULTS = new Map([
  [HOLD, 'false'],
  [PRIORITY, DEFAULT_PRIORITY],
]);

export function hasFrozenTemplate(old: Workload | undefined): old is Workload {
  const neverStarted = at(old?.spec, 'suspend') === true && at(old?.status, 'startTime') === undefined;
  return old !== undefined && kindOf(old) === job && !neverStarted;
}

/** The engine reads no other kind, and only an annotation: a priority that comes from Kueue's label needs the template. */
function keysReadFrom(workload: Workload, old: Workload | undefined): readonly string[] {
  if (!old || !kindOf(workload)) return [];
  const isWritten = (key: string): boolean => [workload, old].some(({ metadata }) => metadata?.annotations?.[key]);
  return hasFrozenTemplate(old) ? CHANGEABLE : CHANGEABLE.filter(isWritten);
}

/** What a template should carry, with the priority and hold that it had `before` this update. */
export function keepingChangeable(wanted: Wanted, before: unknown, workload: Workload, old?: Workload): Wanted {
  const keys = before === undefined ? [] : keysReadFrom(workload, old);
  const kept = Object.entries(keysOf(before).annotations).filter(([key]) => keys.includes(key));
  const others = Object.entries(wanted.annotations).filter(([key]) => !keys.includes(key));
  return { ...wanted, annotations: Object.fromEntries([...others, ...kept]) };
}

/** Refuses a malformed change. A key that is removed gets its default, or else the template's copy would count again. */
export function changeableEdits(workload: Workload, old: Workload | undefined): Operation[] {
  const { annotations } = workload.metadata ?? {};
  const before = old?.metadata?.annotations ?? {};
  const after = annotations ?? {};
  const changed = keysReadFrom(workload, old).filter((key) => before[key] !== after[key]);
  readTerms(pick(after, changed));
  const isCopied = (key: string): boolean => templatesOf(workload).some(({ value }) => keysOf(value).annotations[key]);
  const removed = changed.filter((key) => after[key] === undefined && isCopied(key));
  return editMap('/metadata/annotations', annotations, new Map(removed.map((key) => [key, DEFAULTS.get(key)])));
}
