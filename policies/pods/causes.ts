/** The rules of preemption. `interrupted` finishes one that an earlier leader began. */
export const PREEMPTIONS = ['lowerPriority', 'reclaim', 'fairShare', 'lowerPriorityBorrowers', 'interrupted'] as const;
export const CAUSES = [
  ...PREEMPTIONS,
  'startTimeout',
  'pinLost',
  'recovery',
  'runLimit',
  'window',
  'operator',
] as const;

/** Why podgate stops a pod. */
export type Cause = (typeof CAUSES)[number];

export const isPreemption = (cause: Cause): cause is (typeof PREEMPTIONS)[number] =>
  PREEMPTIONS.some((rule) => rule === cause);

/** Anyone may write the annotation, so any other text is taken for a person's doing. */
export const causeIn = (text: string | undefined): Cause => CAUSES.find((cause) => cause === text) ?? 'operator';
