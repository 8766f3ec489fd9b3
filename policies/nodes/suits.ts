import { cached } from '../collections.ts';
import type { NodeSelectorTerm, PreferredNodes } from '../kubernetes.ts';
import type { Toleration, Flavor } from '../pods/flavor.ts';
import { isEmptyTerm } from '../pods/pin.ts';
import { meets, selects, type Labels } from '../pods/selector.ts';
import type { Node } from './node.ts';
import { type NodeRecord, isDevice } from './records.ts';
import type { Span } from '../config/windows.ts';

type Terms = readonly NodeSelectorTerm[];

/** The windows whose nodes some work must stay off. */
export interface Closed {
  readonly key: string;
  readonly spans: readonly Span[];
}

export const spanOn = ({ labels }: NodeRecord, closed: Closed | undefined): Span | undefined =>
  closed?.spans.find(({ window }) => selects({ matchLabels: window.nodes }, labels));

/** What a node must be like for a pod, whatever runs there. */
export interface Rules {
  /** The same for the same rules. */
  readonly key: string;
  /** With its flavor's labels and tolerations. */
  readonly nodeSelector: Labels;
  readonly tolerations: readonly Toleration[];
  readonly affinity: Terms | undefined;
  readonly volumes: readonly Terms[];
  readonly features?: readonly string[] | undefined;
  /** Nodes that have just refused such a pod, and those that lack the devices that it selects. */
  readonly avoided?: readonly string[] | undefined;
  readonly withoutDevices?: ReadonlySet<string> | undefined;
  readonly closed?: Closed | undefined;
}

const matches = ({ name, labels }: NodeRecord, terms: Terms): boolean =>
  terms.some(
    (term) =>
      !isEmptyTerm(term) &&
      selects({ matchExpressions: term.matchExpressions }, labels) &&
      (term.matchFields ?? []).every((requirement) => meets(requirement, name)),
  );

type Taint = NodeRecord['taints'][number];

export function tolerates({ key, operator = 'Equal', value = '', effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return meets(
    { key: '', operator: operator === 'Equal' || !operator ? 'In' : operator, values: [value] },
    taint.value ?? '',
  );
}

const untolerated = (taints: readonly Taint[], { tolerations }: Rules): Taint | undefined =>
  taints.find((taint) => !tolerations.some((toleration) => tolerates(toleration, taint)));

const CORDON = [{ key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' }];

export const meetsAffinity = (node: NodeRecord, { nodeSelector, affinity }: Rules): boolean =>
  selects({ matchLabels: nodeSelector }, node.labels) && (!affinity || matches(node, affinity));

export const toleratesAll = (node: NodeRecord, rules: Rules): boolean => !untolerated(node.taints, rules);

/**
 * The key of a taint that keeps the pods of all these flavors off a node, so that its room is not free to them.
 * A taint that names a device of the node keeps nothing off: a pod that asks for the device has that toleration.
 */
export function untoleratedTaint(node: NodeRecord, flavors: readonly Flavor[]): string | undefined {
  const taints = node.taints.filter(({ key }) => !(isDevice(key) && node.allocatable.some(([name]) => name === key)));
  if (taints.length === 0) return undefined;
  const objections = flavors
    .filter(({ nodeLabels }) => selects({ matchLabels: nodeLabels }, node.labels))
    .map(({ tolerations }) => taints.find((taint) => !tolerations.some((one) => tolerates(one, taint))));
  return objections.includes(undefined) ? undefined : (objections[0] ?? taints[0])?.key;
}

/** What rules this node out, if anything does. */
export function objectionTo(node: NodeRecord, rules: Rules): string | undefined {
  if (!selects({ matchLabels: rules.nodeSelector }, node.labels)) return 'outside the nodeSelector';
  if (!meetsAffinity(node, rules)) return 'outside the node affinity';
  if (node.unusable === 'not Ready' || (node.unusable && untolerated(CORDON, rules))) return node.unusable;
  if (rules.avoided?.includes(node.name)) return 'that just refused such a pod';
  const taint = untolerated(node.taints, rules);
  if (taint) return `with the taint ${taint.key}`;
  const feature = rules.features?.find((one) => node.features?.includes(one) === false);
  if (feature) return `without the feature ${feature}`;
  if (rules.withoutDevices?.has(node.name)) return 'without the devices that it selects';
  if (!rules.volumes.every((terms) => matches(node, terms))) return "out of a volume's reach";
  const span = spanOn(node, rules.closed);
  return span && `kept free for window ${span.window.name}`;
}

/** How much a pod's soft rules are for a node. A taint outweighs one preference, and a cordon all of them. */
export function likingOf(node: NodeRecord, rules: Rules, preferred: readonly PreferredNodes[]): number {
  let liking = node.unusable ? -1e9 : node.softTaints && untolerated(node.softTaints, rules) ? -150 : 0;
  for (const { weight, preference } of preferred) if (matches(node, [preference])) liking += weight;
  return liking;
}

const MOST_RULES = 2000;
const UNKNOWN = 0;
const SUITS = 1;
const DOES_NOT = 2;

/** Remembers which nodes suit which rules. A node that joins or changes costs the others nothing. */
export class Suitability {
  readonly #known = new Map<string, Uint8Array>();
  #next = 0;
  #length = 0;

  readonly for = (rules: Rules): ((node: Node) => boolean) => {
    const known = cached(this.#known, MOST_RULES, rules.key, () => new Uint8Array(this.#length));
    return ({ record, index }) => {
      if (!record) return false;
      if (known[index] === UNKNOWN) known[index] = objectionTo(record, rules) ? DOES_NOT : SUITS;
      return known[index] === SUITS;
    };
  };

  /** Gives a node with a new record a new index. When those run out, all nodes start afresh. */
  renumber(node: Node, all: ReadonlyMap<string, Node>): void {
    node.index = this.#next++;
    if (this.#next <= this.#length) return;
    this.#known.clear();
    this.#next = 0;
    this.#length = 2 * all.size + 64;
    for (const each of all.values()) each.index = this.#next++;
  }
}
