import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Link, Pager, type PartProps } from './controls.tsx';
import { age, count } from './format.ts';
import type { Evictions, Why, WorkloadView, WorkRow } from './view.ts';
import { placeOf, QueueName, Reason, sizeOf } from './work.tsx';

const parse: (text: string) => Evictions = JSON.parse;
const EVICTIONS_POLL_MS = 10_000;

function EvictionList({ id, now, running }: { id: string; now: number; running: number }): VNode {
  const [answer, setAnswer] = useState<{ ok: boolean; text: string } | undefined>(undefined);
  const turn = Math.floor(now / EVICTIONS_POLL_MS);
  useEffect(() => {
    const left = new AbortController();
    void fetch(`/evictions?${new URLSearchParams({ workload: id }).toString()}`, { signal: left.signal })
      .then(async (response) => ({ ok: response.ok, text: await response.text() }))
      .catch(() => ({ ok: false, text: '' }))
      .then((reply) => left.signal.aborted || setAnswer(reply));
    return () => left.abort();
  }, [id, running, turn]);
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
  const { user, running, waiting, why, trouble, starts, nodes, reservedNodes } = row;
  const fact = (name: string, value: ComponentChildren): VNode => (
    <>
      <dt>{name}</dt>
      <dd>{value}</dd>
    </>
  );
  const explain = (one: Why): VNode => (
    <>
      <Reason why={one} />
      <div class="soft">{one.remedy}</div>
    </>
  );
  return (
    <dl>
      {fact(
        'Queue',
        <>
          <QueueName row={row} colourOf={colourOf} />
          {placeOf(why) && ` · ${placeOf(why) ?? ''}`}
        </>,
      )}
      {fact('User', user || '–')}
      {fact(
        'Pods',
        row.parked
          ? `None yet. It is parked, and makes ${count(waiting)} in its turn.`
          : `${count(running)} released, ${count(waiting)} waiting`,
      )}
      {fact('Size', sizeOf(row.size).join(', ') || '–')}
      {running > 0 && waiting > 0 && fact('Holds', sizeOf(row.held).join(', ') || '–')}
      {fact('Priority', count(row.priority))}
      {fact('Age', age(view.now - row.since))}
      {running > 0 && fact('State', trouble ? explain(trouble) : <span class="tag good">Running</span>)}
      {why && fact('Why', explain(why))}
      {starts && fact('Starts', starts)}
      {running > 0 && fact('Nodes', nodes.join(', ') || 'none yet')}
      {reservedNodes.length > 0 && fact('Reserved', reservedNodes.join(', '))}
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
          {members.rows.map(({ name, state, node = '–', since, found }) => (
            <tr key={name}>
              <td>{found ? <mark>{name}</mark> : name}</td>
              <td>
                <span class={state === 'Running' ? 'tag good' : 'tag'}>{state}</span>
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
      {parts.length === 0 && <p class="empty">It has no released or waiting pod that you may list.</p>}
      <h3>Evictions and warnings</h3>
      <div id="evictions">
        <EvictionList id={id} now={view.now} running={parts.reduce((sum, { running }) => sum + running, 0)} />
      </div>
      {parts.length > 0 && <Members members={members} {...props} />}
    </section>
  );
}
