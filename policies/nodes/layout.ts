import { ensure, groupBy } from '../collections.ts';
import { valueOf } from '../pods/selector.ts';
import type { Node } from './node.ts';
import type { Suitability } from './suits.ts';

/** The whole cluster, or the nodes that agree on a level's label and on all wider ones. The narrowest is one node. */
export interface Domain {
  /** 0 for the whole cluster. */
  readonly depth: number;
  readonly value: string;
  readonly parent: Domain | undefined;
  readonly children: Domain[];
  readonly nodes: readonly Node[];
}

/** The domains of one list of levels. */
export interface Topology {
  readonly root: Domain;
  /** Each node's own domain. A node that lacks a level's label has none. */
  readonly hosts: ReadonlyMap<Node, Domain>;
  /** Every node that is Ready, neighbours side by side, and the place of each. */
  readonly order: ReadonlyMap<Node, number>;
}

/** So that node-9 comes before node-10. */
const compareNames = new Intl.Collator('en', { numeric: true }).compare;

export const domainsAt = (domain: Domain, depth: number): Domain[] =>
  domain.depth >= depth ? [domain] : domain.children.flatMap((child) => domainsAt(child, depth));

function divide(domain: Domain, levels: readonly string[], hosts: Map<Node, Domain>): void {
  const level = levels[domain.depth];
  const parts = groupBy(domain.nodes, ({ name, record }) =>
    level === undefined ? name : (valueOf(record?.labels, level) ?? ''),
  );
  for (const [value, nodes] of level === undefined ? parts : [...parts].sort(([a], [b]) => compareNames(a, b))) {
    const child = { depth: domain.depth + 1, value, parent: domain, children: [], nodes };
    domain.children.push(child);
    if (level !== undefined) divide(child, levels, hosts);
    else for (const node of nodes) hosts.set(node, child);
  }
}

/** What follows from the nodes themselves, whatever runs on them. It is good until one changes, and works each thing out once. */
export class Layout {
  readonly all: readonly Node[];
  /** Those that are Ready, and of these the ones that are not cordoned. */
  readonly ready: readonly Node[];
  readonly usable: readonly Node[];
  readonly #topologies = new Map<string, Topology>();

  constructor(
    nodes: readonly Node[],
    readonly suits: Suitability['for'],
    /** Whether any pod of a negative priority takes this resource. */
    readonly hasSpare: (resource: string) => boolean,
  ) {
    this.all = nodes.filter(({ record }) => record);
    this.ready = this.all
      .filter(({ record }) => record?.unusable !== 'not Ready')
      .sort((a, b) => compareNames(a.name, b.name));
    this.usable = this.ready.filter(({ usable }) => usable);
  }

  topology(levels: readonly string[]): Topology {
    return ensure(this.#topologies, levels.join(), () => {
      const nodes = this.ready.filter(({ record }) =>
        levels.every((level) => valueOf(record?.labels, level) !== undefined),
      );
      const root = { depth: 0, value: '', parent: undefined, children: [], nodes };
      const hosts = new Map<Node, Domain>();
      divide(root, levels, hosts);
      return {
        root,
        hosts,
        order: new Map([...new Set([...hosts.keys(), ...this.ready])].map((node, i) => [node, i])),
      };
    });
  }
}
