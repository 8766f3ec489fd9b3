import { formatDuration } from '../../policies/pods/time.ts';

/** When waiting pods start, or why that is not known. Times are RFC 3339. */
export interface Start {
  /** For all of them. */
  startsBy?: string | undefined;
  /** For the first, if that is sooner. */
  firstStartsBy?: string | undefined;
  noEstimate?: string | undefined;
}

/** The start of several pods, as one answer. */
export function together(starts: readonly Start[]): Start {
  const times = starts.flatMap(({ firstStartsBy, startsBy }) => [firstStartsBy ?? [], startsBy ?? []].flat()).sort();
  const unknown = starts.find(({ startsBy }) => startsBy === undefined);
  const startsBy = unknown ? undefined : times.at(-1);
  return { noEstimate: unknown?.noEstimate, startsBy, firstStartsBy: times[0] === startsBy ? undefined : times[0] };
}

/** Empty if nothing was estimated. */
export function describeStart({ startsBy, firstStartsBy, noEstimate }: Start, now: number): string {
  const by = (time: string): string => {
    const left = Date.parse(time) - now;
    return `by ${time} (${left < 1000 ? 'now' : `in ${formatDuration(left)}`})`;
  };
  const last = startsBy ? by(startsBy) : noEstimate ? `no estimate: ${noEstimate}` : '';
  return firstStartsBy ? `the first ${by(firstStartsBy)}; ${startsBy ? 'all' : 'for the rest,'} ${last}` : last;
}
