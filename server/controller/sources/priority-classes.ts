import type { PriorityClass } from '../../../policies/kubernetes.ts';
import { prioritiesOf } from '../../../policies/workloads/stand-ins.ts';
import { resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context, EngineFeed } from '../context.ts';

/** Watches PriorityClasses from the first parked workload. A template has only the name of its class. */
export class PriorityClasses {
  readonly watcher: Watcher<PriorityClass>;
  readonly #byUid = new Map<string | undefined, PriorityClass>();
  #started: Promise<void> | undefined;

  constructor(context: Context, engine: EngineFeed) {
    const tell = (): void => engine.tell({ kind: 'priorityClasses', priorities: prioritiesOf(this.#byUid.values()) });
    this.watcher = new Watcher<PriorityClass>({
      ...context,
      path: resourcePath('scheduling.k8s.io/v1/priorityclasses'),
      outlastRefusal: true,
      onPut: (one) => {
        this.#byUid.set(one.metadata?.uid, one);
        tell();
      },
      onRemove: ({ uid }) => {
        this.#byUid.delete(uid);
        tell();
      },
    });
  }

  /** Resolves once they are listed. */
  start(): Promise<void> {
    // It rejects only at shutdown.
    return (this.#started ??= this.watcher.start().catch(() => undefined));
  }
}
