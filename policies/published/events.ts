/** The reason of the Event for an interruption that is no preemption. */
export const EVENT_REASONS = {
  startTimeout: 'StartTimeout',
  pinLost: 'PinLost',
  recovery: 'Recovering',
  runLimit: 'RunLimitReached',
  window: 'WindowStarts',
  operator: 'Evicted',
} as const;

export type InterruptionReason = 'Preempted' | (typeof EVENT_REASONS)[keyof typeof EVENT_REASONS];

export const INTERRUPTION_REASONS: readonly InterruptionReason[] = ['Preempted', ...Object.values(EVENT_REASONS)];
