import { didYouMean, quote } from '../errors.ts';
import { PREEMPTIBLE, PRIORITY } from '../keys.ts';

/** For each key of the policy, where it stands and Kueue's words for it. */
const KUEUE_WORDS = [
  { key: 'parent', place: "a queue's", words: ['cohort', 'cohortName', 'parentName'] },
  { key: 'quota', place: "a queue's", words: ['nominalQuota', 'resourceGroups', 'coveredResources', 'resources'] },
  { key: 'borrowLimit', place: "a queue's", words: ['borrowingLimit'] },
  { key: 'lendLimit', place: "a queue's", words: ['lendingLimit'] },
  { key: 'weight', place: "a queue's", words: ['fairSharing'] },
  { key: 'paused', place: "a queue's", words: ['stopPolicy'] },
  { key: 'backfillFor', place: "a queue's", words: ['queueingStrategy'] },
  { key: 'borrowBeforeNextFlavor', place: "a queue's", words: ['flavorFungibility', 'whenCanBorrow'] },
  { key: 'aliases', place: "a queue's", words: ['localQueue', 'localQueues'] },
  { key: 'startTimeout', place: "a queue's", words: ['waitForPodsReady'] },
  { key: 'lowerPriority', place: "preemption's", words: ['withinClusterQueue'] },
  { key: 'reclaim', place: "preemption's", words: ['reclaimWithinCohort'] },
  { key: 'lowerPriorityBorrowers', place: "preemption's", words: ['borrowWithinCohort'] },
  { key: 'queues', place: 'the top-level', words: ['clusterQueues', 'cohorts'] },
  { key: 'flavors', place: 'the top-level', words: ['resourceFlavors'] },
  { key: 'priorityClasses', place: 'the top-level', words: ['workloadPriorityClasses'] },
];

/** What pods say of themselves. The key with the nearest spelling does something else. */
const POD_SETTINGS = [
  {
    pattern: /preempt[ai]ble/i,
    hint: ` A queue has no such setting. To keep a pod from being preempted, annotate it ${PREEMPTIBLE}: "false".`,
  },
  {
    pattern: /^priority$/i,
    hint: ` A queue has no priority. Give it a "weight", or give its pods the annotation ${PRIORITY}.`,
  },
];

/** What to say of an unknown key, and which of the `valid` ones its author probably meant. */
export function meaningOf(written: string, valid: readonly string[]): { key?: string; hint: string } {
  const setting = POD_SETTINGS.find(({ pattern }) => pattern.test(written));
  if (setting) return { hint: setting.hint };
  const known = KUEUE_WORDS.find(({ words }) => words.some((word) => word.toLowerCase() === written.toLowerCase()));
  if (known) return { key: known.key, hint: ` That is Kueue's word. Use ${known.place} ${quote(known.key)}.` };
  const hint = didYouMean(written, valid);
  return { key: valid.find((key) => hint.includes(quote(key))), hint: hint || ` Valid keys: ${valid.join(', ')}.` };
}
