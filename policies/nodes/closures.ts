import { ensure, groupBy } from '../collections.ts';
import type { Span } from '../config/windows.ts';
import { HOSTNAME } from '../keys.ts';
import type { PodRecord } from '../pods/record.ts';
import { selects, valueOf, type Labels, type Requirement } from '../pods/selector.ts';
import type { Nodes } from './nodes.ts';
import type { Closed } from './suits.ts';

/** For the writes of an eviction, and for the kubelet to act on them. */
const MARGIN_MS = 10_000;

/** How long before a window a pod must be told to stop. */
export const leadOf = ({ grace }: PodRecord): number => grace + MARGIN_MS;

/** The windows on nodes, each at its present or next occurrence. */
export class Closures {
  /** The first to start is first. */
  spans: readonly Span[] = [];
  /** For each node that a window selects, the first of those. */
  byNode: ReadonlyMap<string, Span> = new Map();
  /** How many nodes each selects. */
  counts: ReadonlyMap<Span, number> = new Map();
  /** What is closed, by how many of `spans` have started. */
  #closed = new Map<number, Closed>();
  #version = 0;
  /** The nodes as `byNode` has them. Unset once the windows have changed. */
  #layoutVersion: number | undefined = 0;

  constructor(private readonly nodes: Nodes) {}

  set(all: readonly Span[]): void {
    const spans = all.filter(({ window }) => window.nodes).sort((a, b) => a.from - b.from);
    if (spans.length === this.spans.length && spans.every((span, i) => span === this.spans[i])) return;
    this.spans = spans;
    this.#closed = new Map<number, Closed>();
    this.#layoutVersion = undefined;
    this.#version++;
  }

  /** Takes in the nodes. Says whether others are closed than at the last call, or at other times. */
  takeChanged(): boolean {
    const before = this.byNode;
    const isNew = this.#layoutVersion === undefined;
    if (!isNew && (this.spans.length === 0 || this.#layoutVersion === this.nodes.layoutVersion)) return false;
    this.#layoutVersion = this.nodes.layoutVersion;
    this.#select();
    return (
      isNew || before.size !== this.byNode.size || [...before].some(([name, span]) => this.byNode.get(name) !== span)
    );
  }

  /** The nodes that are closed to work that is still there at this time. */
  by(time: number): Closed | undefined {
    const count = this.spans.findLastIndex(({ from }) => from <= time) + 1;
    const make = (): Closed => ({ spans: this.spans.slice(0, count), key: `${this.#version}/${count}` });
    return count > 0 ? ensure(this.#closed, count, make) : undefined;
  }

  /** The first start after this time. */
  nextAfter(time: number): number {
    return this.spans.find(({ from }) => from > time)?.from ?? Infinity;
  }

  /** What keeps a pod off these nodes. A node affinity cannot say "not all of these labels", so such nodes are named. */
  requirementsFor(closed: Closed | undefined): Requirement[] {
    const values = new Map<string, Set<string>>();
    const ruleOut = (key: string, value: string): unknown => ensure(values, key, () => new Set<string>()).add(value);
    for (const { window } of closed?.spans ?? []) {
      const [first, second] = Object.entries(window.nodes ?? {});
      if (first && !second) ruleOut(...first);
      for (const { name, record } of second ? this.nodes.layout.all : [])
        if (record && selects({ matchLabels: window.nodes }, record.labels))
          ruleOut(HOSTNAME, valueOf(record.labels, HOSTNAME) ?? name);
    }
    return [...values].map(([key, all]) => ({ key, operator: 'NotIn', values: [...all] }));
  }

  /** Windows are filed under their first label, so that a node costs one look for each such key. */
  #select(): void {
    const firstLabel = ({ window }: Span): string[] => Object.entries(window.nodes ?? {})[0] ?? [];
    const byKey = groupBy(this.spans, (span) => firstLabel(span)[0] ?? '');
    const filed = [...byKey].map(([key, spans]) => ({ key, byValue: groupBy(spans, (span) => firstLabel(span)[1]) }));
    const selecting = (labels: Labels): Span[] =>
      filed
        .flatMap(({ key, byValue }) => byValue.get(valueOf(labels, key)) ?? [])
        .filter(({ window }) => selects({ matchLabels: window.nodes }, labels));
    const byNode = new Map<string, Span>();
    const counts = new Map<Span, number>();
    for (const [name, { record }] of this.nodes.byName) {
      for (const span of record ? selecting(record.labels) : []) {
        if (span.from < (byNode.get(name)?.from ?? Infinity)) byNode.set(name, span);
        counts.set(span, (counts.get(span) ?? 0) + 1);
      }
    }
    this.byNode = byNode;
    this.counts = counts;
  }
}
