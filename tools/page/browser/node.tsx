import type { VNode } from 'preact';
import { GREY } from './colours.ts';
import { Link, type PartProps } from './controls.tsx';
import { amount } from './format.ts';
import type { NodeRow, Share } from './view.ts';

/** Up to this many, each device of a node has a cell of its own. */
const MOST_CELLS = 16;
const TAGS = { cordoned: 'tag warn', 'not Ready': 'tag act', tainted: 'tag', 'kept free': 'tag warn' };

function describeShare({ id, title, queue, isPinned, amount: held }: Share, resource: string): string {
  const whose = id ? `${title} in ${queue}` : `unmanaged ${title}`;
  return `${amount(held, resource)} for ${whose}${isPinned ? ', pinned but not bound' : ''}`;
}

/** Its name and each share are cells: they take the focus, and `title` says what they are. */
export function Node({ node, resource, choices, colourOf }: PartProps & { node: NodeRow; resource: string }): VNode {
  const { name, shortName, total, shares, closed, taint, reservedFor, window } = node;
  const queue = choices.get('queue');
  const workload = choices.get('workload');
  const [holder] = reservedFor;
  const bound = shares.reduce((sum, share) => sum + (share.isPinned ? 0 : share.amount), 0);
  const figures = `${amount(bound, resource)} of ${amount(total, resource)} in use`;
  const states = [
    taint === undefined ? closed : `with the taint ${taint}, which no flavor tolerates`,
    window && `in window ${window.name}`,
    ...reservedFor.map((one) => `reserved for ${one.title} in ${one.queue}`),
  ];
  const label = [`${name}: ${figures}`, ...states.filter(Boolean)].join(', ');
  const scale = Math.max(total, bound) || 1;
  const cellOf = (share: Share): VNode => {
    const isChosen = workload ? share.id === workload : !queue || colourOf(queue) === GREY || share.queue === queue;
    const text = `${name}: ${describeShare(share, resource)}`;
    const looks = {
      title: text,
      'aria-label': text,
      'data-cell': true,
      tabIndex: -1,
      class: `${share.isPinned ? 'pinned' : 'held'} ${isChosen ? '' : 'faded'}`,
      style: { width: `${(100 * share.amount) / scale}%`, '--colour': colourOf(share.queue) },
    };
    const key = `${share.id || share.title} ${share.queue} ${String(share.isPinned)}`;
    return share.id ? (
      <Link key={key} choices={choices} to={{ workload: share.id }} {...looks} />
    ) : (
      <i key={key} role="img" {...looks} />
    );
  };
  return (
    <div class="node" role="group" aria-label={label} title={label}>
      <span class="name soft" data-cell tabIndex={-1} title={label}>
        <bdi>{shortName}</bdi>
      </span>
      <span
        class={`cells ${holder ? 'reserved' : ''} ${closed ? 'closed' : ''}`}
        style={{
          '--cells': Number.isInteger(scale) && scale <= MOST_CELLS ? scale : 1,
          '--holder': colourOf(holder?.queue ?? ''),
        }}
      >
        {shares.map(cellOf)}
      </span>
      {(closed ?? bound > total) && (
        <span class="states">
          {closed && <span class={TAGS[closed]}>{closed}</span>}{' '}
          {bound > total && <span class="tag act">offers {amount(total, resource)}</span>}
        </span>
      )}
    </div>
  );
}
