import type { Operation } from 'fast-json-patch';
import type { Policy } from '../config/policy.ts';
import { PARKED, QUEUE, SUSPENDED_FIELDS } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { controllerOf } from '../pods/identity.ts';
import { fromKueue, KUEUE_PRIORITY_CLASS, KUEUE_QUEUE } from './kueue.ts';
import { checkKueueLevels, isFrozenApart, withKueueTopology } from './kueue-topology.ts';
import type { Keys } from './plan.ts';
import type { Verdict } from './review.ts';
import { isSet } from '../workloads/record.ts';
import { kindOf, templatesOf } from '../workloads/kinds.ts';
import { at, mapOf, type Workload } from '../workloads/fields.ts';
import { stampWorkload, type WorkloadChange } from './workloads.ts';
import { editMap } from '../json-patch.ts';

/** Where kinds that podgate does not know keep it, by convention. */
const SUSPEND_FIELDS = ['spec.suspend', 'spec.runPolicy.suspend'];

/** The fields that Kueue would have cleared. A CronJob's is its owner's: Kueue queues only the Jobs that it makes. */
export function suspensionsOf(workload: Workload): string[][] {
  const kind = kindOf(workload);
  const { deletionTimestamp, annotations = {} } = workload.metadata ?? {};
  if (deletionTimestamp ?? annotations[SUSPENDED_FIELDS] ?? annotations[PARKED]) return [];
  const fields = kind ? (kind.suspension?.fields.slice(0, 1) ?? []) : SUSPEND_FIELDS;
  return fields.filter((field) => isSet(workload, field)).map((field) => field.split('.'));
}

export const isStamped = (workload: Workload): boolean =>
  templatesOf(workload).some(({ value }) => mapOf(value, 'labels')?.[QUEUE] !== undefined);

/** One that was still waiting for Kueue when podgate came has no keys in its templates, and must not start so. */
const isLeftWaiting = (old: Workload): boolean =>
  suspensionsOf(old).length > 0 && !isStamped(old) && !at(old.status, 'startTime');

const isForKueue = (workload: Workload | undefined): boolean => Boolean(workload?.metadata?.labels?.[KUEUE_QUEUE]);

/** A class that has left the policy since it was written must not block every later update. */
function keysOf(meta: ObjectMeta = {}, old: Workload | undefined, policy: Policy | undefined): ObjectMeta {
  const { labels: all = {} } = meta;
  const { [KUEUE_PRIORITY_CLASS]: name = '', ...labels } = all;
  const lapsed = name === old?.metadata?.labels?.[KUEUE_PRIORITY_CLASS] && !policy?.priorityClasses.has(name);
  return fromKueue({ ...meta, labels: lapsed ? labels : all }, policy);
}

/** `stampWorkload` with what Kueue's topology annotations imply. */
function stampWithTopology(change: WorkloadChange, keys: Keys, oldKeys: Keys): Verdict {
  const { workload, old } = change;
  if (old && isFrozenApart(old)) return stampWorkload({ ...change, keys, oldKeys });
  checkKueueLevels(workload, old, keys, change);
  const implied = withKueueTopology(workload, keys, change);
  const { patch = [], warnings = [] } = stampWorkload({
    ...change,
    keys: implied.keys,
    oldKeys: old ? withKueueTopology(old, oldKeys, change).keys : oldKeys,
  });
  return { patch, warnings: [...(patch.length > 0 ? implied.warnings : []), ...warnings] };
}

/** Old manifests name their queue in an annotation. It gets the label, which the chart selects by. */
function stampAnnotated(change: WorkloadChange, queue: string): Verdict {
  const { metadata = {} } = change.workload;
  const workload = {
    ...change.workload,
    metadata: { ...metadata, labels: { ...metadata.labels, [KUEUE_QUEUE]: queue } },
  };
  const { patch = [], warnings } = stampKueueWorkload({ ...change, workload });
  return {
    patch: [...editMap('/metadata/labels', metadata.labels, new Map([[KUEUE_QUEUE, queue]])), ...patch],
    warnings,
  };
}

/**
 * `stampWorkload` for a cluster that reads Kueue's keys. It also resumes a workload that has Kueue's queue label, at
 * creation and at each update, since every apply of its manifest suspends it again.
 */
export function stampKueueWorkload(change: WorkloadChange): Verdict {
  const { workload, old, policy } = change;
  const { metadata = {} } = workload;
  const forKueue = isForKueue(workload);
  const annotated = old || forKueue ? undefined : metadata.annotations?.[KUEUE_QUEUE];
  if (annotated) return stampAnnotated(change, annotated);
  if (!forKueue && !isForKueue(old)) return stampWithTopology(change, metadata, old?.metadata ?? {});
  // Kueue's label may be on a derived workload alone, as it is on a CronJob's Jobs. Otherwise its parent is in charge.
  const owner = controllerOf(metadata);
  if (owner && owner.kind !== 'CronJob' && isStamped(workload)) return {};

  const { patch = [], warnings = [] } = stampWithTopology(
    { ...change, workload: { ...workload, metadata: { ...metadata, ownerReferences: [] } } },
    keysOf(metadata, old, policy),
    old && !isLeftWaiting(old) ? keysOf(old.metadata, old, policy) : {},
  );
  // Pods that podgate's keys do not reach would run outside any queue.
  const suspensions = forKueue && templatesOf(workload).length > 0 ? suspensionsOf(workload) : [];
  const resume = (field: string[]): Operation => ({ op: 'replace', path: `/${field.join('/')}`, value: false });
  const explain = (field: string[]): string =>
    `${field.join('.')} is left to podgate, since no Kueue will resume this ${workload.kind}: it waits in its queue, ` +
    `parked or as pods. To suspend it, first replace the label ${KUEUE_QUEUE} with ${QUEUE}.`;
  return {
    patch: [...patch, ...suspensions.map(resume)],
    warnings: [...warnings, ...suspensions.map(explain)],
  };
}
