import { useEffect, useRef, useState } from 'preact/hooks';
import type { Overview } from './view.ts';

const parse: (text: string) => Overview = JSON.parse;
const POLL_MS = { shown: 500, hidden: 10_000 };
/** How long a request may go unanswered before the page says so. */
const PATIENCE_MS = 5000;
const SILENT = 'podgate ui does not answer. Resume it or start it again, and this page goes on.';

export interface Live {
  /** The latest answer. */
  view: Overview | undefined;
  /** The workload that it is about, which may not be the one that has been chosen since. */
  workload: string;
  /** Why that may be old. */
  problem: string | undefined;
}

/**
 * Asks again and again, one request at a time. A new query waits for the request under way and does not replace it,
 * so that typing cannot hide a server that is silent.
 */
export function useLive(query: string): Live {
  const [live, setLive] = useState<Live>({ view: undefined, workload: '', problem: undefined });
  const wanted = useRef(query);
  const wake = useRef<(() => void) | undefined>(undefined);
  useEffect(() => {
    wanted.current = query;
    wake.current?.();
  }, [query]);
  useEffect(() => {
    const fail = (problem: string): void => setLive((last) => ({ ...last, problem }));
    const ask = async (asked: string): Promise<void> => {
      const response = await fetch(`/overview?${asked}`, { signal: AbortSignal.timeout(30_000) });
      const text = await response.text();
      if (!response.ok) {
        fail(`podgate ui answers this address with status ${response.status}. Open it without its "?" part.`);
        return;
      }
      const view = parse(text);
      const problem = view.outage && `Cannot read the cluster. Still trying. ${view.outage}`;
      setLive({ view, workload: new URLSearchParams(asked).get('workload') ?? '', problem });
    };
    const poll = async (): Promise<never> => {
      for (;;) {
        const asked = wanted.current;
        // It repeats, so that the gap in the charts grows.
        const late = setInterval(() => fail(SILENT), PATIENCE_MS);
        await ask(asked).catch(() => fail(SILENT));
        clearInterval(late);
        if (asked !== wanted.current) continue;
        await new Promise<void>((resolve) => {
          wake.current = resolve;
          setTimeout(resolve, document.hidden ? POLL_MS.hidden : POLL_MS.shown);
        });
      }
    };
    document.addEventListener('visibilitychange', () => wake.current?.());
    void poll();
  }, []);
  return live;
}
