import { Refusal } from '../errors.ts';
import { GANG } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { valueOf, type Labels } from '../pods/selector.ts';
import { at, valuesOf, type Workload } from './fields.ts';
import type { Template } from './templates.ts';

/** The pods of one run that are made from the template at `path`. */
export interface Replicas {
  readonly path: string;
  readonly count: number;
  /** They are made only once the gang's other members run. */
  readonly isLate?: boolean;
  /** The `reserve` of these pods, where the templates do not say what the gang will request. */
  readonly reserve?: () => string;
}

/** Pods that start together. Those that are made first reserve quota for the late ones. */
export interface Gang {
  readonly members: readonly Replicas[];
  /** The labels that the framework gives every pod of a run. Without any, they share a controller. */
  readonly groupBy?: string;
  /** It tells this gang from others that have the same labels. */
  readonly stage?: string;
  /** The count can change while pods run, so the size stays as first written: a new one would replace them. */
  readonly scales?: boolean;
  /** No member waits for another. */
  readonly isUnsized?: boolean;
}

/** Why a workload is ended, in the form of a condition. */
export interface Ending {
  readonly reason: string;
  readonly message: string;
  readonly lastTransitionTime: string;
}

/** A merge patch of a workload's `spec` or of its `status`. With `job`, it is for the Job of that name instead. */
export type Write = { readonly spec: object } | { readonly status: object; readonly job?: string };

/** A pod that is to be evicted. One that never had a node has not `started`. */
export interface Loss {
  readonly labels: Labels;
  readonly started: boolean;
}

/** All that podgate knows of one kind of workload. A new kind is one file, and a line in `kinds.ts`. */
export interface Kind {
  readonly name: string;
  readonly group: string;
  readonly resource: string;
  /** As kubectl takes it. */
  readonly shortName?: string;
  /** A schedule makes other workloads, each of which is a run of its own. */
  readonly runs: 'toCompletion' | 'forever' | 'onSchedule';

  /** The workload's name, for a kind that does not control all of its pods itself. */
  readonly nameOnPod?: (pod: ObjectMeta) => string | undefined;
  /** Where each pod has a name that its replacement gets too: the number of its replica. */
  readonly ordinalOnPod?: (pod: ObjectMeta) => number | undefined;
  /** What the pod's revision is known by, for a kind that rolls out beside its old pods. */
  readonly revisionOnPod?: (pod: ObjectMeta) => string | undefined;
  /** The size of the pod's gang, for a kind that reuses a gang's labels when that changes. */
  readonly sizeOnPod?: (pod: ObjectMeta) => string | undefined;

  /** By default, every pod template under `spec`. */
  readonly templates?: (workload: Workload) => Template[];
  /** The workloads that it wraps, each with the pointer to it. */
  readonly components?: (workload: Workload) => { path: string; workload: Workload }[];
  /** The specs of the Jobs that it is or makes. */
  readonly jobSpecs?: (workload: Workload) => unknown[];
  /** Who starts together. It throws a `Refusal` for a gang that could never be complete. */
  readonly gangs?: (workload: Workload, wrapped: readonly Replicas[]) => Gang[];
  /** For a kind that has no pod templates: what its first pods will be like. */
  readonly firstPods?: (workload: Workload) => { template: unknown; count: number }[];
  /** The object whose `replicas` its `scale` subresource sets, where that can leave a gang short. */
  readonly scaled?: readonly string[];
  /** What its submitter should hear, if its pods may have to wait. */
  readonly waitWarning?: (workload: Workload) => string | undefined;

  /** The ordinals of the pods that it wants now are from the first, and below the second. */
  readonly ordinals?: (workload: Workload) => [number, number];
  /** The most pods that one of its groups has now, where that can be scaled down. */
  readonly mostPods?: (workload: Workload) => number;
  /** Whether it will be over once its present pods are gone, however they end. */
  readonly endsWithItsPods?: (workload: Workload) => boolean;
  readonly isOver?: (workload: Workload) => boolean;
  /** A kind that has this can be named in `after`. */
  readonly hasSucceeded?: (workload: Workload) => boolean;

  /**
   * Whether the workload cannot lose this pod at no cost, so that all of its pods must stop together. Any other pod is
   * evicted alone, and hidden from its Job if it has one.
   */
  readonly needs?: (pod: Loss) => boolean;
  /** The first of `fields` suspends it, and the rest must be true meanwhile. `isDone` says that it can be resumed. */
  readonly suspension?: { readonly fields: readonly [string, ...string[]]; isDone?(workload: Workload): boolean };
  /** How all of its pods are then stopped at no cost to it. By default they are evicted. */
  readonly interrupt?: (workload: Workload) => 'evict' | 'suspend';
  /** The next writes that end it for good. It is asked again until it is over, or gives none. */
  readonly fail?: (workload: Workload, why: Ending) => Write[];
}

export const sizeOf = ({ members }: Pick<Gang, 'members'>): number =>
  members.reduce((total, { count }) => total + count, 0);

export const namedByLabel =
  (label: string) =>
  ({ labels }: ObjectMeta): string | undefined =>
    valueOf(labels, label);

export const deadlock = (cause: string): Refusal =>
  new Refusal('GangDeadlock', `The gang would never be complete. ${cause}, or remove ${GANG}.`);

/** A workload's conditions, with one of this type that is true. */
export const conditionsWith = ({ status }: Workload, type: string, why: Ending): unknown[] => [
  ...valuesOf(at(status, 'conditions')).filter((condition) => at(condition, 'type') !== type),
  { type, status: 'True', ...why },
];
