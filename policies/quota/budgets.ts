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

export function budgetOf({ metadata = {}, spec, status }: DisruptionBudget): Budget {
  const { uid = '', namespace = '', generation = 0 } = metadata;
  // The API refuses evictions until the budget's controller has caught up with its spec.
  const allowed = (status?.observedGeneration ?? 0) < generation ? 0 : (status?.disruptionsAllowed ?? 0);
  return { uid, namespace, selector: spec?.selector, allowed };
}

/** The cluster's disruption budgets. Victims are summed against them here, since dry runs do not add up. */
export class Budgets {
  readonly #byNamespace = new Map<string, Map<string, Budget>>();

  /** Says whether that could let more pods be evicted. */
  set(budget: Budget): boolean {
    const budgets = this.#byNamespace.get(budget.namespace) ?? new Map<string, Budget>();
    const old = budgets.get(budget.uid);
    this.#byNamespace.set(budget.namespace, budgets.set(budget.uid, budget));
    return (
      old !== undefined &&
      (budget.allowed > old.allowed || JSON.stringify(budget.selector) !== JSON.stringify(old.selector))
    );
  }

  delete(namespace: string, uid: string): void {
    const budgets = this.#byNamespace.get(namespace);
    if (budgets?.delete(uid) && budgets.size === 0) this.#byNamespace.delete(namespace);
  }

  /** Whether the API would evict all of `pods`. It ignores budgets for a pending pod, and refuses one under two. */
  allow(pods: () => Iterable<PodRecord>): boolean {
    if (this.#byNamespace.size === 0) return true;
    const spent = new Map<Budget, number>();
    for (const { namespace, labels, started, deletedAt } of pods()) {
      if (!started || deletedAt !== undefined) continue;
      const budgets = [...(this.#byNamespace.get(namespace)?.values() ?? [])];
      const [budget, second] = budgets.filter(({ selector }) => selector && selects(selector, labels));
      if (!budget) continue;
      const count = (spent.get(budget) ?? 0) + 1;
      if (second || count > budget.allowed) return false;
      spent.set(budget, count);
    }
    return true;
  }
}
