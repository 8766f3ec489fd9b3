import fastJsonPatch, { type Operation } from 'fast-json-patch';
import { queueFor, type NamespaceRecord, type Policy } from '../config/policy.ts';
import { orElse, quote, Refusal } from '../errors.ts';
import {
  AFTER,
  AFTER_SUCCEEDED,
  PARKED,
  QUEUED_AT,
  GANG,
  GROUP,
  GROUP_SIZE,
  PREFER_TOPOLOGY,
  QUEUE,
  REQUIRE_TOPOLOGY,
  SLICES,
  USER,
  USER_LABELS,
} from '../keys.ts';
import { controllerOf } from '../pods/identity.ts';
import type { Labels } from '../pods/selector.ts';
import { flag, readTerms } from '../pods/terms.ts';
import { formatWorkload } from '../pods/workload.ts';
import { checkAfter } from '../workloads/after.ts';
import { kindOf, templatesOf } from '../workloads/kinds.ts';
import type { Template } from '../workloads/templates.ts';
import { isTrainJobs } from '../workloads/train-job.ts';
import { changeableEdits, hasFrozenTemplate, keepingChangeable } from './changeable.ts';
import { managedMetadata } from './mutate.ts';
import {
  keysOf,
  planFor,
  settledSizes,
  waitsForSiblings,
  WORKLOAD_ANNOTATIONS,
  type Keys,
  type Plan,
  type Wanted,
} from './plan.ts';
import type { Verdict } from './review.ts';
import { checkGroupName, checkKeys, checkQueue } from './validate.ts';
import { at, mapOf, typeOf, type Workload } from '../workloads/fields.ts';
import { checkSliceSizes, checkTopology } from './topology.ts';
import { editMap } from '../json-patch.ts';

export interface WorkloadChange {
  readonly workload: Workload;
  /** Absent at creation. */
  readonly old?: Workload | undefined;
  /** What `workload` asks for, and what `old` did. By default their own metadata. */
  readonly keys?: Keys | undefined;
  readonly oldKeys?: Keys | undefined;
  readonly namespace: NamespaceRecord;
  readonly policy: Policy | undefined;
}

const PLACES = ['labels', 'annotations'] as const;
const NOTHING: Wanted = { labels: {}, annotations: {} };

const same = (a: unknown, b: unknown): boolean => fastJsonPatch.compare([a], [b]).length === 0;

/** An old object that podgate would have refused got in without it, so it was given nothing. */
function earlierPlan(old: Workload | undefined, keys: Keys, isQueued: boolean): Plan {
  const none: Plan = new Map();
  return old ? orElse(() => planFor(old, keys, settledSizes(old, keys), isQueued), none) : none;
}

/** A template's own keys, less those that the workload has dropped, under those that it has now. */
function merge(own: Wanted, was: Wanted, wanted: Wanted): Wanted {
  const merged = (place: keyof Wanted): Labels => ({
    ...Object.fromEntries(Object.entries(own[place]).filter(([key, value]) => was[place][key] !== value)),
    ...wanted[place],
  });
  return { labels: merged('labels'), annotations: merged('annotations') };
}

function patchTo({ value, metadataPath, create }: Template, next: Wanted): Operation[] {
  const own = keysOf(value);
  const patch = PLACES.flatMap((place) => {
    const edits = Object.keys({ ...own[place], ...next[place] }).map((key) => [key, next[place][key]] as const);
    return editMap(`${metadataPath}/${place}`, mapOf(value, place), new Map(edits));
  });
  return patch.length > 0 ? [...create, ...patch] : [];
}

function overruled({ path, value }: Template, was: Wanted, wanted: Wanted): string[] {
  const own = keysOf(value);
  return PLACES.flatMap((place) =>
    Object.entries(own[place])
      .filter(([key, text]) => text !== was[place][key] && text !== (wanted[place][key] ?? text))
      .map(([key, text]) => `${key} is ${quote(text)} in ${quote(path)}, and the workload's value replaces it.`),
  );
}

function checkNewLevels(keys: Keys, oldKeys: Keys, queue: string, { namespace, policy }: WorkloadChange): void {
  const asked = Object.entries(keys.annotations ?? {}).filter(([key, text]) => text !== oldKeys.annotations?.[key]);
  checkTopology(Object.fromEntries(asked), policy && queueFor(policy, namespace, queue), policy);
}

/** The queue that a workload names, or else the one that its pods get from their template or their namespace. */
function queueOf(
  workload: Workload | undefined,
  keys: Keys,
  { namespace, policy }: WorkloadChange,
): string | undefined {
  const ofPods = (workload ? templatesOf(workload) : []).map(({ value }) => {
    const pod = { metadata: { labels: mapOf(value, 'labels') } };
    return managedMetadata({ pod, namespace, policy })?.labels?.[QUEUE];
  });
  const hasKeys = [...WORKLOAD_ANNOTATIONS, AFTER].some((key) => keys.annotations?.[key] !== undefined);
  return keys.labels?.[QUEUE] ?? (hasKeys ? ofPods.find(Boolean) : undefined);
}

function checkNewAfter({ workload, old }: WorkloadChange): void {
  const { kind = '', metadata: { name = '', annotations = {} } = {} } = workload;
  const text = annotations[AFTER];
  if (text === undefined || text === old?.metadata?.annotations?.[AFTER]) return;
  checkAfter(text, formatWorkload({ kind, name }));
  if (kindOf(workload)?.suspension) return;
  const remedy = kind === 'CronJob' ? 'Move it to spec.jobTemplate.metadata.' : 'Remove it.';
  throw new Refusal(
    'InvalidValue',
    `${AFTER} is read only on a workload that podgate can park, and a ${kind} is none. ${remedy}`,
  );
}

/** A queue is checked only when it is chosen, so that its removal from the policy blocks no other update. */
function checkWorkload(keys: Keys, oldKeys: Keys, queue: string | undefined, change: WorkloadChange): void {
  const { old, namespace, policy } = change;
  const unread =
    queue === undefined && !old && (keys.annotations?.[AFTER] ? AFTER : flag(keys.annotations ?? {}, GANG) && GANG);
  if (unread) {
    throw new Refusal(
      'InvalidValue',
      `${unread} is read only where the pods are queued. Put the label ${QUEUE} on the workload.`,
    );
  }
  if (queue === undefined) return;
  checkKeys(keys, USER_LABELS, [...WORKLOAD_ANNOTATIONS, AFTER, USER, PARKED, QUEUED_AT, AFTER_SUCCEEDED]);
  checkNewAfter(change);
  flag(keys.annotations ?? {}, GANG);
  if (queue === keys.labels?.[QUEUE] && queue !== oldKeys.labels?.[QUEUE]) checkQueue(queue, namespace, policy);
  checkNewLevels(keys, oldKeys, queue, change);
}

function checkTemplate({ value, makes }: Template, { labels, annotations }: Wanted): void {
  if (makes === 'pods')
    checkKeys({ labels: mapOf(value, 'labels') ?? {}, annotations: mapOf(value, 'annotations') ?? {} });
  readTerms(annotations);
  checkGroupName(labels[GROUP]);
}

function refuseIfFrozen(old: Workload): void {
  if (!hasFrozenTemplate(old)) return;
  throw new Refusal(
    'FrozenTemplate',
    "A Job's pod template cannot change unless the Job is suspended and has never started, so its podgate keys " +
      'cannot either, but for priority and hold. Delete the Job and create it again.',
  );
}

function doubtsAbout({ workload, namespace, policy }: WorkloadChange, keys: Keys, queue: string | undefined): string[] {
  if (queue === undefined) return [];
  if (templatesOf(workload).length === 0)
    return [`this ${workload.kind} has no pod template, so ${QUEUE} reaches no pod.`];
  const { annotations = {} } = keys;
  if (
    (annotations[REQUIRE_TOPOLOGY] ?? annotations[PREFER_TOPOLOGY] ?? annotations[SLICES]) &&
    !(annotations[GANG] ?? annotations[GROUP_SIZE])
  )
    return [`topology keeps a group together, and this ${workload.kind}'s pods each queue alone. Add ${GANG}: "true".`];
  const rolls = typeOf(workload) === 'Deployment.apps' && at(at(workload.spec, 'strategy'), 'type') !== 'Recreate';
  if (!rolls || !waitsForSiblings(keys) || (policy && queueFor(policy, namespace, queue))?.enforce === false) return [];
  return [
    `each ReplicaSet is a group, so a rollout stalls unless it makes ${GROUP_SIZE} pods at once. Use the strategy Recreate.`,
  ];
}

/** A Job's template changes only while it has no pod, and a CronJob's serves later runs. */
const rolloutWarning = ({ kind }: Workload, edits: readonly Operation[], before: unknown): string[] =>
  kind === 'Job' || kind === 'CronJob' || edits.length === 0 || before === undefined
    ? []
    : [
        `this edit changes podgate's keys in the ${kind}'s pod template, which starts a rollout of any pods that it has.`,
      ];

/**
 * The patch that copies a workload's keys into its pod templates, or a `Refusal`. A template is left alone by an
 * update that changes neither it nor what it should carry, and one that lost its keys gets the same ones back.
 */
export function stampWorkload(change: WorkloadChange): Verdict {
  const { workload, old, keys = workload.metadata ?? {}, oldKeys = old?.metadata ?? {} } = change;
  if (controllerOf(workload.metadata ?? {}) && !isTrainJobs(workload)) return {};
  const queue = queueOf(workload, keys, change);
  checkWorkload(keys, oldKeys, queue, change);
  const plan = planFor(workload, keys, old ? settledSizes(old, oldKeys) : new Map(), queue !== undefined);
  const oldPlan = earlierPlan(old, oldKeys, queueOf(old, oldKeys, change) !== undefined);
  const before = new Map((old ? templatesOf(old) : []).map(({ path, value }) => [path, value]));

  const wantedBy = (one: Plan, path: string): Wanted =>
    keepingChangeable(one.get(path) ?? NOTHING, before.get(path), workload, old);
  const patch = plan.size + oldPlan.size > 0 ? changeableEdits(workload, old) : [];
  // A copy of a workload has not seen what the original has.
  if (!old)
    patch.push(
      ...editMap('/metadata/annotations', workload.metadata?.annotations, new Map([[AFTER_SUCCEEDED, undefined]])),
    );
  const warnings = doubtsAbout(change, keys, queue);
  for (const template of templatesOf(workload)) {
    const { path, value } = template;
    const was = wantedBy(oldPlan, path);
    const wanted = wantedBy(plan, path);
    if (same(was, wanted) && same(before.get(path), value)) continue;
    const next = merge(keysOf(value), was, wanted);
    if (queue !== undefined) {
      checkTemplate(template, next);
      checkSliceSizes(workload, path, next.annotations[SLICES]);
      // A template that has lost its keys gets back what the workload was already allowed.
      checkNewLevels(next, merge(keysOf(before.get(path)), NOTHING, was), queue, change);
    }
    const edits = patchTo(template, next);
    if (old && !same(next, keysOf(before.get(path)))) {
      refuseIfFrozen(old);
      warnings.push(...rolloutWarning(workload, edits, before.get(path)));
    }
    patch.push(...edits);
    warnings.push(...overruled(template, was, wanted));
  }
  return { patch, warnings: [...new Set(warnings)] };
}
