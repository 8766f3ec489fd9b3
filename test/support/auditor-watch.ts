// Like the rest of the auditor, this imports nothing from podgate.
import { once } from 'node:events';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

interface Listener {
  /** `gone` has each object as it was last seen. */
  onChange(changed: object[], gone: object[]): void;
  /** The server could not resume the watch. The changes that follow come from a list, and skip what lay between. */
  onGap(): void;
  onFailure(error: Error): void;
}

/** Follows one collection, and reports every event in order. */
export class AuditorWatch {
  events = 0;
  #objects = new Map();
  #version;
  #stop = new AbortController();

  /** `path` ends with a query, which may be empty. */
  constructor(
    private access,
    private path: string,
    private listener: Listener,
  ) {}

  async start() {
    this.#takeList(await this.#list());
    void this.#follow();
  }

  stop() {
    this.#stop.abort();
  }

  async #open(query) {
    const { server, ca, authorization } = this.access;
    const call = get(`${server}${this.path}${query}`, { ca, headers: { authorization }, signal: this.#stop.signal });
    const [reply] = await once(
      call.on('error', () => undefined),
      'response',
    );
    if (reply.statusCode === 200) return reply;
    reply.resume();
    throw Object.assign(new Error(`The auditor's request gave ${reply.statusCode}.`), { code: reply.statusCode });
  }

  async #list() {
    return json(await this.#open(''));
  }

  #takeList({ items, metadata }) {
    const listed = new Set(items.map((item) => item.metadata.uid));
    const gone = [...this.#objects.values()].filter((object) => !listed.has(object.metadata.uid));
    this.#take(items, gone, metadata.resourceVersion);
  }

  #take(changed, gone, version) {
    this.#version = version;
    for (const { metadata } of gone) this.#objects.delete(metadata.uid);
    for (const object of changed) this.#objects.set(object.metadata.uid, object);
    this.listener.onChange(changed, gone);
  }

  async #watch() {
    const reply = await this.#open(`&watch=true&resourceVersion=${this.#version}`);
    for await (const line of createInterface({ input: reply })) {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') {
        if (object.code === 410) this.#version = undefined;
        return;
      }
      this.events++;
      const { resourceVersion } = object.metadata;
      if (type === 'DELETED') this.#take([], [object], resourceVersion);
      else this.#take([object], [], resourceVersion);
    }
  }

  async #follow() {
    while (!this.#stop.signal.aborted) {
      try {
        if (!this.#version) {
          const list = await this.#list();
          this.listener.onGap();
          this.#takeList(list);
        }
        await this.#watch();
      } catch (error) {
        // A failed connection has a code. Anything else is the auditor's own failure, and must not pass for a clean run.
        if (!error.code) this.listener.onFailure(error);
      }
      await sleep(100);
    }
  }
}
