import { cached } from '../collections.ts';
import type { NodeSelectorTerm } from '../kubernetes.ts';
import type { Toleration } from '../pods/flavor.ts';
import { isEmptyTerm } from '../pods/pin.ts';
import { meets, selects, type Labels } from '../pods/selector.ts';
import type { Node } from './node.ts';
import type { NodeRecord } from './records.ts';

type Terms = readonly NodeSelectorTerm[];

/** What a node must be like for a pod, whatever runs there. */
export interface Rules {
  /** The same for the same rules. */
  readonly key: string;
  /** With its flavor's labels and tolerations. */
  readonly nodeSelector: Labels;
  readonly tolerations: readonly Toleration[];
  readonly affinity: Terms | undefined;
  readonly volumes: readonly Terms[];
  /** Nodes that kube-scheduler has just refused. */
  readonly avoided?: readonly string[] | undefined;
}

const matches = ({ name, labels }: NodeRecord, terms: Terms): boolean =>
  terms.some(
    (term) =>
      !isEmptyTerm(term) &&
      selects({ matchExpressions: term.matchExpressions }, labels) &&
      (term.matchFields ?? []).every((requirement) => meets(requirement, name)),
  );

export const tolerates = (toleration: Toleration, { key, value = '', effect }: NodeRecord['taints'][number]): boolean =>
  (!toleration.effect || toleration.effect === effect) &&
  (!toleration.key || toleration.key === key) &&
  (toleration.operator === 'Exists' || (toleration.value ?? '') === value);

/** What rules this node out, if anything does. */
export function objectionTo(node: NodeRecord, rules: Rules): string | undefined {
  if (!selects({ matchLabels: rules.nodeSelector }, node.labels)) return 'outside the nodeSelector';
  if (rules.affinity && !matches(node, rules.affinity)) return 'outside the node affinity';
  if (node.unusable) return node.unusable;
  if (rules.avoided?.includes(node.name)) return 'just refused by kube-scheduler';
  const taint = node.taints.find((one) => !rules.tolerations.some((toleration) => tolerates(toleration, one)));
  if (taint) return `with the taint ${taint.key}`;
  return rules.volumes.every((terms) => matches(node, terms)) ? undefined : "out of a volume's reach";
}

const MOST_RULES = 2000;
const [UNKNOWN, SUITS, DOES_NOT] = [0, 1, 2];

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
    [this.#next, this.#length] = [0, 2 * all.size + 64];
    for (const each of all.values()) each.index = this.#next++;
  }
}
