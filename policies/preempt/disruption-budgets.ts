import { firstBy, includeUnder, tally } from '../collections.ts';
import type { PodDisruptionBudget, LabelSelector } from '../kubernetes.ts';
import type { PodRecord } from '../pods/record.ts';
import { selects } from '../pods/selector.ts';

export interface DisruptionBudget {
  readonly uid: string;
  readonly namespace: string;
  /** With none, it covers no pod. */
  readonly selector: LabelSelector | undefined;
  readonly allowed: number;
}

export type DisruptionBudgetChange =
  | { readonly kind: 'disruptionBudget'; readonly budget: DisruptionBudget }
  | { readonly kind: 'disruptionBudgetGone'; readonly namespace: string; readonly uid: string }
  | { readonly kind: 'disruptionBudgetsKnown'; readonly known: boolean };

/** How many disruptions some evictions take of each budget. */
export type Disruptions = ReadonlyMap<DisruptionBudget, number>;

export const NO_DISRUPTIONS: Disruptions = new Map();

export function disruptionBudgetOf({ metadata = {}, spec, status }: PodDisruptionBudget): DisruptionBudget {
  const { uid = '', namespace = '', generation = 0 } = metadata;
  // The API refuses evictions until the budget's controller has caught up with its spec.
  const allowed = (status?.observedGeneration ?? 0) < generation ? 0 : (status?.disruptionsAllowed ?? 0);
  return { uid, namespace, selector: spec?.selector, allowed };
}

/** Whether the API would allow `more` on top of what is `spent`. */
export const allows = (spent: Disruptions, more: Disruptions): boolean =>
  more.size === 0 || [...more].every(([budget, count]) => count + (spent.get(budget) ?? 0) <= budget.allowed);

const keyOf = (namespace: string, label: readonly string[] = []): string => `${namespace} ${label.join('=')}`;

/** The cluster's disruption budgets. Victims are summed against them here, since dry runs do not add up. */
export class DisruptionBudgets {
  /** False while they cannot be listed. Nobody is evicted then. */
  known = true;
  readonly #byUid = new Map<string, { budget: DisruptionBudget; key: string }>();
  /** Each is filed under the rarest label that its pods must have, so a pod is tried only against those that may cover it. */
  readonly #byLabel = new Map<string, Set<DisruptionBudget>>();
  /** The UIDs of those that cover a pod. That stands until a selector changes. */
  #covering = new WeakMap<PodRecord, string[]>();

  get any(): boolean {
    return this.#byUid.size > 0;
  }

  /** Returns whether a selector has changed. */
  apply(change: DisruptionBudgetChange): boolean {
    if (change.kind === 'disruptionBudgetsKnown') {
      this.known = change.known;
      return false;
    }
    const old = this.#byUid.get(change.kind === 'disruptionBudget' ? change.budget.uid : change.uid);
    const selector = change.kind === 'disruptionBudget' ? change.budget.selector : undefined;
    const differs = JSON.stringify(old?.budget.selector) !== JSON.stringify(selector);
    if (differs) this.#covering = new WeakMap();
    if (old) this.#file(old.budget, false);
    if (change.kind === 'disruptionBudget') this.#file(change.budget, true);
    return differs;
  }

  /** Whether any covers the pod, or will once it runs. */
  readonly cover = (pod: PodRecord): boolean => this.any && this.#uidsOver(pod).length > 0;

  #uidsOver(pod: PodRecord): string[] {
    const known = this.#covering.get(pod);
    if (known) return known;
    const keys = [[], ...Object.entries(pod.labels)].map((label) => keyOf(pod.namespace, label));
    const filed = keys.flatMap((key) => [...(this.#byLabel.get(key) ?? [])]);
    const uids = filed.flatMap(({ selector, uid }) => (selector && selects(selector, pod.labels) ? uid : []));
    this.#covering.set(pod, uids);
    return uids;
  }

  #file(budget: DisruptionBudget, exists: boolean): void {
    const { namespace, selector, uid } = budget;
    const keys = Object.entries(selector?.matchLabels ?? {}).map((label) => keyOf(namespace, label));
    const usersOf = (key: string): number => this.#byLabel.get(key)?.size ?? 0;
    const key = this.#byUid.get(uid)?.key ?? firstBy(keys, (a, b) => usersOf(a) - usersOf(b)) ?? keyOf(namespace);
    includeUnder(this.#byLabel, key, budget, exists);
    if (exists) this.#byUid.set(uid, { budget, key });
    else this.#byUid.delete(uid);
  }

  /** What would tell another engine the same. */
  *inputs(): Generator<DisruptionBudgetChange> {
    for (const { budget } of this.#byUid.values()) yield { kind: 'disruptionBudget', budget };
    yield { kind: 'disruptionBudgetsKnown', known: this.known };
  }

  /** The API ignores budgets for a pending pod, and refuses to evict one that is under two. */
  disruptionsOf(members: Iterable<{ readonly pod: PodRecord }>): Disruptions {
    if (!this.any) return NO_DISRUPTIONS;
    const counts = new Map<DisruptionBudget, number>();
    for (const { pod } of members) {
      if (!pod.started || pod.deletedAt !== undefined) continue;
      const [budget, second] = this.#uidsOver(pod).map((uid) => this.#byUid.get(uid)?.budget);
      if (budget) tally(counts, budget, second ? budget.allowed + 1 : 1);
    }
    return counts;
  }
}
