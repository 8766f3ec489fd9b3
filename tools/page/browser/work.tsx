import type { VNode } from 'preact';
import { Link, Pager, Swatch, type PartProps } from './controls.tsx';
import { age, amount, count, counted, shortName } from './format.ts';
import type { Size, Why, WorkRow } from './view.ts';

export const sizeOf = (size: Size): string[] =>
  size.map(([resource, value]) => `${amount(value, resource)} ${shortName(resource)}`);

export const placeOf = (why: Why | undefined): string | undefined =>
  why?.place ? `place ${count(why.place)}` : why?.placeAfter ? `place after ${count(why.placeAfter)}` : undefined;

export function Reason({ why }: { why: Why }): VNode {
  return (
    <>
      <span class={why.needsPerson ? 'tag act' : 'tag'}>{why.reason}</span> {why.figures}
    </>
  );
}

export function QueueName({ row, colourOf }: { row: WorkRow } & Pick<PartProps, 'colourOf'>): VNode {
  return (
    <>
      <Swatch colour={colourOf(row.queue)} />
      {row.queue} {row.stray && <span class="tag act">not in the policy</span>}
    </>
  );
}

type State = 'waiting' | 'running';

function Released({ row: { trouble, nodes, nodeCount } }: { row: WorkRow }): VNode {
  return (
    <>
      {trouble ? <Reason why={trouble} /> : <span class="tag good">Running</span>}
      <div class="soft">
        {nodes.join(', ')}
        {nodeCount > nodes.length && ` and ${count(nodeCount - nodes.length)} more`}
      </div>
    </>
  );
}

function Row({ row, state, view, choices, colourOf }: PartProps & { row: WorkRow; state: State }): VNode {
  const { id, title, namespace, user, running, waiting, why, found } = row;
  const since = state === 'waiting' ? row.since : (row.releasedAt ?? row.since);
  const pods = counted(running + waiting, 'pod') + (row.parked ? ', parked' : '');
  return (
    <tr>
      <td>
        <Link choices={choices} to={{ workload: id }}>
          {title}
        </Link>
        <div class="soft">{[namespace, user].filter(Boolean).join(' · ')}</div>
        {found.map((name) => (
          <div key={name}>
            <mark>{name}</mark>
          </div>
        ))}
      </td>
      <td>
        <QueueName row={row} colourOf={colourOf} />
        {state === 'waiting' && (
          <div class="soft">
            {[placeOf(why), row.priority && `priority ${count(row.priority)}`].filter(Boolean).join(' · ')}
          </div>
        )}
      </td>
      <td>
        {sizeOf(state === 'waiting' ? row.size : row.held)
          .slice(0, 2)
          .join(', ') || '–'}
        <div class="soft">{running > 0 && waiting > 0 ? `${count(row[state])} of ${pods}` : pods}</div>
      </td>
      <td title={new Date(since).toLocaleString()}>{age(view.now - since)}</td>
      <td>
        {state === 'waiting' && why && <Reason why={why} />}
        {state === 'waiting' && why?.startsAt && <div class="soft">starts within {age(why.startsAt - view.now)}</div>}
        {state === 'running' && <Released row={row} />}
      </td>
    </tr>
  );
}

function Filters({ view, choices }: PartProps): VNode {
  const queue = choices.get('queue');
  const chosen = choices.get('reason');
  return (
    <div id="filters">
      {queue && (
        <button aria-pressed onClick={() => choices.set({ queue: '' })}>
          Queue {queue} ×
        </button>
      )}
      {view.reasons.map(([reason, pods]) => (
        <button
          key={reason}
          aria-pressed={reason === chosen}
          onClick={() => choices.set({ reason: reason === chosen ? '' : reason })}
        >
          {reason} {count(pods)}
        </button>
      ))}
    </div>
  );
}

const WORDS = {
  waiting: { title: 'Waiting', page: 'page', columns: ['Waited', 'Why'], none: 'No waiting pods to show.' },
  running: { title: 'Released', page: 'runningPage', columns: ['For', 'State'], none: 'No released pods to show.' },
};

/** A workload of which a part runs and a part waits is in both lists. */
export function WorkList({ state, ...props }: PartProps & { state: State }): VNode {
  const { view, choices } = props;
  const list = view[state];
  const { title, page, columns, none } = WORDS[state];
  const isFiltered = ['search', 'queue', ...(state === 'waiting' ? ['reason'] : [])].some(choices.get);
  return (
    <section id={state} class={list.pages > 1 ? 'paged' : ''}>
      <div class="head">
        <h2>
          {title}{' '}
          <span class="soft" id={state === 'waiting' ? 'scope' : undefined}>
            {view.scope.startsWith('in ') ? counted(list.total, 'workload') : 'workloads'} {view.scope}
          </span>
        </h2>
        <Pager choices={choices} name={page} label={`Pages of ${state} work`} list={list} />
      </div>
      {state === 'waiting' && <Filters {...props} />}
      {list.total === 0 ? (
        <p class="empty">{isFiltered ? 'Nothing matches.' : none}</p>
      ) : (
        <div class="rows" key={list.page}>
          <table class="work">
            <thead>
              <tr>
                {['Workload', 'Queue', 'Size', ...columns].map((text) => (
                  <th key={text}>{text}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {list.rows.map((row) => (
                <Row key={`${row.id} ${row.queue}`} row={row} state={state} {...props} />
              ))}
            </tbody>
          </table>
        </div>
      )}
    </section>
  );
}
