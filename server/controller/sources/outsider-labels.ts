import type { Pod } from '../../../policies/kubernetes.ts';
import { resourcePath, type Query } from '../../kube/paths.ts';
import { OutageReporter } from '../../kube/retry.ts';
import type { Context, EngineFeed } from '../context.ts';

const RETRY_MS = 2000;
/** They are kept this much longer, since the next pod with such a rule would have them listed again. */
const KEPT_MS = 600_000;

/** Has the engine know the labels of unmanaged pods, for as long as a managed pod has a rule between pods. */
export class OutsiderLabels {
  /** Whether the watch is to pass labels on. */
  areWanted = false;
  #timer: NodeJS.Timeout | undefined;
  readonly #outage: OutageReporter;

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
    private readonly query: Query,
  ) {
    this.#outage = new OutageReporter(context.log, 'list the labels of unmanaged pods');
    engine.tell({ kind: 'labelsKnown', known: false });
  }

  /** Call it after each step of the engine. */
  follow(): void {
    if (this.areWanted || !this.engine.view().placements.needsLabels) return;
    this.areWanted = true;
    void this.#list();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  async #list(): Promise<void> {
    try {
      for await (const { items } of this.context.client.pages<Pod>(resourcePath('v1/pods'), this.query)) {
        for (const { uid = '', namespace = '', labels = {} } of items.flatMap(({ metadata }) => metadata ?? []))
          this.engine.tell({ kind: 'outsiderLabels', uid, namespace, labels });
      }
      this.#outage.succeeded();
      this.engine.tell({ kind: 'labelsKnown', known: true });
      this.#review();
    } catch (error) {
      this.#outage.failed(error);
      this.#timer = setTimeout(() => void this.#list(), RETRY_MS).unref();
    }
  }

  #review(): void {
    this.#timer = setTimeout(() => {
      this.areWanted = this.engine.view().placements.needsLabels;
      if (this.areWanted) this.#review();
      else this.engine.tell({ kind: 'labelsKnown', known: false });
    }, KEPT_MS).unref();
  }
}
