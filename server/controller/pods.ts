import { isNeverManaged } from '../../policies/admission/mutate.ts';
import { QUEUE } from '../../policies/keys.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import { alone, recordOf } from '../../policies/pods/record.ts';
import type { Engine } from '../../policies/quota/engine.ts';
import { resourcePath } from '../kube/paths.ts';
import { Watcher } from '../kube/watcher.ts';
import type { Context } from './context.ts';
import type { Install } from './install.ts';

/** How long an allowed pod is charged before the watch shows it. Its creation can still fail after the review. */
const EXPECT_MS = 10_000;

/** Keeps the engine's pods the same as the cluster's managed ones. */
export class Pods {
  readonly watcher: Watcher<Pod>;
  readonly #expected = new Map<string, NodeJS.Timeout>();

  constructor(
    context: Context,
    private readonly engine: Engine,
    private readonly install: Install,
    private readonly changed: () => void,
  ) {
    this.watcher = new Watcher<Pod>({
      ...context,
      path: resourcePath('v1/pods'),
      query: { labelSelector: QUEUE },
      onPut: (pod) => {
        if (!isNeverManaged(pod, pod.metadata?.namespace ?? '', context.namespace)) this.#put(pod);
      },
      onRemove: ({ uid }) => this.#remove(uid),
      onCurrent: changed,
    });
  }

  /** Charges a pod that a review has just let through without a gate, so that the next review counts it. */
  expect(pod: Pod): void {
    const uid = this.#put(pod);
    this.#expected.set(uid, setTimeout(() => this.#remove(uid), EXPECT_MS).unref());
  }

  #put(pod: Pod): string {
    const record = recordOf(pod);
    this.engine.setPod(this.install.hasGates ? record : alone(record), Date.now());
    this.#seen(record.uid);
    return record.uid;
  }

  #remove(uid: string): void {
    this.engine.removePod(uid, Date.now());
    this.#seen(uid);
  }

  #seen(uid: string): void {
    clearTimeout(this.#expected.get(uid));
    this.#expected.delete(uid);
    this.changed();
  }
}
