import { ensure, includeUnder, tally } from '../collections.ts';
import { repels, type PodRule, type PodSelector } from '../pods/pod-rules.ts';
import { selects, type Labels } from '../pods/selector.ts';
import type { Tie } from '../groups/reach.ts';
import { counterOf } from './records.ts';

/** A pod, as rules between pods see it. */
export interface Subject {
  readonly namespace: string;
  readonly labels: Labels | undefined;
  readonly podRules: readonly PodRule[];
}

/** A selector that some pod's rule has. */
export interface InUse {
  readonly pods: PodSelector;
  readonly counter: string;
  /** How many rules of managed pods have it. Only then are the pods that it selects counted. */
  rules: number;
  /** By level, how many pods keep those that it selects away. */
  readonly repelling: Map<string, number>;
}

const repellersOf = ({ key }: PodSelector, level: string): string => counterOf(`repels from ${level} ${key}`);
const selectedBy = ({ key }: PodSelector): string => counterOf(`selected by ${key}`);

/** One of these is among the labels of every pod that it selects. The empty one stands for any. */
function labelsFor({ terms: [term] }: PodSelector): string[] {
  const { matchLabels = {}, matchExpressions = [] } = term?.selector ?? {};
  const label = Object.entries(matchLabels).at(-1);
  const { key, values = [] } = matchExpressions.findLast(({ operator }) => operator === 'In') ?? {};
  return label ? [label.join('=')] : key === undefined ? [''] : values.map((value) => `${key}=${value}`);
}

/** Turns rules between pods into counters on the nodes. While no pod has such a rule, it costs nothing. */
export class PodCounters {
  /** Selectors that have just come into use, so that the pods which they select must be looked at again. */
  readonly fresh = new Set<InUse>();
  /** How many rules managed pods have. */
  rules = 0;
  readonly #inUse = new Map<string, InUse>();
  readonly #byLabel = new Map<string, Set<InUse>>();

  constructor(
    private readonly attracting: Set<string>,
    private readonly labelsOfNamespace: (name: string) => Labels,
  ) {}

  get isIdle(): boolean {
    return this.#inUse.size === 0;
  }

  /** Notes the rules of a managed pod, or with -1 forgets them. */
  ask(rules: readonly PodRule[], by: 1 | -1): void {
    for (const { pods, kind, weight } of rules) {
      this.rules += by;
      this.#edit(pods, (entry) => {
        if (kind === 'affinity' && weight === undefined) this.attracting.add(entry.counter);
        return (entry.rules += by) === 1 && by === 1;
      });
    }
    this.repel(rules.filter(repels), by);
  }

  /** The same for an unmanaged pod's anti-affinity. */
  repel(rules: readonly PodRule[], by: 1 | -1): void {
    for (const { pods, level } of rules) {
      this.#edit(pods, ({ repelling }) => {
        tally(repelling, level, by);
        return repelling.get(level) === 1 && by === 1;
      });
    }
  }

  /** After a change to a namespace's labels. */
  refreshByNamespace(): void {
    for (const entry of this.#inUse.values())
      if (entry.pods.terms.some(({ namespaceSelector }) => namespaceSelector)) this.fresh.add(entry);
  }

  /** Whether one of these selectors is a pod's own, or selects it. */
  concerns(some: ReadonlySet<InUse>, pod: Subject): boolean {
    for (const { pods } of pod.podRules) {
      const entry = this.#inUse.get(pods.key);
      if (entry && some.has(entry)) return true;
    }
    const likely = some.size > 8 ? this.#likelyFor(pod) : some;
    for (const entry of likely) if (some.has(entry) && this.#selects(entry.pods, pod)) return true;
    return false;
  }

  countersOf(pod: Subject): string[] {
    const selecting = this.rules > 0 ? this.#selecting(pod).filter(({ rules }) => rules > 0) : [];
    const own = pod.podRules.filter(repels).map(({ pods, level }) => repellersOf(pods, level));
    return [...new Set([...selecting.map(({ counter }) => counter), ...own])].sort();
  }

  /** A rule whose pods are not counted yet, as that of a pod under review, is left out. */
  tiesOf(pod: Subject): Tie[] {
    const counters = this.countersOf(pod);
    const own = pod.podRules.flatMap(({ pods, ...rule }) => {
      const { counter = '', rules } = this.#inUse.get(pods.key) ?? {};
      return rules ? { ...rule, counter } : [];
    });
    const others = this.#selecting(pod).flatMap(({ pods, repelling }) =>
      [...repelling.keys()].map((level) => ({
        kind: 'anti-affinity' as const,
        level,
        counter: repellersOf(pods, level),
      })),
    );
    return [...own, ...others].map((tie) => ({ ...tie, isMutual: counters.includes(tie.counter) }));
  }

  #likelyFor({ labels }: Subject): InUse[] {
    const keys = labels ? ['', ...Object.entries(labels).map((label) => label.join('='))] : [];
    return keys.flatMap((key) => [...(this.#byLabel.get(key) ?? [])]);
  }

  #selecting(pod: Subject): InUse[] {
    return this.#likelyFor(pod).filter(({ pods }) => this.#selects(pods, pod));
  }

  #selects({ terms }: PodSelector, { namespace, labels }: Subject): boolean {
    return terms.every(({ namespaces, namespaceSelector: ofNamespace, selector }) => {
      const isIn =
        namespaces.includes(namespace) || (ofNamespace && selects(ofNamespace, this.labelsOfNamespace(namespace)));
      return isIn && labels && selects(selector, labels);
    });
  }

  /** `change` says whether the selector has gained a use. */
  #edit(pods: PodSelector, change: (entry: InUse) => boolean): void {
    const wasInUse = this.#inUse.has(pods.key);
    const entry = ensure(this.#inUse, pods.key, () => ({
      pods,
      counter: selectedBy(pods),
      rules: 0,
      repelling: new Map<string, number>(),
    }));
    if (change(entry)) this.fresh.add(entry);
    const isInUse = entry.rules + entry.repelling.size > 0;
    if (entry.rules === 0) this.attracting.delete(entry.counter);
    if (!isInUse) this.#inUse.delete(pods.key);
    if (isInUse !== wasInUse) for (const label of labelsFor(pods)) includeUnder(this.#byLabel, label, entry, isInUse);
  }
}
