import { useEffect, useState } from 'preact/hooks';

/** A change of one of these starts every list at its first page. */
const FILTERS = ['search', 'queue', 'reason', 'workload'];
const PAGES = ['page', 'runningPage', 'memberPage'];

/** What the viewer has chosen. It is kept in the address, so that a reload, a bookmark or Back shows the same. */
export interface Choices {
  query: string;
  get: (key: string) => string;
  /** The address with these changes. An empty value clears a choice. */
  hrefWith: (changes: Record<string, string>) => string;
  set: (changes: Record<string, string>) => void;
}

export function useChoices(): Choices {
  const [query, setQuery] = useState(location.search.slice(1));
  useEffect(() => {
    const follow = (): void => setQuery(location.search.slice(1));
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  const present = new URLSearchParams(query);
  const hrefWith = (changes: Record<string, string>): string => {
    const next = new URLSearchParams(query);
    if (FILTERS.some((key) => key in changes)) for (const key of PAGES) next.delete(key);
    for (const [key, value] of Object.entries(changes)) {
      if (value) next.set(key, value);
      else next.delete(key);
    }
    return `?${next.toString()}`;
  };
  const set = (changes: Record<string, string>): void => {
    const href = hrefWith(changes);
    const { workload } = changes;
    if (workload !== undefined && workload !== (present.get('workload') ?? '')) history.pushState(null, '', href);
    else history.replaceState(null, '', href);
    setQuery(href.slice(1));
  };
  return { query, get: (key) => present.get(key) ?? '', hrefWith, set };
}
