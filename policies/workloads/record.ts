import {
  AFTER,
  AFTER_SUCCEEDED,
  CHANGEABLE,
  HOLD,
  INTERRUPTED_BY,
  PARKED,
  PRIORITY,
  QUEUE,
  SUSPENDED_FIELDS,
  USER,
} from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { causeIn, type Cause } from '../pods/causes.ts';
import { controllerOf, gangNameOf } from '../pods/identity.ts';
import type { PodRecord } from '../pods/record.ts';
import { DEFAULT_PRIORITY, readTerms } from '../pods/terms.ts';
import type { WorkloadRef } from '../pods/workload.ts';
import { at, entriesOf, mapOf, type Workload } from './fields.ts';
import { parseAfter } from './after.ts';
import { firstPodsOf, type FirstPods } from './first-pods.ts';
import { hasManyPods, job, jobPods, podsLeft } from './job.ts';
import type { Kind } from './kind.ts';
import { kindOf, templatesOf } from './kinds.ts';

/** All that podgate keeps of a workload. */
export interface WorkloadRecord {
  readonly ref: WorkloadRef;
  readonly uid: string;
  /** The workload that made it. */
  readonly parent: WorkloadRef | undefined;
  /** The queue that it or its templates name. */
  readonly queue: string | undefined;
  /** The end of the second in which it was created. */
  readonly submittedAt: number;
  readonly user: string | undefined;
  readonly state: 'active' | 'suspended' | 'over';
  /** Its controller has taken it up. */
  readonly hasStatus: boolean;
  /** Where all of its pods must stop, it is suspended, and they are not evicted. */
  readonly suspends: boolean;
  /** Set from when podgate suspends it until podgate has resumed it. */
  readonly interruptedBy: Cause | undefined;
  /** It has the annotation `parked`. Unless it is also suspended, that is left over. */
  readonly parked: boolean;
  /** Set while it is parked, and until its controller takes it up. */
  readonly firstPods: FirstPods | undefined;
  /** The workloads that must succeed first, and those of them that it records as having done so. */
  readonly after: { readonly all: readonly string[]; readonly succeeded: readonly string[] } | undefined;
  readonly hasSucceeded: boolean;
  /** False until its controller has finished suspending it. */
  readonly canResume: boolean;
  /** These two are set where its own annotations differ from what its templates give to pods. */
  readonly priority: number | typeof DEFAULT_PRIORITY | undefined;
  readonly hold: boolean | undefined;
  readonly ordinals: readonly [first: number, end: number] | undefined;
  readonly mostPods: number | undefined;
  readonly endsWithItsPods: boolean;
  /** A Job of many pods. Unless they are a gang, each is a run of its own. */
  readonly isSweep: boolean;
  /** For a Job whose pods are in a gang: how many it adds to that, and how many of those it will not make again. */
  readonly gang: { readonly name: string; readonly pods: number; readonly finished: number } | undefined;
}

/** A pod that names its workload by a label does not know its UID. */
export function refTo(kind: Kind, namespace: string, name: string, uid: string | undefined): WorkloadRef {
  const known = kind.nameOnPod ? undefined : uid;
  return { key: [namespace, kind.name, name, known].join('/'), namespace, kind: kind.name, name, uid: known };
}

export function refToController(meta: ObjectMeta): WorkloadRef | undefined {
  const owner = controllerOf(meta);
  const kind = owner && kindOf(owner);
  return kind && refTo(kind, meta.namespace ?? '', owner.name, owner.uid);
}

export const isSet = (workload: Workload, field: string): boolean => at(workload, ...field.split('.')) === true;

function stateOf(kind: Kind, workload: Workload): WorkloadRecord['state'] {
  if (workload.metadata?.deletionTimestamp ?? kind.isOver?.(workload)) return 'over';
  return kind.suspension && isSet(workload, kind.suspension.fields[0]) ? 'suspended' : 'active';
}

function gangOf(workload: Workload): WorkloadRecord['gang'] {
  const { metadata: { namespace, name = '', uid = '' } = {}, spec } = workload;
  const template = at(spec, 'template');
  const gang = gangNameOf({
    namespace,
    labels: mapOf(template, 'labels'),
    annotations: mapOf(template, 'annotations'),
    ownerReferences: [{ apiVersion: '', kind: '', name, uid, controller: true }],
  });
  const pods = jobPods(spec);
  return gang === undefined ? undefined : { name: gang, pods, finished: pods - podsLeft(workload) };
}

/** A term that every template has too is the pods' own, and says nothing new. */
function ownTermsOf(
  workload: Workload,
  annotations: Record<string, string>,
): Pick<WorkloadRecord, 'priority' | 'hold'> {
  const templates = templatesOf(workload).filter(({ makes, value }) => makes !== 'jobs' && mapOf(value, 'annotations'));
  const isCopied = (key: string): boolean =>
    templates.length > 0 && templates.every(({ value }) => mapOf(value, 'annotations')?.[key] === annotations[key]);
  const changed = CHANGEABLE.filter((key) => annotations[key] !== undefined && !isCopied(key));
  const { priority, hold } = readTerms(annotations, true);
  return {
    priority: changed.includes(PRIORITY) ? (priority ?? DEFAULT_PRIORITY) : undefined,
    hold: changed.includes(HOLD) ? hold : undefined,
  };
}

function interruptionOf(
  kind: Kind,
  workload: Workload,
): Pick<WorkloadRecord, 'suspends' | 'interruptedBy' | 'canResume'> {
  const { annotations = {} } = workload.metadata ?? {};
  const isSuspendedByUs = kind.interrupt !== undefined && SUSPENDED_FIELDS in annotations && !(PARKED in annotations);
  return {
    suspends: kind.interrupt?.(workload) === 'suspend',
    interruptedBy: isSuspendedByUs ? causeIn(annotations[INTERRUPTED_BY]) : undefined,
    canResume: !isSuspendedByUs || (kind.suspension?.isDone?.(workload) ?? true),
  };
}

function waitOf(
  workload: Workload,
  canPark: boolean,
  isNew: boolean,
): Pick<WorkloadRecord, 'parked' | 'firstPods' | 'after'> {
  const annotations = (canPark && workload.metadata?.annotations) || {};
  const parked = PARKED in annotations;
  const all = parseAfter(annotations[AFTER]);
  return {
    parked,
    firstPods: parked || isNew ? firstPodsOf(workload) : undefined,
    after: all.length > 0 ? { all, succeeded: parseAfter(annotations[AFTER_SUCCEEDED]) } : undefined,
  };
}

/** The items of a list of Kubernetes' own kinds do not say what they are, so the caller does. */
export function workloadRecordOf(kind: Kind, listed: Workload): WorkloadRecord {
  const workload = { kind: kind.name, apiVersion: `${kind.group}/v1`, ...listed };
  const { metadata = {} } = workload;
  const { namespace = '', name = '', uid = '', annotations = {}, creationTimestamp = '' } = metadata;
  const labelled = [workload, ...templatesOf(workload).map(({ value }) => value)];
  const state = stateOf(kind, workload);
  const hasStatus = entriesOf(workload.status).length > 0;
  const queue = labelled.map((one) => mapOf(one, 'labels')?.[QUEUE]).find(Boolean);
  const isNew = state === 'active' && !hasStatus && (queue ?? annotations[USER]) !== undefined;
  return {
    ref: refTo(kind, namespace, name, uid),
    uid,
    parent: refToController(metadata),
    queue,
    submittedAt: Date.parse(creationTimestamp) + 999,
    user: annotations[USER],
    state,
    hasStatus,
    ...interruptionOf(kind, workload),
    ...waitOf(workload, kind.suspension !== undefined && state !== 'over', isNew),
    hasSucceeded: kind.hasSucceeded?.(workload) === true,
    ...ownTermsOf(workload, annotations),
    ordinals: kind.ordinals?.(workload),
    mostPods: kind.mostPods?.(workload),
    endsWithItsPods: kind.endsWithItsPods?.(workload) === true,
    isSweep: kind === job && hasManyPods(workload),
    gang: kind === job ? gangOf(workload) : undefined,
  };
}

/** Whether it makes pods, or will once podgate has resumed it. */
export const goesOn = ({ state, interruptedBy, parked }: WorkloadRecord): boolean =>
  state === 'active' || (state === 'suspended' && (parked || interruptedBy !== undefined));

export const isParked = ({ state, parked }: WorkloadRecord): boolean => parked && state === 'suspended';

/** Whether it still wants a pod in the place of this one. A gang of a new size is a new gang. */
export function wants({ ordinals, mostPods }: WorkloadRecord, { replica }: PodRecord): boolean {
  const [first, end] = ordinals ?? [-Infinity, Infinity];
  const { ordinal = first, size = mostPods } = replica ?? {};
  return mostPods !== 0 && ordinal >= first && ordinal < end && size === mostPods;
}

/** Finished Jobs are many, and only one that was part of a gang still says anything. */
export const isKept = ({ ref, state, gang }: WorkloadRecord): boolean =>
  state !== 'over' || ref.kind !== job.name || gang !== undefined;
