import { GANG } from '../../policies/keys.ts';
import { LIMITS } from '../../policies/limits.ts';
import { parseQuantity } from '../../policies/pods/quantity.ts';
import type { KueueObject, Note, Topic } from './objects.ts';
import { amountIn } from './quotas.ts';
import type { Specs } from './schema.ts';

type ClusterQueue = KueueObject<Specs['ClusterQueue']>;

const LEAST_WEIGHT = 0.001;

export function weightOf(object: KueueObject<Specs['Cohort'] | Specs['ClusterQueue']>, note: Note): number | undefined {
  const text = object.spec.fairSharing?.weight;
  if (text === undefined) return undefined;
  const exact = Number(amountIn(object, 'fairSharing.weight', text)) / Number(parseQuantity('1'));
  const weight = Math.min(Math.max(exact, LEAST_WEIGHT), LIMITS.weight);
  if (weight !== exact) note(object, `fairSharing.weight ${text} is out of podgate's range, and became ${weight}.`);
  return weight === 1 ? undefined : weight;
}

/** For Kueue an empty selector is every namespace, and a missing one is none. */
function accessOf(queue: ClusterQueue, note: Note): object {
  const { namespaceSelector } = queue.spec;
  if (namespaceSelector)
    return Object.keys(namespaceSelector).length > 0 ? { namespaceSelector } : { namespaces: ['*'] };
  note(
    queue,
    'it has no namespaceSelector, so no namespace may use it, as under Kueue. Fill in its namespaces.',
    'access',
  );
  return { namespaces: [] };
}

/** Each setting that is carried over in part or not at all, if the queue has it. */
function differencesOf({
  preemption = {},
  flavorFungibility = {},
  stopPolicy,
}: ClusterQueue['spec']): (string | false)[] {
  const { withinClusterQueue = 'Never', reclaimWithinCohort, borrowWithinCohort } = preemption;
  return [
    withinClusterQueue !== 'Never' &&
      "between namespaces, preemption.lowerPriority compares only a pod's PriorityClass, not its WorkloadPriorityClass.",
    withinClusterQueue === 'LowerOrNewerEqualPriority' &&
      'withinClusterQueue LowerOrNewerEqualPriority became lowerPriority: work of equal priority is never preempted.',
    reclaimWithinCohort === 'LowerPriority' &&
      'reclaimWithinCohort LowerPriority became reclaim, which evicts borrowers of any priority.',
    borrowWithinCohort?.policy === 'LowerPriority' &&
      "borrowWithinCohort became lowerPriorityBorrowers, which compares only a pod's PriorityClass, not its WorkloadPriorityClass.",
    borrowWithinCohort?.policy === 'LowerPriority' &&
      borrowWithinCohort.maxPriorityThreshold !== undefined &&
      'maxPriorityThreshold is not carried over: lowerPriorityBorrowers evicts borrowers of any lower priority.',
    (flavorFungibility.whenCanPreempt ?? 'TryNextFlavor') !== 'TryNextFlavor' &&
      'whenCanPreempt is not carried over: podgate tries every flavor before it preempts.',
    stopPolicy === 'HoldAndDrain' && 'stopPolicy HoldAndDrain became paused, which leaves running pods alone.',
  ];
}

/** A ClusterQueue's keys in the policy, apart from its parent, quotas and aliases. */
export function settingsOf(queue: ClusterQueue, note: Note): object {
  const { preemption = {}, queueingStrategy, stopPolicy = 'None', resourceGroups = [] } = queue.spec;
  for (const text of differencesOf(queue.spec)) if (text) note(queue, text);
  const isEmpty = resourceGroups.length === 0;
  if (isEmpty) note(queue, 'it has no resourceGroups, so it is paused: podgate would not limit it.');
  const rules = {
    ...((preemption.withinClusterQueue ?? 'Never') !== 'Never' && { lowerPriority: true }),
    ...((preemption.reclaimWithinCohort ?? 'Never') !== 'Never' && { reclaim: true }),
    ...(preemption.borrowWithinCohort?.policy === 'LowerPriority' && { lowerPriorityBorrowers: true }),
  };
  return {
    ...accessOf(queue, note),
    weight: weightOf(queue, note),
    ...(queueingStrategy === 'StrictFIFO' && { backfillFor: '0s' }),
    ...(Object.keys(rules).length > 0 && { preemption: rules }),
    ...((stopPolicy !== 'None' || isEmpty) && { paused: true }),
  };
}

/** What differs whatever the objects say. */
export const STANDING_NOTES: readonly (readonly [Topic, string])[] = [
  [
    'start',
    `a workload's pods are released one by one, where Kueue admitted it whole. To start them together, annotate it ${GANG}: "true". A pod group needs no change.`,
  ],
  [
    'access',
    'a namespace that may use a queue can name it directly, with no LocalQueue. If you controlled access by LocalQueues, narrow its namespaces.',
  ],
  [
    'behaviour',
    'a resource that no queue in a tree has a quota for is not limited. Kueue by default holds work that requests one.',
  ],
  [
    'behaviour',
    'under BestEffortFIFO, later work now passes blocked work for 10m only. Raise backfillFor to allow more.',
  ],
  [
    'behaviour',
    "of Kueue's Configuration, only deviceClassMappings is read. For fairSharing see preemption.fairShare, and for waitForPodsReady, startTimeout.",
  ],
  [
    'behaviour',
    'a resource that Kueue derives by a transformation, or from a device class that is not in deviceClasses, is charged to no pod.',
  ],
];
