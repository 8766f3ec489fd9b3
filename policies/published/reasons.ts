interface Traits {
  /** What ends the wait: the cluster's ordinary course, a person's change, or whichever of the two comes first. */
  readonly endedBy: 'time' | 'person' | 'either';
  /** No end of other work ends it, so run limits do not tell when it does. */
  readonly noEstimate?: true;
  /** The group cannot ask for quota at all, so it has no place in its queue's line. */
  readonly outOfLine?: true;
}

/** Every reason to wait, in the order in which the status lists them. */
const TRAITS = {
  Incomplete: { endedBy: 'time', outOfLine: true },
  OtherGate: { endedBy: 'time', outOfLine: true },
  QuotaFull: { endedBy: 'time' },
  BehindEarlierWork: { endedBy: 'time' },
  NeverFits: { endedBy: 'person', outOfLine: true },
  NoMatchingFlavor: { endedBy: 'person', outOfLine: true },
  QueuePaused: { endedBy: 'person' },
  UnknownQueue: { endedBy: 'person', outOfLine: true },
  NamespaceNotAllowed: { endedBy: 'person', outOfLine: true },
  NoPolicy: { endedBy: 'person', outOfLine: true },
  AwaitingVictims: { endedBy: 'time' },
  Backoff: { endedBy: 'time', noEstimate: true },
  RolloutBlocked: { endedBy: 'either' },
  ReleaseRefused: { endedBy: 'either', noEstimate: true },
  Releasing: { endedBy: 'time', noEstimate: true },
  PreemptionBlocked: { endedBy: 'either' },
  NoRoom: { endedBy: 'time' },
  NoSuchNodes: { endedBy: 'person', outOfLine: true },
  BlockedByServices: { endedBy: 'either', outOfLine: true },
  UserLimit: { endedBy: 'time' },
  AwaitingClaim: { endedBy: 'time', outOfLine: true },
  AwaitingCapacity: { endedBy: 'time' },
  AwaitingWorkload: { endedBy: 'time', outOfLine: true },
  Recovering: { endedBy: 'time', noEstimate: true },
  AwaitingWork: { endedBy: 'time', outOfLine: true },
  DependencyFailed: { endedBy: 'person', outOfLine: true },
  Window: { endedBy: 'time' },
  BudgetSpent: { endedBy: 'time' },
  Held: { endedBy: 'person', outOfLine: true },
} satisfies Record<string, Traits>;

export type Reason = keyof typeof TRAITS;

export const isReason = (text: string): text is Reason => Object.hasOwn(TRAITS, text);

export const REASONS: readonly Reason[] = Object.keys(TRAITS).filter(isReason);

/** Nothing for other text, such as a reason from a newer podgate. */
export const traitsOf = (reason: string): Traits | undefined => (isReason(reason) ? TRAITS[reason] : undefined);

/** Whether the wait may last for ever unless someone acts. Such a wait is a warning, wherever it is shown. */
export const needsPerson = (reason: string): boolean => isReason(reason) && TRAITS[reason].endedBy !== 'time';

export const isInLine = (reason: string): boolean => !traitsOf(reason)?.outOfLine;

/** Whether the end of other work can end this wait. */
export function hasEstimate(reason: string): boolean {
  const traits = traitsOf(reason);
  return traits !== undefined && traits.endedBy !== 'person' && !traits.outOfLine && !traits.noEstimate;
}

/** Why a pod waits. It names no other pod, since tenants read it. */
export interface Wait {
  readonly reason: Reason;
  readonly figures: string;
  /** What would end the wait, as a sentence. */
  readonly remedy: string;
  /** In place of figures that name something of a tenant's, for all but the pod's own Events. */
  readonly publicFigures?: string | undefined;
}

export const wait = (reason: Reason, figures: string, remedy: string): Wait => ({ reason, figures, remedy });

export const inPublic = ({ reason, figures, remedy, publicFigures = figures }: Wait): Wait =>
  wait(reason, publicFigures, remedy);

export const describeWait = ({ reason, figures, remedy }: Wait): string => `${reason}: ${figures}. ${remedy}`;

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
