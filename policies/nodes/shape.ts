import { compareText, ensure, firstBy } from '../collections.ts';
import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import { HOSTNAME } from '../keys.ts';
import type { PreferredNodes } from '../kubernetes.ts';
import { classAskedAs } from '../pods/devices.ts';
import type { Flavor, Toleration } from '../pods/flavor.ts';
import type { PodRecord } from '../pods/record.ts';
import { valueOf, type Labels } from '../pods/selector.ts';
import { isSteered } from '../quota/flavors.ts';
import type { Queue } from '../quota/queue.ts';
import type { Nodes } from './nodes.ts';
import { ANYWHERE, type Tie } from '../groups/reach.ts';
import { isDevice, takesOf, type Takes } from './records.ts';
import { cut, sliceToJoin, type Cut } from './slices.ts';
import type { Closed, Rules } from './suits.ts';
import { addTo, NOTHING } from '../pods/amounts.ts';
import type { Slice } from '../pods/slices.ts';

/** Pods that no node can tell apart. */
export interface PodShape {
  readonly key: string;
  readonly takes: Takes;
  readonly rules: Rules;
  readonly preferred: readonly PreferredNodes[];
  readonly ties: readonly Tie[];
  /** Those among its tolerations that it has from the rest of its gang. */
  readonly lent: readonly Toleration[] | undefined;
  /** False if kube-scheduler may refuse a node for a cause that podgate cannot see. */
  readonly pinnable: boolean;
}

/** Some pods of one shape. Room is sought for whole slices, so `count` can be more than there are. */
export type Pods = PodShape & Cut;

/** What the members of a candidate ask of the nodes. Candidates that ask the same share one. */
export interface Shape {
  /** From 1. */
  readonly id: number;
  /** The largest first. */
  readonly pods: readonly Pods[];
  /** Widest first, without the host. */
  readonly levels: readonly string[];
  readonly require: string | undefined;
  readonly prefer: string | undefined;
  /** A level that it insists on, and that its nodes do not have. */
  readonly unknownLevel: string | undefined;
  /** For a newcomer, the domain of a member that runs: a value for each level, and its node. */
  readonly near: readonly string[] | undefined;
  /** Its group has room set aside, by a reservation, so no other group shares this shape. */
  readonly isOwn: boolean;
  /** kube-scheduler would let it preempt any pod of a negative priority. */
  readonly displaces: boolean;
  /** It has rules between pods of its own. */
  readonly needsLabels: boolean;
}

/** Shapes that nothing waits with are kept up to this many, since a group often asks what the last one did. */
const SPARE_SHAPES = 64;
/** Reviews make shapes too, and no sweep follows a pod that is never created. */
const MOST_SHAPES = 20_000;

/** The depth of a level's domains, or 0 if there is no such level. */
export const depthOf = ({ levels }: Pick<Shape, 'levels'>, level: string | undefined): number =>
  level === HOSTNAME ? levels.length + 1 : levels.indexOf(level ?? '') + 1;

const amountOf = ({ takes }: PodShape, counts: (resource: string) => boolean): number =>
  takes.reduce((sum, [resource, amount]) => sum + (counts(resource) ? amount : 0), 0);

function bySize(a: PodShape, b: PodShape): number {
  const lead = (counts: (resource: string) => boolean): number => amountOf(b, counts) - amountOf(a, counts);
  return lead(isDevice) || lead((name) => name === 'cpu') || lead(Boolean) || compareText(a.key, b.key);
}

const flavorOf = ({ podSet, flavor }: Part, queue: Queue): Flavor | undefined =>
  isSteered(podSet.sample, queue) ? queue.flavors.find(({ name }) => name === flavor) : undefined;

export const selectorOf = (part: Part, queue: Queue): Labels => ({
  ...part.podSet.sample.placement?.nodeSelector,
  ...flavorOf(part, queue)?.nodeLabels,
});

/** What a pod takes of a node, besides counters. */
export function takenByPod({ requests, devices, needs }: PodRecord): Takes {
  if (!devices) return takesOf(requests, needs?.ports);
  const asked = new Map([...devices.asked].filter(([resource]) => !classAskedAs(resource)));
  return takesOf(addTo(asked, devices.onNode?.takes ?? NOTHING), needs?.ports);
}

const asksTogether = ({ podSets }: Group): boolean => podSets.some(({ sample }) => sample.needs?.require);

/** Members with no flavor, such as a launcher, could not otherwise get onto the nodes of the domain that they must share. */
function tolerationsToLend(parts: readonly Part[], queue: Queue, group: Group): Toleration[] | undefined {
  if (parts.every((part) => flavorOf(part, queue)) || !asksTogether(group)) return undefined;
  const flavors = new Set([...parts, ...group.in('running')].map(({ flavor }) => flavor));
  const tolerations = queue.flavors.flatMap((flavor) => (flavors.has(flavor.name) ? flavor.tolerations : []));
  return tolerations.length > 0 ? tolerations : undefined;
}

function podShapeOf(
  { podSet: { sample, reach = ANYWHERE } }: Part,
  flavor: Flavor | undefined,
  lent: Toleration[] | undefined,
  closed: Closed | undefined,
): PodShape {
  const { placement, needs, devices } = sample;
  const { tolerations = [], features, preferred = [], slices, unpinnable } = needs ?? {};
  const rules = {
    nodeSelector: { ...placement?.nodeSelector, ...flavor?.nodeLabels },
    tolerations: [...tolerations, ...(flavor?.tolerations ?? lent ?? [])],
    affinity: placement?.terms,
    volumes: reach.volumes,
    avoided: reach.avoided,
    features,
  };
  const { key: ofDevices, unsuited: withoutDevices } = devices?.onNode ?? {};
  const key = JSON.stringify([rules, ofDevices]) + (closed?.key ?? '');
  const takes = [...takenByPod(sample), ...reach.counters];
  const pinnable = !unpinnable && (!devices || devices.onNode !== undefined) && reach.isPinnable;
  return {
    key: `${takes.join()} ${key} ${JSON.stringify([pinnable, preferred, reach.ties, slices, !flavor])}`,
    takes,
    rules: { ...rules, withoutDevices, closed, key },
    preferred,
    ties: reach.ties,
    lent: flavor ? undefined : lent,
    pinnable,
  };
}

/** The shape of each part's pods. Members whose nodes come on demand have none. */
export function podShapesOf(
  parts: readonly Part[],
  queue: Queue,
  group: Group,
  closed?: Closed,
): (PodShape | undefined)[] {
  const lent = queue.flavors.length > 0 ? tolerationsToLend(parts, queue, group) : undefined;
  return parts.map((part) => {
    const flavor = flavorOf(part, queue);
    return flavor?.autoscaled ? undefined : podShapeOf(part, flavor, lent, closed);
  });
}

/** Works out shapes, and remembers them so that what is found out about one serves every candidate that has it. */
export class Shapes {
  readonly #known = new Map<string, Shape>();
  #count = 0;

  constructor(
    private readonly nodes: Nodes,
    private readonly levels: readonly string[],
  ) {}

  /** Nothing if the nodes are not watched, or come on demand. */
  of(parts: readonly Part[], queue: Queue, group: Group, closed?: Closed): Shape | undefined {
    if (this.nodes.known === undefined) return undefined;
    const roles = new Map<string, { pod: PodShape; count: number; slices: readonly Slice[] }>();
    for (const [i, pod] of podShapesOf(parts, queue, group, closed).entries()) {
      const { podSet, count = 0 } = parts[i] ?? {};
      if (pod)
        ensure(roles, pod.key, () => ({ pod, count: 0, slices: podSet?.sample.needs?.slices ?? [] })).count += count;
    }
    if (roles.size === 0) return undefined;
    const levels = parts.map((part) => flavorOf(part, queue)?.topology).find(Boolean) ?? this.levels;
    // Where members differ, the narrowest level satisfies all. One that the nodes lack satisfies none.
    const depth = (level: string): number => depthOf({ levels }, level) || levels.length + 2;
    const narrowest = (field: 'require' | 'prefer', also: string[] = []): string | undefined =>
      firstBy(
        [...group.podSets.flatMap(({ sample }) => sample.needs?.[field] ?? []), ...also],
        (a, b) => depth(b) - depth(a),
      );
    const placeOf = (node: string | undefined): string[] | undefined => this.#placeOf(node, levels);
    const joined = parts[0] && sliceToJoin(parts[0].podSet, group, depth, placeOf);
    const require = narrowest('require', joined?.level === undefined ? [] : [joined.level]);
    const prefer = narrowest('prefer');
    const outer = require === undefined ? 0 : depth(require);
    const pods = [...roles.values()].map(({ pod, count, slices }) => ({
      ...pod,
      ...cut(joined?.count ?? count, slices, depth, outer),
    }));
    const insisted = [
      require ?? [],
      ...[...roles.values()].map(({ slices }) => slices.map(({ level }) => level)),
    ].flat();
    const shape = {
      levels,
      require,
      prefer,
      unknownLevel: insisted.find((level) => depthOf({ levels }, level) === 0),
      near: joined?.near ?? ((require ?? prefer) === undefined ? undefined : this.#domainOf(group, levels)),
      isOwn: group.in('reserving', 'vacating', 'vacant').length > 0,
      displaces: parts.every(({ podSet: { sample } }) => sample.preempts && sample.specPriority >= 0),
      needsLabels: parts.some(({ podSet }) => podSet.sample.needs?.podRules.length),
    };
    const key = JSON.stringify([
      pods.sort(bySize).map(({ key, count }) => [key, count]),
      shape,
      shape.isOwn && group.key,
    ]);
    if (this.#known.size > MOST_SHAPES) this.#known.clear();
    return ensure(this.#known, key, () => ({ id: ++this.#count, pods, ...shape }));
  }

  /** Forgets the shapes that are not in use, once they are most of those known. */
  sweep(inUse: ReadonlyMap<Shape, unknown>): void {
    if (this.#known.size <= 2 * inUse.size + SPARE_SHAPES) return;
    for (const [key, shape] of this.#known) if (!inUse.has(shape)) this.#known.delete(key);
  }

  #domainOf(group: Group, levels: readonly string[]): string[] | undefined {
    for (const { members } of group.in('running')) {
      for (const { node } of members) {
        const place = this.#placeOf(node, levels);
        if (place) return place;
      }
    }
    return undefined;
  }

  /** A value for each level, and the node's name. */
  #placeOf(name: string | undefined, levels: readonly string[]): string[] | undefined {
    const labels = this.nodes.byName.get(name ?? '')?.record?.labels;
    const values = levels.flatMap((level) => valueOf(labels, level) ?? []);
    return name && labels && values.length === levels.length ? [...values, name] : undefined;
  }
}
