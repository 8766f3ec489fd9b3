import { render, type VNode } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { useChoices, type Choices } from './choices.ts';
import { coloursOf } from './colours.ts';
import { age, clock, count } from './format.ts';
import { useLive, type Live } from './live.ts';
import { Queues } from './queues.tsx';
import { Nodes } from './racks.tsx';
import { Recent } from './recent.tsx';
import { useReturnFocus } from './return-focus.ts';
import { Use } from './use.tsx';
import type { Overview } from './view.ts';
import { WorkList } from './work.tsx';
import { Workload } from './workload.tsx';
import { Runs } from './runs.tsx';
import { Windows } from './windows.tsx';

const isOld = ({ view, problem }: Live): boolean => (problem ?? view?.noLeader) !== undefined;

/** It stays in view, and with it the search and any word that the figures are old. */
function Header({ live, choices }: { live: Live; choices: Choices }): VNode {
  const { view, problem } = live;
  const search = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target === search.current) return;
      event.preventDefault();
      search.current?.focus();
    });
  }, []);
  const find = (text: string): void => {
    choices.set({ search: text, workload: '' });
    scrollTo({ top: 0 });
  };
  return (
    <header>
      <h1>podgate</h1>
      <span id="cluster" class="soft">
        {view?.cluster}
      </span>
      <input
        ref={search}
        type="search"
        maxLength={2000}
        aria-label="Search"
        placeholder="Search job/NAME, pods, queues, users ( / )"
        value={choices.get('search')}
        onInput={({ currentTarget }) => find(currentTarget.value)}
      />
      <span id="state" role="status">
        {isOld(live) ? 'Not live' : view ? 'Live' : 'Connecting'}
      </span>
      <div id="old" role="alert">
        {problem && (
          <p>
            {view && <b>The cluster was last read at {clock(view.readAt)}. </b>}
            {problem}
          </p>
        )}
        {!problem && view?.noLeader && <p>{view.noLeader}</p>}
      </div>
    </header>
  );
}

function Tiles({ view: { totals, now } }: { view: Overview }): VNode {
  const tile = (label: string, value: string, note = ''): VNode => (
    <div>
      <span class="soft">{label}</span>
      <b>
        {value} <span class="soft">{note}</span>
      </b>
    </div>
  );
  return (
    <div id="totals">
      {tile(
        'Running pods',
        count(totals.running),
        totals.stalled ? `+ ${count(totals.stalled)} with no Ready node` : '',
      )}
      {tile('Waiting pods', count(totals.waiting))}
      {tile('Oldest wait', totals.oldest === undefined ? '–' : age(now - totals.oldest))}
      {tile('Queues that borrow', count(totals.borrowers))}
    </div>
  );
}

function Main({ view, live, choices }: { view: Overview; live: Live; choices: Choices }): VNode {
  const colourOf = useMemo(() => coloursOf(view.coloured.queue), [view.coloured]);
  const noteClick = useReturnFocus(live.workload);
  const props = { view, choices, colourOf };
  const isNarrowed = view.foundQueues !== undefined || view.workload !== undefined;
  return (
    <main class={isNarrowed ? 'narrowed' : ''} onClickCapture={noteClick}>
      <div id="alerts" role="alert">
        {view.notice && <p>{view.notice}</p>}
      </div>
      <Tiles view={view} />
      {!view.workload && (
        <nav id="jumps" aria-label="Sections">
          <a href="#waiting">Waiting</a>
          <a href="#running">Released</a>
          {view.nodes && <a href="#nodes">Nodes</a>}
          <a href="#use">Charts</a>
          <a href="#history">History</a>
        </nav>
      )}
      <Queues {...props} />
      <div class="column">
        {view.workload ? (
          <>
            <Workload key={live.workload} id={live.workload} workload={view.workload} {...props} />
            <Runs {...props} />
          </>
        ) : (
          <>
            <WorkList state="waiting" {...props} />
            <WorkList state="running" {...props} />
          </>
        )}
        <Windows {...props} />
        <Nodes {...props} />
        <Use {...props} />
        <Recent isOld={live.problem !== undefined} {...props} />
        {!view.workload && <Runs {...props} />}
      </div>
    </main>
  );
}

function App(): VNode {
  const choices = useChoices();
  const live = useLive(choices.query);
  const { view } = live;
  const state = isOld(live) ? 'Not live' : view?.totals.waiting && `${count(view.totals.waiting)} waiting`;
  useEffect(() => void (document.title = state ? `${state} · podgate` : 'podgate'), [state]);
  return (
    <div class={isOld(live) ? 'stale' : ''}>
      <Header live={live} choices={choices} />
      {view && <Main view={view} live={live} choices={choices} />}
    </div>
  );
}

render(<App />, document.getElementById('app') ?? document.body);
