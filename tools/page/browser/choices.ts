import { useEffect, useRef, useState } from 'preact/hooks';

/** The lists that start at their first page again when a choice changes. */
const RESETS = {
  search: ['page', 'runningPage', 'nodePage', 'runPage'],
  queue: ['page', 'runningPage', 'runPage'],
  reason: ['page'],
  workload: ['memberPage', 'runPage'],
  nodeResource: ['nodePage'],
};

/** What the viewer has chosen. It is kept in the address, so that a reload, a bookmark or Back shows the same. */
export interface Choices {
  query: string;
  get: (key: string) => string;
  /** The address with these changes. An empty value clears a choice. */
  hrefWith: (changes: Record<string, string>) => string;
  /** Each call is a step for Back. The keys typed into one search are a single step. */
  set: (changes: Record<string, string>) => void;
}

export function useChoices(): Choices {
  const [query, setQuery] = useState(location.search.slice(1));
  const isTyping = useRef(false);
  useEffect(() => {
    const follow = (): void => {
      isTyping.current = false;
      setQuery(location.search.slice(1));
    };
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  const present = new URLSearchParams(query);
  const hrefWith = (changes: Record<string, string>): string => {
    const next = new URLSearchParams(query);
    for (const [key, pages] of Object.entries(RESETS)) if (key in changes) for (const page of pages) next.delete(page);
    for (const [key, value] of Object.entries(changes)) {
      if (value) next.set(key, value);
      else next.delete(key);
    }
    return `?${next.toString()}`;
  };
  const set = (changes: Record<string, string>): void => {
    const href = hrefWith(changes);
    if (href === `?${query}`) return;
    if (isTyping.current && 'search' in changes) history.replaceState(null, '', href);
    else history.pushState(null, '', href);
    isTyping.current = 'search' in changes;
    setQuery(href.slice(1));
  };
  return { query, get: (key) => present.get(key) ?? '', hrefWith, set };
}
