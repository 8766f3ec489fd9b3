import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Link, Pager, type PartProps } from './controls.tsx';
import { age, clock, count } from './format.ts';
import type { Evictions, WorkloadView, WorkRow } from './view.ts';
import { QueueName, Reason, sizeOf } from './work.tsx';

const parse: (text: string) => Evictions = JSON.parse;
const EVICTIONS_POLL_MS = 10_000;

/** The text at a route, asked for again whenever `occasion` changes. Leaving the view cancels the request. */
function useAnswer(
  route: string,
  id: string,
  occasion: unknown,
): { text: string; ok: boolean; at: number; occasion: unknown } | undefined {
  const [answer, setAnswer] = useState<ReturnType<typeof useAnswer>>(undefined);
  useEffect(() => {
    const left = new AbortController();
    void fetch(`${route}?${new URLSearchParams({ workload: id }).toString()}`, { signal: left.signal })
      .then(async (response) => ({ ok: response.ok, text: await response.text() }))
      .catch(() => ({ ok: false, text: 'podgate ui does not answer' }))
      .then((reply) => left.signal.aborted || setAnswer({ ...reply, at: Date.now(), occasion }));
    return () => left.abort();
  }, [route, id, occasion]);
  return answer;
}

/** An estimate takes a look at the whole cluster, so it is made once, and again only on a click. */
function StartsBy({ id }: { id: string }): VNode {
  const [turn, setTurn] = useState(0);
  const answer = useAnswer('/start', id, turn);
  return (
    <>
      {answer?.occasion === turn ? (
        <>
          {answer.text} <span class="soft">as of {clock(answer.at)}</span>
        </>
      ) : (
        'Estimating…'
      )}{' '}
      <button onClick={() => setTurn(turn + 1)}>Estimate again</button>
    </>
  );
}

function EvictionList({ id, now, running }: { id: string; now: number; running: number }): VNode {
  const answer = useAnswer('/evictions', id, `${running} ${Math.floor(now / EVICTIONS_POLL_MS)}`);
  if (!answer?.ok) return <p class="soft">{answer ? 'Cannot read the Events.' : 'Reading the Events…'}</p>;
  const { rows } = parse(answer.text);
  if (!rows) return <p class="soft">You may not list Events in this namespace.</p>;
  if (rows.length === 0) return <p class="soft">None in the Events that the cluster still keeps.</p>;
  return (
    <ul>
      {rows.map(({ at, reason, about, message }, index) => (
        <li key={index}>
          <span class="tag act">{reason}</span> {message}{' '}
          <span class="soft">
            {about}, {age(now - at)} ago
          </span>
        </li>
      ))}
    </ul>
  );
}

function Facts({ row, view, colourOf }: PartProps & { row: WorkRow }): VNode {
  const { id, user, running, waiting, why, nodes } = row;
  const fact = (name: string, value: ComponentChildren): VNode => (
    <>
      <dt>{name}</dt>
      <dd>{value}</dd>
    </>
  );
  return (
    <dl>
      {fact(
        'Queue',
        <>
          <QueueName row={row} colourOf={colourOf} />
          {why?.place && ` · place ${count(why.place)}`}
        </>,
      )}
      {fact('User', user || '–')}
      {fact('Pods', `${count(running)} running, ${count(waiting)} waiting`)}
      {fact('Size', sizeOf(row).join(', ') || '–')}
      {fact('Priority', count(row.priority))}
      {fact('Age', age(view.now - row.since))}
      {why &&
        fact(
          'Why',
          <>
            <Reason why={why} />
            <div class="soft">{why.remedy}</div>
          </>,
        )}
      {why &&
        fact('Starts', why.estimable ? <StartsBy id={id} /> : 'no estimate: it does not wait for other work to end')}
      {running > 0 && fact('Nodes', nodes.join(', ') || 'none yet')}
    </dl>
  );
}

function Members({ members, view, choices }: PartProps & Pick<WorkloadView, 'members'>): VNode {
  return (
    <>
      <div class="head">
        <h3>
          Members <span class="soft">{count(members.total)}</span>
        </h3>
        <Pager choices={choices} name="memberPage" label="Pages of members" list={members} />
      </div>
      <table id="members">
        <thead>
          <tr>
            {['Pod', 'State', 'Node', 'Age'].map((text) => (
              <th key={text}>{text}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {members.rows.map(({ name, state, waits, node = '–', since, found }) => (
            <tr key={name}>
              <td>{found ? <mark>{name}</mark> : name}</td>
              <td>
                <span class={waits ? 'tag' : 'tag good'}>{state}</span>
              </td>
              <td>{node}</td>
              <td>{age(view.now - since)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}

/** One workload's own view. `id` is `namespace/Kind/name`. */
export function Workload({ id, workload, ...props }: PartProps & { id: string; workload: WorkloadView }): VNode {
  const { view, choices } = props;
  const { parts, members } = workload;
  const [namespace, kind = '', ...name] = id.split('/');
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  return (
    <section id="workload">
      <div class="head">
        <h2 ref={heading} tabIndex={-1}>
          {kind.toLowerCase()}/{name.join('/')} <span class="soft">in namespace {namespace}</span>
        </h2>
        <Link choices={choices} to={{ workload: '' }}>
          ← All work
        </Link>
      </div>
      {parts.map((row) => (
        <Facts key={row.queue} row={row} {...props} />
      ))}
      {parts.length === 0 && <p class="empty">It has no running or waiting pod in sight.</p>}
      <h3>Evictions</h3>
      <div id="evictions">
        <EvictionList id={id} now={view.now} running={parts.reduce((sum, { running }) => sum + running, 0)} />
      </div>
      {parts.length > 0 && <Members members={members} {...props} />}
    </section>
  );
}
