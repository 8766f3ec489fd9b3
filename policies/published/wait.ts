import type { Reason } from './reasons.ts';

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
