import { isGated } from '../../../deploy/sandbox/pods.ts';
import { resourcePath } from '../../../server/kube/paths.ts';

export const isFinished = (pod) => ['Succeeded', 'Failed'].includes(pod.status.phase);

/** Every state that a namespace's pods pass through from now on. Polling would miss the short ones. */
export class PodHistory {
  /** The most pods that were released and unfinished at one time. */
  #peak = 0;
  readonly #latest = new Map();
  readonly #charged = new Set();
  readonly #stopping = new AbortController();
  #broken: unknown;

  static async start(client, namespace: string) {
    const history = new PodHistory();
    const path = resourcePath('v1/pods', { namespace });
    const { items, metadata } = await client.get(path);
    for (const object of items) history.#record({ type: 'ADDED', object });
    const query = { watch: true, resourceVersion: metadata.resourceVersion };
    const request = { method: 'GET', path, query, signal: history.#stopping.signal, timeoutMs: 600_000 };
    void history.#follow(client.stream(request));
    return history;
  }

  get peak(): number {
    this.#refuseIfBroken();
    return this.#peak;
  }

  /** Each pod as it was last seen, including those that are gone. */
  get pods() {
    this.#refuseIfBroken();
    return [...this.#latest.values()];
  }

  stop() {
    this.#stopping.abort();
  }

  async #follow(events) {
    try {
      for await (const event of events) this.#record(event);
      this.#broken = new Error('The API server ended it.');
    } catch (error) {
      this.#broken = error;
    }
  }

  #record({ type, object }) {
    if (type === 'ERROR') throw new Error(object.message);
    const { uid } = object.metadata;
    this.#latest.set(uid, object);
    if (type === 'DELETED' || isGated(object) || isFinished(object)) this.#charged.delete(uid);
    else this.#charged.add(uid);
    this.#peak = Math.max(this.#peak, this.#charged.size);
  }

  #refuseIfBroken() {
    if (this.#broken) throw new Error('The watch of pods ended, so their history has a gap.', { cause: this.#broken });
  }
}
