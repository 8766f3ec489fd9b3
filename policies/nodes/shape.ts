import { compareText, ensure, firstBy } from '../collections.ts';
import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import { HOSTNAME } from '../keys.ts';
import { classAskedAs } from '../pods/devices.ts';
import type { Flavor } from '../pods/flavor.ts';
import type { Needs } from '../pods/needs.ts';
import type { PodRecord } from '../pods/record.ts';
import { selects, valueOf } from '../pods/selector.ts';
import { isSteered } from '../quota/flavors.ts';
import type { Queue } from '../quota/queue.ts';
import type { Nodes } from './nodes.ts';
import { isDevice, takesOf, type Takes } from './records.ts';
import type { Rules } from './suits.ts';

/** Pods that no node can tell apart. */
export interface PodShape {
  readonly key: string;
  readonly takes: Takes;
  readonly rules: Rules;
  /** False if kube-scheduler may refuse a node for a cause that podgate cannot see. */
  readonly pinnable: boolean;
}

/** What the members of a candidate ask of the nodes. Candidates that ask the same share one. */
export interface Shape {
  /** From 1. */
  readonly id: number;
  /** The largest first. */
  readonly pods: readonly (PodShape & { readonly count: number })[];
  /** Widest first, without the host. */
  readonly levels: readonly string[];
  readonly require: string | undefined;
  readonly prefer: string | undefined;
  /** For a newcomer, the domain of a member that runs: a value for each level, and its node. */
  readonly near: readonly string[] | undefined;
  /** Its group has room set aside, by a reservation, so no other group shares this shape. */
  readonly isOwn: boolean;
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

/** The last answer is kept, since a group's members ask one after another. */
let apartIn: { podSets: Group['podSets']; rules: Needs['apart'] } | undefined;

function rulesToKeepApart(podSets: Group['podSets'] = []): Needs['apart'] {
  if (apartIn?.podSets !== podSets)
    apartIn = { podSets, rules: [...new Map(podSets.flatMap(({ sample }) => sample.needs?.apart ?? []))] };
  return apartIn.rules;
}

/** What a member takes of a node. Another member's anti-affinity keeps it apart too, if that selects it. */
export function takenByMember({ requests, devices, needs, labels }: PodRecord, group: Group | undefined): Takes {
  const apart = rulesToKeepApart(group?.podSets).flatMap(([name, selector]) => (selects(selector, labels) ? name : []));
  const ofNode = devices
    ? new Map([...devices.asked, ...(devices.onNode ?? [])].filter(([resource]) => !classAskedAs(resource)))
    : requests;
  return takesOf(ofNode, [...new Set([...(needs?.exclusive ?? []), ...apart])]);
}

/** Works out shapes, and remembers them so that what is found out about one serves every candidate that has it. */
export class Shapes {
  readonly #known = new Map<string, Shape>();
  #count = 0;

  constructor(
    private readonly nodes: Nodes,
    private readonly levels: readonly string[],
  ) {}

  /** Nothing for members whose nodes come on demand. */
  ofPart(part: Part, queue: Queue, group: Group): PodShape | undefined {
    const flavor = flavorOf(part, queue);
    if (flavor?.autoscaled) return undefined;
    const [{ placement, needs, devices }, { terms = [], areBound = true } = {}] = [
      part.podSet.sample,
      part.podSet.volumes,
    ];
    const rules = {
      nodeSelector: { ...placement?.nodeSelector, ...flavor?.nodeLabels },
      tolerations: [...(needs?.tolerations ?? []), ...(flavor?.tolerations ?? [])],
      affinity: placement?.terms,
      volumes: terms,
      avoided: group.avoids?.nodes.length ? group.avoids.nodes : undefined,
    };
    const [key, takes] = [JSON.stringify(rules), takenByMember(part.podSet.sample, group)];
    // A claim that is not bound yet may get its volume anywhere.
    const pinnable = !needs?.otherRule && (!devices || devices.onNode !== undefined) && areBound;
    return { key: `${takes.join()} ${pinnable} ${key}`, takes, rules: { ...rules, key }, pinnable };
  }

  /** Nothing if quota alone decides. */
  of(parts: readonly Part[], queue: Queue, group: Group): Shape | undefined {
    if (!queue.policy.placement || this.nodes.known === undefined) return undefined;
    const counts = new Map<string, PodShape & { count: number }>();
    for (const part of parts) {
      const pod = this.ofPart(part, queue, group);
      if (pod) ensure(counts, pod.key, () => ({ ...pod, count: 0 })).count += part.count;
    }
    if (counts.size === 0) return undefined;
    const pods = [...counts.values()].sort(bySize);
    const levels = parts.map((part) => flavorOf(part, queue)?.topology).find(Boolean) ?? this.levels;
    // Where members differ, the narrowest level satisfies all. One that the nodes lack satisfies none.
    const depth = (level: string): number => depthOf({ levels }, level) || levels.length + 2;
    const asked = (field: 'require' | 'prefer'): string | undefined =>
      firstBy(
        group.podSets.flatMap(({ sample }) => sample.needs?.[field] ?? []),
        (a, b) => depth(b) - depth(a),
      );
    const [require, prefer] = [asked('require'), asked('prefer')];
    const near = (require ?? prefer) === undefined ? undefined : this.#domainOf(group, levels);
    const own = group.in('reserving', 'vacating', 'vacant').length > 0 && group.key;
    const key = JSON.stringify([pods.map(({ key, count }) => [key, count]), levels, require, prefer, near, own]);
    if (this.#known.size > MOST_SHAPES) this.#known.clear();
    return ensure(this.#known, key, () => ({
      id: ++this.#count,
      pods,
      levels,
      require,
      prefer,
      near,
      isOwn: own !== false,
    }));
  }

  /** Forgets the shapes that are not in use, once they are most of those known. */
  sweep(inUse: ReadonlyMap<Shape, unknown>): void {
    if (this.#known.size <= 2 * inUse.size + SPARE_SHAPES) return;
    for (const [key, shape] of this.#known) if (!inUse.has(shape)) this.#known.delete(key);
  }

  #domainOf(group: Group, levels: readonly string[]): string[] | undefined {
    for (const { members } of group.in('running')) {
      for (const { node: name = '' } of members) {
        const labels = this.nodes.byName.get(name)?.record?.labels;
        const values = levels.flatMap((level) => valueOf(labels, level) ?? []);
        if (labels && values.length === levels.length) return [...values, name];
      }
    }
    return undefined;
  }
}
