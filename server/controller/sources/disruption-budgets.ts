import { closesNodes, hasPreemption, type Policy } from '../../../policies/config/policy.ts';
import type { PodDisruptionBudget } from '../../../policies/kubernetes.ts';
import { disruptionBudgetOf } from '../../../policies/preempt/disruption-budgets.ts';
import { resourcePath } from '../../kube/paths.ts';
import { orLate } from '../../kube/retry.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context, EngineFeed } from '../context.ts';

const evicts = (policy: Policy): boolean =>
  closesNodes(policy) || [...policy.queues.values()].some((queue) => hasPreemption(queue) || queue.startTimeout.evict);

const FIRST_LIST_MS = 2000;

/** Watches disruption budgets, from the first policy that can evict or the first gang that runs. */
export class DisruptionBudgetSource {
  readonly watcher: Watcher<PodDisruptionBudget>;
  #started: Promise<void> | undefined;

  constructor(context: Context, engine: EngineFeed) {
    engine.tell({ kind: 'disruptionBudgetsKnown', known: false });
    this.watcher = new Watcher<PodDisruptionBudget>({
      ...context,
      path: resourcePath('policy/v1/poddisruptionbudgets'),
      outlastRefusal: true,
      onPut: (budget) => engine.tell({ kind: 'disruptionBudget', budget: disruptionBudgetOf(budget) }),
      onRemove: ({ namespace, uid }) => engine.tell({ kind: 'disruptionBudgetGone', namespace, uid }),
      onCurrent: (known) => engine.tell({ kind: 'disruptionBudgetsKnown', known }),
    });
  }

  follow(policy: Policy): void {
    if (evicts(policy)) this.start();
  }

  start(): void {
    // It rejects only at shutdown.
    this.#started ??= this.watcher.start().catch(() => undefined);
  }

  /** A new leader needs the budgets to take up the last one's preemptions, but releases must not wait long for them. */
  async listedOrLate(): Promise<void> {
    await orLate(this.#started, FIRST_LIST_MS);
  }
}
