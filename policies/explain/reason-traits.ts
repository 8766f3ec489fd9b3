interface Traits {
  /** What ends the wait: the cluster's ordinary course, a person's change, or whichever of the two comes first. */
  readonly endedBy: 'time' | 'person' | 'either';
  /**
   * What it takes to work the reason out: the policy and the pod's own group, every namespace's pods, or the
   * leader's memory of its own writes and of the nodes, which no list of pods shows.
   */
  readonly knownFrom: 'group' | 'cluster' | 'leader';
  /** The group cannot ask for quota at all, so it has no place in its queue's line. */
  readonly outOfLine?: true;
}

/** Every reason to wait, in the order in which the status lists them. */
const TRAITS = {
  Incomplete: { endedBy: 'time', knownFrom: 'group', outOfLine: true },
  OtherGate: { endedBy: 'time', knownFrom: 'group', outOfLine: true },
  QuotaFull: { endedBy: 'time', knownFrom: 'cluster' },
  BehindEarlierWork: { endedBy: 'time', knownFrom: 'cluster' },
  NeverFits: { endedBy: 'person', knownFrom: 'group', outOfLine: true },
  NoMatchingFlavor: { endedBy: 'person', knownFrom: 'group', outOfLine: true },
  QueuePaused: { endedBy: 'person', knownFrom: 'group' },
  UnknownQueue: { endedBy: 'person', knownFrom: 'group', outOfLine: true },
  NamespaceNotAllowed: { endedBy: 'person', knownFrom: 'group', outOfLine: true },
  NoPolicy: { endedBy: 'person', knownFrom: 'group', outOfLine: true },
  AwaitingVictims: { endedBy: 'time', knownFrom: 'leader' },
  Backoff: { endedBy: 'time', knownFrom: 'leader' },
  RolloutBlocked: { endedBy: 'either', knownFrom: 'cluster' },
  ReleaseRefused: { endedBy: 'either', knownFrom: 'leader' },
  Releasing: { endedBy: 'time', knownFrom: 'leader' },
  PreemptionBlocked: { endedBy: 'either', knownFrom: 'leader' },
  NoRoom: { endedBy: 'time', knownFrom: 'leader' },
  NoSuchNodes: { endedBy: 'person', knownFrom: 'leader', outOfLine: true },
  UserLimit: { endedBy: 'time', knownFrom: 'cluster' },
  AwaitingClaim: { endedBy: 'time', knownFrom: 'leader', outOfLine: true },
  AwaitingCapacity: { endedBy: 'time', knownFrom: 'leader' },
  AwaitingWorkload: { endedBy: 'time', knownFrom: 'leader', outOfLine: true },
  Recovering: { endedBy: 'time', knownFrom: 'leader' },
  Held: { endedBy: 'person', knownFrom: 'group', outOfLine: true },
} satisfies Record<string, Traits>;

export type Reason = keyof typeof TRAITS;

export const isReason = (text: string): text is Reason => Object.hasOwn(TRAITS, text);

export const REASONS: readonly Reason[] = Object.keys(TRAITS).filter(isReason);

/** Nothing for other text, such as a reason from a newer podgate. */
export const traitsOf = (reason: string): Traits | undefined => (isReason(reason) ? TRAITS[reason] : undefined);

/** Whether the wait may last for ever unless someone acts. Such a wait is a warning, wherever it is shown. */
export const needsPerson = (reason: string): boolean => isReason(reason) && TRAITS[reason].endedBy !== 'time';

export const isInLine = (reason: string): boolean => !traitsOf(reason)?.outOfLine;
