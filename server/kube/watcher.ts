import type { KubeObject, Status } from '../../policies/kubernetes.ts';
import type { KubeClient } from './client.ts';
import { ApiError, hasCause, hasCode, messageOf, refusal } from './errors.ts';
import { Known, type Identity } from './known.ts';
import { Alarm, Backoff, OutageReporter, type Log } from './retry.ts';
import { isOlder, hasGoneBack, type Witness } from './versions.ts';
import type { Query } from './paths.ts';

export type { Identity };

interface WatcherOptions<T> {
  client: KubeClient;
  path: string;
  query?: Query;
  log: Log;
  onPut: (object: T) => void;
  onRemove: (identity: Identity) => void;
  onCurrent?: (current: boolean) => void;
  /** Hears of each failed list or watch, before it is tried again. It may stop the watcher. */
  onFailure?: (error: unknown) => void;
  /** Hears the cause of each failure once failures have lasted two seconds, and `undefined` when the watch works or stops. */
  onOutage?: (cause: string | undefined) => void;
  /** Treat a refusal of the first list as an outage to wait out, instead of failing `start`. */
  outlastRefusal?: boolean;
  /** The least time that the server is asked to keep one watch open. */
  watchSeconds?: number;
}

type WatchEvent<T> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: Status };

const remedies = new Map([
  [401, 'Log in again, or correct the credentials.'],
  [403, 'Grant this account list and watch on that resource.'],
  [404, 'Check that the server is a Kubernetes API server that has this resource.'],
]);
const steadyAfterMs = 1000;
/** A restore takes longer than this, and a busy server can then catch up so far that no single read shows it. */
const listAfterOutageMs = 3000;

export function identityOf({ metadata }: KubeObject): Identity {
  return { uid: metadata?.uid ?? '', namespace: metadata?.namespace ?? '', name: metadata?.name ?? '' };
}

/** Whether the server cannot resume from our version: it has been compacted, or etcd was restored to before it. */
function needsList(error: unknown): boolean {
  return hasCode(error, 410) || hasCause(error, 'ResourceVersionTooLarge');
}

/**
 * Mirrors a collection into the caller's cache: a paged list, then a watch. The library's informer has no paging,
 * bookmarks or backoff, and stops for good on a reset.
 *
 * It promises that the cache converges on the server's state, that each object's versions arrive in order and once,
 * that a name's old object is removed before its new one is put, and that a failed list removes nothing else. Versions go
 * back only when etcd was restored, which it looks for whenever a watch has ended before its time.
 *
 * It does not promise every version (a list skips those between), any order between two watchers, or freshness:
 * `current` means that a whole list was applied, and stays true while the server is unreachable. A silent connection
 * is noticed within 40 s. So make writes conditional, and call `relist` before relying on an absence.
 */
export class Watcher<T extends KubeObject> {
  private readonly known = new Known();
  private readonly backoff = new Backoff();
  private readonly alarm = new Alarm();
  private readonly outage: OutageReporter;
  private waiting: { resolve: () => void; reject: (error: Error) => void }[] = [];
  private attempt = new AbortController();
  /** Where the watch resumes. With none, a list comes next. */
  private version: string | undefined;
  private state: 'new' | 'starting' | 'running' | 'stopped' = 'new';
  private applied = false;
  private contactAt = 0;
  /** The latest change that was seen, and whether contact was lost after it. */
  private witness: Witness | undefined;
  private interrupted = false;
  private unreachableSince = Infinity;

  constructor(private readonly options: WatcherOptions<T>) {
    this.outage = new OutageReporter(options.log, `watch ${options.path}`);
  }

  /** False from the start of a list until it is wholly applied. */
  get current(): boolean {
    return this.applied;
  }

  /** When the server last answered, in epoch milliseconds. On a healthy watch that is at most 30 s ago. */
  get lastContactAt(): number {
    return this.contactAt;
  }

  /** Resolves after the first whole list. Rejects if that list is refused, or if `stop` comes first. */
  start(): Promise<void> {
    return this.relist();
  }

  /** Resolves once a list begun after this call is applied. Rejects if `stop` comes first. */
  relist(): Promise<void> {
    if (this.state === 'stopped') return Promise.reject(this.stoppedError());
    const listed = new Promise<void>((resolve, reject) => this.waiting.push({ resolve, reject }));
    this.forget();
    if (this.state === 'new') void this.run();
    else this.interrupt();
    return listed;
  }

  private remove(identity: Identity): void {
    this.known.delete(identity);
    this.deliver(identity, () => this.options.onRemove(identity));
  }

  /** Empties the caller's cache, for a caller that is about to stop the watch and go on. */
  removeAll(): void {
    this.known.beginList();
    for (const identity of this.known.unlisted()) this.remove(identity);
  }

  /** No callback runs after this. */
  stop(): void {
    this.end(this.stoppedError());
  }

  private stoppedError(): Error {
    return new Error(`The watch of ${this.options.path} was stopped.`);
  }

  private end(error: Error): void {
    this.tellOutage(undefined);
    this.state = 'stopped';
    this.interrupt();
    for (const { reject } of this.waiting.splice(0)) reject(error);
  }

  private interrupt(): void {
    this.attempt.abort();
    this.alarm.ring();
  }

  private async run(): Promise<void> {
    this.state = 'starting';
    while (!this.isStopped()) {
      const { signal } = (this.attempt = new AbortController());
      try {
        if (this.version === undefined) await this.list(signal);
        else await (this.interrupted ? this.confirm(this.version, signal) : this.watch(signal));
      } catch (error) {
        if (!signal.aborted) this.failed(error);
        await this.alarm.sleep(signal.aborted ? 0 : this.backoff.next(error));
      }
    }
  }

  private isStopped(): boolean {
    return this.state === 'stopped';
  }

  private failed(error: unknown): void {
    this.deliver(undefined, () => this.options.onFailure?.(error));
    if (this.isStopped()) return;
    const remedy = error instanceof ApiError ? remedies.get(error.code) : undefined;
    if (remedy && this.state === 'starting' && !this.options.outlastRefusal) {
      this.end(new Error(`${messageOf(error)}. ${remedy}`, { cause: error }));
      return;
    }
    if (this.outage.failed(error, () => !this.isStopped())) this.tellOutage(messageOf(error));
    if (!hasCode(error, 429)) this.unreachableSince = Math.min(this.unreachableSince, performance.now());
    if (needsList(error)) this.forget();
  }

  private forget(): void {
    this.version = undefined;
    this.setCurrent(false);
  }

  private async list(signal: AbortSignal): Promise<void> {
    const { client, path, query } = this.options;
    this.known.beginList();
    let version: string | undefined;
    this.witness = undefined;
    this.interrupted = false;
    for await (const page of client.pages<T>(path, query, { signal })) {
      this.contactAt = Date.now();
      version = page.metadata.resourceVersion;
      for (const object of page.items) {
        signal.throwIfAborted();
        this.put(object);
      }
    }
    for (const identity of this.known.unlisted()) {
      signal.throwIfAborted();
      this.remove(identity);
    }
    signal.throwIfAborted();
    if (!version) throw new Error(`The list of ${path} has no resourceVersion to watch from.`);
    this.version = version;
    this.unreachableSince = Infinity;
    this.state = 'running';
    const served = this.waiting.splice(0);
    this.setCurrent(true);
    for (const { resolve } of served) resolve();
  }

  private async confirm(version: string, signal: AbortSignal): Promise<void> {
    const goneBack = await hasGoneBack(this.options, version, this.witness, signal);
    signal.throwIfAborted();
    this.interrupted = false;
    if (performance.now() - this.unreachableSince > listAfterOutageMs) this.forget();
    this.unreachableSince = Infinity;
    if (!goneBack) return;
    this.options.log.info(
      { version },
      `The server has lost changes to ${this.options.path}, as after a restore; listing again`,
    );
    this.forget();
  }

  private async watch(signal: AbortSignal): Promise<void> {
    const { client, path, watchSeconds = 20 } = this.options;
    // A quiet collection and a dead connection look alike, until the server fails to end the watch on time.
    const timeoutSeconds = Math.floor(watchSeconds * (1 + Math.random() / 2));
    const timeoutMs = (timeoutSeconds + watchSeconds / 2) * 1000;
    const resume = { watch: true, allowWatchBookmarks: true, resourceVersion: this.version, timeoutSeconds };
    const request = { method: 'GET', path, query: { ...this.options.query, ...resume }, signal, timeoutMs } as const;
    const begun = { at: performance.now(), version: this.version };
    let steady: NodeJS.Timeout | undefined;
    const opened = (): void => {
      this.contactAt = Date.now();
      // An accepted watch may still fail with its first event, so acceptance alone ends no outage.
      steady = setTimeout(() => this.recovered(), steadyAfterMs);
    };
    try {
      for await (const event of client.stream<WatchEvent<T>>(request, opened)) {
        signal.throwIfAborted();
        this.apply(event);
      }
    } finally {
      clearTimeout(steady);
      this.interrupted = true;
    }
    this.interrupted = performance.now() - begun.at < timeoutSeconds * 1000;
    if (this.version === begun.version && performance.now() - begun.at < steadyAfterMs) {
      throw new Error(`The server closed the watch of ${path} at once.`);
    }
  }

  private recovered(): void {
    this.backoff.reset();
    this.outage.succeeded();
    this.tellOutage(undefined);
  }

  private tellOutage(cause: string | undefined): void {
    if (this.options.onOutage) this.deliver(undefined, () => this.options.onOutage?.(cause));
  }

  private apply(event: WatchEvent<T>): void {
    if (event.type === 'ERROR') throw refusal(`Watching ${this.options.path}`, event.object.code ?? 500, event.object);
    this.contactAt = Date.now();
    this.recovered();
    const version = event.object.metadata?.resourceVersion;
    if (isOlder(version, this.version)) return;
    this.version = version;
    if (event.type === 'DELETED') {
      const identity = identityOf(event.object);
      this.witness = { ...identity, version: undefined };
      if (this.known.get(identity)?.uid === identity.uid) this.remove(identity);
    } else if (event.type !== 'BOOKMARK') this.put(event.object);
  }

  private put(object: T): void {
    const identity = identityOf(object);
    const version = object.metadata?.resourceVersion;
    const before = this.known.get(identity);
    const isKnown = before?.uid === identity.uid;
    if (!isOlder(version, this.witness?.version)) this.witness = { ...identity, version };
    if (before && !isKnown) this.remove({ ...identity, uid: before.uid });
    const isNew = !isKnown || before.version !== version;
    this.known.set(identity, version);
    if (isNew) this.deliver(identity, () => this.options.onPut(object));
  }

  private setCurrent(current: boolean): void {
    if (this.applied === current) return;
    this.applied = current;
    this.deliver(undefined, () => this.options.onCurrent?.(current));
  }

  /** One object that the caller cannot handle must not hold up all the others. */
  private deliver(identity: Identity | undefined, callback: () => void): void {
    if (this.isStopped()) return;
    try {
      callback();
    } catch (error) {
      const object = identity && `${identity.namespace}/${identity.name}`;
      this.options.log.error({ err: error, object }, `Could not handle a change in ${this.options.path}`);
    }
  }
}
