import { compareText } from '../../policies/collections.ts';
import type { Run } from '../../policies/published/runs.ts';
import type { StoredPart } from '../../server/controller/stored-runs.ts';

/** The record, as a reader gets it. */
export interface Runs {
  /** The first to end is first. */
  readonly runs: readonly Run[];
  /** How many more have ended, and are not kept. */
  readonly dropped: number;
}

export function runsIn(stored: readonly StoredPart[]): Runs {
  const parts = stored.flatMap(({ part }) => part ?? []);
  const runs = parts.flatMap((part) => part.runs).sort((a, b) => compareText(a.endedAt, b.endedAt));
  const { before = 0, runs: newest = [] } = parts.at(-1) ?? {};
  return { runs, dropped: Math.max(0, before + newest.length - runs.length) };
}

export const describeDropped = ({ runs, dropped }: Runs): string =>
  `${dropped} ${dropped === 1 ? 'run was' : 'runs were'} dropped, since the record is bounded. ` +
  `The oldest that is kept ended at ${runs[0]?.endedAt ?? ''}. podgate's log has a line for each run.`;
