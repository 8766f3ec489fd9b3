import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Link, Pager, Select, Swatch, type PartProps } from './controls.tsx';
import { amount, count, counted } from './format.ts';
import { Node } from './node.tsx';
import type { NodeMap, Room, WindowRow } from './view.ts';
import { WindowTag } from './windows.tsx';

/** A search that finds no more nodes than this is about nodes, so they come before the work. */
const FEW_NODES = 16;

const describeRoom = ({ free, total, wholeNodesFree, closedNodes }: Room, resource: string): string =>
  `${amount(free, resource)} of ${amount(total, resource)} free · ${counted(wholeNodesFree, 'whole node')}` +
  (closedNodes > 0 ? ` · ${counted(closedNodes, 'node')} not counted` : '');

/** The map is one stop for Tab. Left and right move by cell, up and down by node. */
function moveFocus(event: KeyboardEvent): void {
  const { currentTarget: map, target, key } = event;
  if (!(map instanceof HTMLElement && target instanceof HTMLElement) || event.altKey || event.metaKey) return;
  const isByNode = key !== 'ArrowLeft' && key !== 'ArrowRight';
  const stops = [...map.querySelectorAll<HTMLElement>(isByNode ? '.name' : '[data-cell]')];
  const at = stops.findIndex((stop) => (isByNode ? stop.parentElement?.contains(target) : stop === target));
  const steps = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0 };
  const to = new Map(Object.entries({ ...steps, End: stops.length - 1 })).get(key);
  if (to === undefined) return;
  event.preventDefault();
  stops[Math.max(0, to)]?.focus();
}

function Legend({ map: { rows }, choices, colourOf }: PartProps & { map: NodeMap }): VNode {
  const shares = rows.flatMap((node) => node.shares);
  const holders = new Map(rows.flatMap(({ reservedFor }) => reservedFor.map((holder) => [holder.queue, holder])));
  return (
    <p class="legend">
      {[...new Set(shares.map(({ queue }) => queue))].sort().map((queue) => (
        <span key={queue}>
          <Swatch colour={colourOf(queue)} />
          {queue || 'unmanaged'}
        </span>
      ))}
      {shares.some(({ isPinned }) => isPinned) && (
        <span>
          <i class="swatch pinned" />
          pinned but not bound
        </span>
      )}
      {[...holders.values()].map(({ queue, id, title }) => (
        <span key={`for ${queue}`}>
          <i class="swatch reserved" style={{ '--holder': colourOf(queue) }} />
          reserved for{' '}
          {id ? (
            <Link choices={choices} to={{ workload: id }}>
              {title}
            </Link>
          ) : (
            title
          )}{' '}
          in {queue}
        </span>
      ))}
    </p>
  );
}

function Racks({ map, ...props }: PartProps & { map: NodeMap }): VNode {
  const { rows, racks, resource } = map;
  const [said, say] = useState('');
  const [isInside, setInside] = useState(false);
  const windowsIn = (name: string): Map<string, WindowRow> =>
    new Map(rows.flatMap(({ rack, window }) => (rack === name && window ? [[window.name, window]] : [])));
  const tell = ({ target }: Event): void => {
    if (target instanceof HTMLElement && 'cell' in target.dataset) say(target.title);
  };
  return (
    <>
      <Legend map={map} {...props} />
      <div
        class="racks"
        role="group"
        aria-label="Nodes. The arrow keys move among them."
        tabIndex={isInside ? -1 : 0}
        onKeyDown={moveFocus}
        onPointerOver={tell}
        onFocusIn={(event) => {
          setInside(event.target !== event.currentTarget);
          tell(event);
        }}
        onFocusOut={() => setInside(false)}
      >
        {racks.map(({ name, ...room }) => (
          <div key={name} class={racks.length === 1 ? 'rack only' : 'rack'}>
            <h3>{name || 'No rack'}</h3>
            <p class="soft">{describeRoom(room, resource)}</p>
            {[...windowsIn(name).values()].map((window) => (
              <p key={window.name} class="window">
                <WindowTag window={window} now={props.view.now} />
              </p>
            ))}
            {rows
              .filter(({ rack }) => rack === name)
              .map((node) => (
                <Node key={node.name} node={node} resource={resource} {...props} />
              ))}
          </div>
        ))}
      </div>
      <p id="cell" class="soft">
        {said || 'Point at a cell, or use the arrow keys, to see whose it is.'}
      </p>
    </>
  );
}

export function Nodes(props: PartProps): VNode | null {
  const { nodes } = props.view;
  if (!nodes) return null;
  if ('note' in nodes)
    return (
      <section id="nodes">
        <h2>Nodes</h2>
        <p class="empty">{nodes.note}</p>
      </section>
    );
  const { total, found, room, resource, resources } = nodes;
  const { choices } = props;
  return (
    <section id="nodes" class={found > 0 && found <= FEW_NODES && !props.view.workload ? 'sought' : ''}>
      <div class="head">
        <h2>
          Nodes{' '}
          <span class="soft">
            {found > 0 && `${count(found)} of `}
            {count(total)} · in all, {describeRoom(room, resource)}
          </span>
        </h2>
        <div class="tools">
          <Select
            choices={choices}
            name="nodeResource"
            label="Resource on nodes"
            options={resources}
            value={resource}
          />
          <Pager choices={choices} name="nodePage" label="Pages of nodes" list={nodes} />
        </div>
      </div>
      <Racks map={nodes} {...props} />
    </section>
  );
}
