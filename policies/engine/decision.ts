import type { Broken } from '../groups/group.ts';
import type { Cause } from '../pods/causes.ts';
import type { PodRecord } from '../pods/record.ts';
import type { ReleaseDecision } from '../pods/release.ts';
import type { WorkloadRecord } from '../workloads/record.ts';
import type { Span } from '../config/windows.ts';

export type { ReleaseDecision };

/** Pods that stop together. All are stamped before any is evicted. */
export interface Interruption {
  readonly pods: readonly PodRecord[];
  readonly rule: Cause;
  /** By a pod's UID, the workload that is suspended in place of its eviction. */
  readonly suspends: ReadonlyMap<string, WorkloadRecord>;
}

/** Interrupt these victims, unless the API would refuse to evict any of them. */
export interface Eviction {
  readonly kind: 'evict';
  readonly victims: readonly Interruption[];
  /** The UID of a pod that they make room for, which names nobody to the victims' owners. Or else the rule. */
  readonly evictedFor: string;
}

/** Take the stamps off a pod that is not to be evicted after all, and give it back to its Job. */
interface Reprieve {
  readonly kind: 'reprieve';
  readonly pod: PodRecord;
}

/** Read the pod of a release that is not sent again. It succeeds if that release has not landed. */
export interface ReadBack {
  readonly kind: 'readBack';
  readonly pod: PodRecord;
  readonly release: ReleaseDecision;
}

/** Remove a terminating pod from a node that is down, without waiting for its kubelet. */
interface Removal {
  readonly kind: 'remove';
  readonly pod: PodRecord;
}

/** Report a released pod that is still not scheduled. It needs no write. */
export interface StartTimeout {
  readonly kind: 'startTimeout';
  readonly pod: PodRecord;
  readonly after: number;
  /** What has become of the node that it is pinned to, if that is the cause. */
  readonly lost?: string;
}

/** Report a gang that has not become whole again, and is not interrupted. It needs no write. */
export interface BrokenGang {
  readonly kind: 'broken';
  readonly pod: PodRecord;
  readonly broken: Broken;
}

/** Report a resumed workload whose pods have not come. `pod` stood in for them. It needs no write. */
export interface MissingPods {
  readonly kind: 'missingPods';
  readonly pod: PodRecord;
}

/** Report a pod that stays on a window's node, since podgate may not interrupt it. It needs no write. */
export interface InTheWay {
  readonly kind: 'inTheWay';
  readonly pod: PodRecord;
  readonly span: Span;
}

export type Report = StartTimeout | BrokenGang | MissingPods | InTheWay;

export const isReport = (decision: Decision): decision is Report =>
  ['startTimeout', 'broken', 'missingPods', 'inTheWay'].includes(decision.kind);

export type WorkloadWrite =
  /** End it for good, since `pod` reached its run limit. */
  | { readonly kind: 'fail'; readonly workload: WorkloadRecord; readonly pod: PodRecord }
  /** Resume it from an interruption, or from parking. */
  | { readonly kind: 'resume' | 'unpark'; readonly workload: WorkloadRecord }
  /** Note on it which of its `after` have succeeded. */
  | { readonly kind: 'annotate'; readonly workload: WorkloadRecord; readonly succeeded: readonly string[] };

export type Decision = ReleaseDecision | ReadBack | Eviction | Reprieve | Removal | Report | WorkloadWrite;

export const isWorkloadWrite = (decision: Decision): decision is WorkloadWrite => 'workload' in decision;

/**
 * How a write ended, if it did not succeed. After a `conflict` or an `unknown` outcome the decision stays: either the
 * watch shows that the pod changed, or the write is judged again. `uid` names the victim that was refused.
 */
export type Failure =
  | { readonly kind: 'conflict' | 'unknown'; readonly retryAfter?: number | undefined }
  | { readonly kind: 'refused'; readonly message: string; readonly uid?: string };
