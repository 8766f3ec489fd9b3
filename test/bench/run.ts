import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { podPath } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { quotas, type Plan, type Side } from './side.ts';

export const creators = 16;
const patienceMs = 300_000;
const log = pino({ level: 'warn' }, process.stderr);

export const byCreators = (length: number, create: (index: number) => Promise<unknown>) =>
  pLimit(creators).map(Array.from({ length }).keys(), create);

/** The pods of one side's turn at one scenario, as a watch shows them. */
export class Run {
  readonly seen = new Set<string>();
  readonly released = new Set<string>();
  readonly #id = randomUUID().slice(0, 8);
  readonly #changes = new EventEmitter();
  readonly #path: string;
  readonly #plan: Plan;
  readonly #watcher: Watcher<Pod>;
  #failure: unknown;
  #created = 0;
  #ended = 0;
  #ending = false;

  /** Gives `work` an empty namespace, and leaves it empty. */
  static async of<T>(client: KubeClient, side: Side, plan: Plan, work: (run: Run) => Promise<T>) {
    await side.enter?.();
    const run = new Run(client, side, plan);
    await run.#watcher.start();
    const result = await work(run).finally(() => run.#watcher.stop());
    await client.send({ method: 'DELETE', path: run.#path, timeoutMs: patienceMs });
    const isEmpty = async () => (await client.get(run.#path, { limit: 1 })).items.length === 0;
    await until(isEmpty, `the pods of ${side.name} to go`, patienceMs);
    return result;
  }

  private constructor(
    readonly client: KubeClient,
    readonly side: Side,
    plan: Plan,
  ) {
    this.#plan = { ...plan, group: plan.groupSize ? this.#id : undefined };
    this.#path = resourcePath('v1/pods', { namespace: side.namespace });
    const drive = side.drive?.(plan, this.#fail);
    const onPut = (pod: Pod) => {
      drive?.(pod);
      this.#note(pod);
    };
    this.#watcher = new Watcher({ client, path: this.#path, log, onPut, onRemove: () => undefined });
  }

  create(count: number) {
    return byCreators(count, () => {
      const body = this.side.pod(`${this.#id}-${this.#created++}`, this.#plan);
      return this.client.send({ method: 'POST', path: this.#path, body });
    });
  }

  /** Ends the pods that are released, and from now on each as soon as it is. */
  endOnRelease() {
    this.#ending = true;
    for (const name of this.released) this.#end(name);
  }

  untilSeen(count: number) {
    return this.#until(() => this.seen.size >= count);
  }

  untilReleased(count: number) {
    return this.#until(() => this.released.size >= count);
  }

  untilEnded(count: number) {
    return this.#until(() => this.#ended >= count);
  }

  /** Woken by events, since polling would add its own pause to a time. */
  async #until(condition: () => boolean) {
    const signal = AbortSignal.timeout(patienceMs);
    while (!this.#failure && !condition()) {
      await once(this.#changes, 'change', { signal }).catch(() => {
        throw new Error(`Gave up on ${this.side.name}, which released ${this.released.size} of ${this.#created} pods.`);
      });
    }
    if (this.#failure) throw this.#failure;
  }

  #note({ metadata: { name }, spec }: Pod) {
    this.seen.add(name);
    if (!spec?.schedulingGates?.length && !this.released.has(name)) {
      this.released.add(name);
      if (this.#ending) this.#end(name);
      else if (this.released.size > quotas[this.#plan.queue] || this.#created < (this.#plan.groupSize ?? 0)) {
        this.#fail(
          new Error(`${this.side.name} did not hold a pod that had to wait. Check that it manages plain pods.`),
        );
      }
    }
    this.#changes.emit('change');
  }

  #end(name: string) {
    const path = podPath({ metadata: { namespace: this.side.namespace, name } }, 'status');
    const body = { status: { phase: 'Succeeded' } };
    this.client.send({ method: 'PATCH', path, body, contentType: 'application/merge-patch+json' }).then(() => {
      this.#ended++;
      this.#changes.emit('change');
    }, this.#fail);
  }

  readonly #fail = (error: unknown) => {
    this.#failure ??= error;
    this.#changes.emit('change');
  };
}
