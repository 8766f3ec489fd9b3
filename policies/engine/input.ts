import type { Policy } from '../config/policy.ts';
import type { NodeHealth } from '../groups/down-nodes.ts';
import type { WorkloadInput } from '../groups/workloads.ts';
import type { NodeChange } from '../nodes/records.ts';
import type { UsageRecord } from '../order/history.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Labels } from '../pods/selector.ts';
import type { DisruptionBudgetChange } from '../preempt/disruption-budgets.ts';
import type { Decision, Failure } from './decision.ts';
import type { DeviceChange } from './devices.ts';
import type { ProvisioningChange } from './provisioning.ts';
import type { PriorityClassChange } from './parking.ts';

/** Everything that the engine is told. */
export type Input =
  | { readonly kind: 'policy'; readonly policy: Policy }
  /** With no labels, the namespace is gone. */
  | { readonly kind: 'namespace'; readonly name: string; readonly labels: Labels | undefined }
  | { readonly kind: 'pod'; readonly pod: PodRecord }
  | { readonly kind: 'podGone'; readonly uid: string }
  /** Only while all pods are known can it tell that a group's finished ones count no more, and forget them. */
  | { readonly kind: 'podsListed'; readonly listed: boolean }
  | WorkloadInput
  | NodeHealth
  | DisruptionBudgetChange
  | NodeChange
  | DeviceChange
  | ProvisioningChange
  | PriorityClassChange
  /** The writer is done with a decision. It must say so of every release, also of one that it did not send. */
  | { readonly kind: 'written'; readonly decision: Decision; readonly failure?: Failure | undefined }
  /** A replica's role has changed, and it has listed afresh if it leads. Every unconfirmed decision is dropped. */
  | { readonly kind: 'newTerm' }
  /** The stored history, or nothing if it is lost. */
  | { readonly kind: 'usage'; readonly record: UsageRecord | undefined };
