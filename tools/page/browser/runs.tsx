import type { VNode } from 'preact';
import { Link, Pager, type PartProps } from './controls.tsx';
import { age, count, dateAndTime } from './format.ts';
import type { RunRow } from './view.ts';

const SHOWN_NODES = 3;
const TAGS = new Map(
  Object.entries({ Succeeded: 'tag good', Interrupted: 'tag warn', Failed: 'tag act', TimedOut: 'tag act' }),
);

function Row({ run, choices }: PartProps & { run: RunRow }): VNode {
  const { id, title, namespace, queue, user, pods, nodes, submittedAt, startedAt, endedAt, outcome, ending } = run;
  return (
    <tr>
      <td>
        <Link choices={choices} to={{ workload: id }}>
          {title}
        </Link>
        <div class="soft">{[namespace, queue, user].filter(Boolean).join(' · ')}</div>
      </td>
      <td>
        {dateAndTime(endedAt)}
        <div class="soft">
          waited {age(startedAt - submittedAt)}, ran {age(endedAt - startedAt)}
        </div>
      </td>
      <td title={nodes.join(', ')}>
        {count(pods)}
        <div class="soft">
          {nodes.slice(0, SHOWN_NODES).join(', ')}
          {nodes.length > SHOWN_NODES && ` +${count(nodes.length - SHOWN_NODES)}`}
        </div>
      </td>
      <td>
        <span class={TAGS.get(outcome) ?? 'tag'}>{outcome}</span>
        {ending.slice(outcome.length)}
      </td>
    </tr>
  );
}

/** The runs that have ended: those that the search finds, or all of the chosen workload. */
export function Runs(props: PartProps): VNode {
  const { view, choices } = props;
  const { runs } = view;
  const title = view.workload ? 'Its runs' : 'History';
  if ('note' in runs)
    return (
      <section id="history">
        <h2>{title}</h2>
        <p class="empty">{runs.note}</p>
      </section>
    );
  return (
    <section id="history">
      <div class="head">
        <h2>
          {title} <span class="soft">{count(runs.total)}</span>
        </h2>
        <Pager choices={choices} name="runPage" label="Pages of runs" list={runs} />
      </div>
      {runs.total === 0 ? (
        <p class="empty">No such run has ended.</p>
      ) : (
        <table>
          <thead>
            <tr>
              {['Workload', 'Ended', 'Pods', 'Outcome'].map((text) => (
                <th key={text}>{text}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {runs.rows.map((run, index) => (
              <Row key={index} run={run} {...props} />
            ))}
          </tbody>
        </table>
      )}
      {runs.dropped && <p class="soft">{runs.dropped}</p>}
    </section>
  );
}
