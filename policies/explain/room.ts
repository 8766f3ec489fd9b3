import { largest, tally } from '../collections.ts';
import { HOSTNAME } from '../keys.ts';
import type { Free, Node } from '../nodes/node.ts';
import type { Nodes } from '../nodes/nodes.ts';
import { Packer } from '../nodes/pack.ts';
import type { Shape } from '../nodes/shape.ts';
import { objectionTo } from '../nodes/suits.ts';
import type { Candidate } from '../order/candidate.ts';
import { atBest, freeNow, whenEmpty, type Room } from '../order/room.ts';
import { isPort } from '../pods/needs.ts';
import { valueOf } from '../pods/selector.ts';
import { isCounter, isDevice } from '../nodes/records.ts';
import { Fits } from '../nodes/fits.ts';
import type { Layout } from '../nodes/layout.ts';
import { isHard } from '../nodes/neighbours.ts';
import { counted } from '../errors.ts';
import { wait, type Wait } from '../published/reasons.ts';

export const NODES_UNKNOWN = wait(
  'NoRoom',
  'podgate cannot watch the nodes and their pods, or has not listed them yet',
  "If this lasts, podgate's log says why.",
);

/** `example.com/rack` is a rack. */
const nounOf = (level: string): string => (level === HOSTNAME ? 'node' : level.slice(level.lastIndexOf('/') + 1));

function lackOf(resource: string): string {
  if (resource === 'pods') return 'at the limit of pods';
  if (isCounter(resource)) return `at the limit of${resource.slice(1)}`;
  return isPort(resource) ? `with ${resource} in use` : `with too little ${resource}`;
}

function obstacleOn(node: Node, shape: Shape, { pods, free, neighbours }: Fits): string | undefined {
  const objection = node.record && objectionTo(node.record, pods.rules);
  if (objection) return objection;
  const asked = (shape.require ?? shape.prefer ?? pods.slices[0]) === undefined ? [] : shape.levels;
  const level = asked.find((one) => valueOf(node.record?.labels, one) === undefined);
  if (level !== undefined) return `without the label ${level}`;
  const lacking = pods.takes.filter(([resource, amount]) => free(node, resource) < amount);
  const taken = lacking.filter(
    ([name, amount]) => node.row(name).reserved === 0 || freeNow(node, name) + node.row(name).reserved < amount,
  );
  // The pods that hold a node's devices hold its CPUs too, and the devices are what is scarce.
  const [resource] = taken.find(([name]) => isDevice(name)) ?? taken[0] ?? [];
  if (resource !== undefined) return lackOf(resource);
  const tie = neighbours?.objectionTo(node, pods.count > 1);
  return lacking.length > 0 ? 'reserved for earlier work' : tie && `ruled out by the ${tie.kind}`;
}

function obstaclesFor(layout: Layout, shape: Shape, fits: Fits): string {
  const obstacles = new Map<string, number>();
  for (const node of layout.all) tally(obstacles, obstacleOn(node, shape, fits) ?? '', 1);
  obstacles.delete('');
  const ruledOut = [...obstacles]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 5)
    .map(([obstacle, count]) => `${count} ${obstacle}`);
  const total = counted(layout.all.length, 'node');
  return ruledOut.length > 0 ? `of ${total}: ${ruledOut.join(', ')}` : total;
}

function figuresOf({ layout }: Nodes, shape: Shape, free: Free): string {
  const { require, near, unknownLevel } = shape;
  if (unknownLevel !== undefined) return `the policy has no level ${unknownLevel} for its nodes`;
  const packer = new Packer(layout, shape);
  const counts = shape.pods.slice(0, 8).map((pods) => {
    const fits = new Fits(layout, layout.ready, pods, packer.seen(free));
    return { fits, most: Math.max(0, largest(packer.allowed, fits.in)) };
  });
  const { fits, most } = counts.find(({ fits, most }) => most < fits.pods.count) ?? {};
  const place =
    require === undefined ? 'the nodes have' : `${near ? "its group's" : 'the best'} ${nounOf(require)} has`;
  const own = shape.pods.flatMap(({ ties }) => ties).find((tie) => isHard(tie) && tie.isMutual);
  if (!fits && own) return `${place} room for its pods, but not under their ${own.kind} by ${nounOf(own.level)}`;
  if (!fits) return `${place} room for each size of its pods, but not for all together`;
  const which = shape.pods.length > 1 ? ' pods of one size' : '';
  const slices = fits.pods.slices.map(({ level, size }) => `${size} to a ${nounOf(level)}`).join(' and ');
  return `${place} room for ${most} of ${fits.pods.count}${which}${slices && ` in slices of ${slices}`} (${obstaclesFor(layout, shape, fits)})`;
}

/** Working the figures out takes a look at every node, so they are kept for as long as the nodes stay the same. */
const worked = new WeakMap<Shape, { key: string; wait: Wait }>();

const blocked = new WeakMap<Shape, { version: number; wait: Wait }>();

/** Why no end of other work would make room for this shape. */
export function besideServices(shape: Shape, nodes: Nodes): Wait {
  const known = blocked.get(shape);
  const version = nodes.lastingVersion;
  if (known?.version === version) return known.wait;
  const found = wait(
    'BlockedByServices',
    `beside the pods that do not end, ${figuresOf(nodes, shape, atBest)}`,
    'Move or stop the services, unmanaged pods or hung pods on those nodes, or have nodes added.',
  );
  blocked.set(shape, { version, wait: found });
  return found;
}

/** Why the nodes cannot take a candidate. */
export function lackOfRoom(candidate: Candidate, shape: Shape, room: Room): Wait {
  const { nodes } = room;
  if (!nodes.knowAllFor(shape)) return NODES_UNKNOWN;
  const { possible, group, queue } = candidate;
  const key = possible
    ? `${nodes.version} ${room.reserved.get(queue)?.owner.group === group}`
    : String(nodes.layoutVersion);
  const known = worked.get(shape);
  if (known?.key === key) return known.wait;
  const found = possible
    ? wait(
        'NoRoom',
        figuresOf(nodes, shape, room.freeFor(candidate, 'present')),
        'It runs when enough work on those nodes ends.',
      )
    : wait(
        'NoSuchNodes',
        `even when empty, ${figuresOf(nodes, shape, whenEmpty)}`,
        'Ask for less, or for other nodes, or have nodes added.',
      );
  worked.set(shape, { key, wait: found });
  return found;
}
