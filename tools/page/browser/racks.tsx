import type { VNode } from 'preact';
import { GREY } from './colours.ts';
import { Pager, Select, Swatch, type PartProps } from './controls.tsx';
import { amount, counted } from './format.ts';
import type { NodeMap, NodeRow } from './view.ts';

/** Up to this many, each device of a node has a cell of its own. */
const MOST_CELLS = 16;

function Node({ node, resource, choices, colourOf }: PartProps & { node: NodeRow; resource: string }): VNode {
  const { name, total, shares, unusable, reservedFor } = node;
  const [queue, workload] = [choices.get('queue'), choices.get('workload')];
  const [holder] = reservedFor;
  const parts = shares.map(
    (share) =>
      `${amount(share.amount, resource)} ${share.id ? `for ${share.workload} in ${share.queue}` : 'for unmanaged pods'}`,
  );
  const state = unusable ?? (holder && `reserved for ${reservedFor.join(', ')}`);
  const label = [`${name}: ${parts.join(', ') || 'empty'}`, `of ${amount(total, resource)}`, state]
    .filter(Boolean)
    .join(', ');
  const cells = Number.isInteger(total) && total <= MOST_CELLS ? total : 1;
  return (
    <div class={`node ${unusable ? 'unusable' : ''}`} role="img" aria-label={label} title={label}>
      <span class="soft">{name}</span>
      <span
        class={holder ? 'cells reserved' : 'cells'}
        style={{ '--cells': cells, '--holder': colourOf(holder ?? '') }}
      >
        {shares.map((share) => (
          <i
            key={share.id + share.queue}
            class={
              (workload ? share.id === workload : !queue || colourOf(queue) === GREY || share.queue === queue)
                ? ''
                : 'faded'
            }
            style={{ width: `${(100 * share.amount) / total}%`, background: colourOf(share.queue) }}
            onClick={() => share.id && choices.set({ workload: share.id })}
          />
        ))}
      </span>
    </div>
  );
}

function Racks({ map, ...props }: PartProps & { map: NodeMap }): VNode {
  const { rows, racks, resource } = map;
  const queues = [...new Set(rows.flatMap(({ shares }) => shares.map(({ queue }) => queue)))].sort();
  const holders = [...new Set(rows.flatMap(({ reservedFor }) => reservedFor))];
  return (
    <>
      <div class="racks">
        {racks.map(({ name, total, free, wholeNodesFree }) => (
          <div key={name} class={racks.length === 1 ? 'rack only' : 'rack'}>
            <h3>{name || 'No rack'}</h3>
            <p class="soft">
              {amount(free, resource)} of {amount(total, resource)} free · {counted(wholeNodesFree, 'whole node')}
            </p>
            {rows
              .filter(({ rack }) => rack === name)
              .map((node) => (
                <Node key={node.name} node={node} resource={resource} {...props} />
              ))}
          </div>
        ))}
      </div>
      <p class="legend">
        {queues.map((queue) => (
          <span key={queue}>
            <Swatch colour={props.colourOf(queue)} />
            {queue || 'unmanaged'}
          </span>
        ))}
        {holders.map((queue) => (
          <span key={`for ${queue}`}>
            <i class="swatch reserved" style={{ '--holder': props.colourOf(queue) }} />
            reserved for {queue}
          </span>
        ))}
      </p>
    </>
  );
}

export function Nodes(props: PartProps): VNode | null {
  const {
    view: { nodes },
    choices,
  } = props;
  if (!nodes) return null;
  return (
    <section id="nodes">
      <div class="head">
        <h2>Nodes {'total' in nodes && <span class="soft">{nodes.total} by rack</span>}</h2>
        {'total' in nodes && (
          <div class="tools">
            <Select
              choices={choices}
              name="nodeResource"
              label="Resource on nodes"
              options={nodes.resources}
              value={nodes.resource}
            />
            <Pager choices={choices} name="nodePage" label="Pages of nodes" list={nodes} />
          </div>
        )}
      </div>
      {'note' in nodes ? <p class="empty">{nodes.note}</p> : <Racks map={nodes} {...props} />}
    </section>
  );
}
