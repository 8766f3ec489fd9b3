import { ensure, tally } from '../collections.ts';
import type { DisruptionBudget, LabelSelector } from '../kubernetes.ts';
import type { PodRecord } from '../pods/record.ts';
import { selects } from '../pods/selector.ts';

export interface Budget {
  readonly uid: string;
  readonly namespace: string;
  /** With none, it covers no pod. */
  readonly selector: LabelSelector | undefined;
  readonly allowed: number;
}

export type BudgetChange =
  | { readonly kind: 'budget'; readonly budget: Budget }
  | { readonly kind: 'budgetGone'; readonly namespace: string; readonly uid: string }
  | { readonly kind: 'budgetsKnown'; readonly known: boolean };

/** How many disruptions some evictions take of each budget. */
export type Disruptions = ReadonlyMap<Budget, number>;

export const NO_DISRUPTIONS: Disruptions = new Map();

export function budgetOf({ metadata = {}, spec, status }: DisruptionBudget): Budget {
  const { uid = '', namespace = '', generation = 0 } = metadata;
  // The API refuses evictions until the budget's controller has caught up with its spec.
  const allowed = (status?.observedGeneration ?? 0) < generation ? 0 : (status?.disruptionsAllowed ?? 0);
  return { uid, namespace, selector: spec?.selector, allowed };
}

/** Whether the API would allow `more` on top of what is `spent`. */
export const allows = (spent: Disruptions, more: Disruptions): boolean =>
  more.size === 0 || [...more].every(([budget, count]) => count + (spent.get(budget) ?? 0) <= budget.allowed);

/** The cluster's disruption budgets. Victims are summed against them here, since dry runs do not add up. */
export class Budgets {
  /** False while they cannot be listed. Nobody is evicted then. */
  known = true;
  readonly #byNamespace = new Map<string, Map<string, Budget>>();

  get any(): boolean {
    return this.#byNamespace.size > 0;
  }

  apply(change: BudgetChange): void {
    if (change.kind === 'budgetsKnown') this.known = change.known;
    else if (change.kind === 'budget') {
      const { budget } = change;
      ensure(this.#byNamespace, budget.namespace, () => new Map<string, Budget>()).set(budget.uid, budget);
    } else {
      const budgets = this.#byNamespace.get(change.namespace);
      if (budgets?.delete(change.uid) && budgets.size === 0) this.#byNamespace.delete(change.namespace);
    }
  }

  /** What would tell another engine the same. */
  *inputs(): Generator<BudgetChange> {
    for (const budgets of this.#byNamespace.values())
      for (const budget of budgets.values()) yield { kind: 'budget', budget };
    yield { kind: 'budgetsKnown', known: this.known };
  }

  /** The API ignores budgets for a pending pod, and refuses to evict one that is under two. */
  disruptionsOf(members: Iterable<{ readonly pod: PodRecord }>): Disruptions {
    if (!this.any) return NO_DISRUPTIONS;
    const counts = new Map<Budget, number>();
    for (const { pod } of members) {
      if (!pod.started || pod.deletedAt !== undefined) continue;
      const budgets = [...(this.#byNamespace.get(pod.namespace)?.values() ?? [])];
      const [budget, second] = budgets.filter(({ selector }) => selector && selects(selector, pod.labels));
      if (budget) tally(counts, budget, second ? budget.allowed + 1 : 1);
    }
    return counts;
  }
}
