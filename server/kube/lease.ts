import type { Lease } from '../../policies/kubernetes.ts';
import type { KubeClient, RequestLimits } from './client.ts';
import { hasCode, messageOf } from './errors.ts';
import { named, resourcePath } from './paths.ts';
import { Alarm, Backoff, OutageReporter, type Log } from './retry.ts';
import { isOlder } from './versions.ts';
import { Watcher } from './watcher.ts';

interface LeaseTimings {
  /** How long others wait after the last renewal that they saw. */
  durationMs: number;
  /** How long the leader acts after sending its last successful renewal. */
  deadlineMs: number;
  renewEveryMs: number;
}

interface LeaderElectionOptions {
  client: KubeClient;
  namespace: string;
  name: string;
  /** Unique to this process: two that share an identity would both lead. */
  identity: string;
  log: Log;
  onChange: (leading: boolean) => void;
  /** Set at each renewal. One with no text is removed. */
  annotations?: () => Record<string, string | undefined>;
  timings?: LeaseTimings;
}

const leases = 'coordination.k8s.io/v1/leases';
const defaultTimings: LeaseTimings = { durationMs: 15_000, deadlineMs: 10_000, renewEveryMs: 2000 };
const longestSleepMs = 60_000;
/** A lengthened Lease lasts this many times as long, and is asked for during `forMs`. */
const lengthened = { times: 3, forMs: 300_000 };

/** The API server accepts only six fractional digits. */
const microTime = (now: number): string => new Date(now).toISOString().replace('Z', '000Z');

/**
 * Elects one leader among the processes that share a Lease.
 *
 * It promises that `holds` is true in at most one of them at a time, if their clocks run at about the same rate.
 * They need not agree on the time: a follower counts from when it saw a renewal, not from the time written in it.
 * A Lease that is handed over is taken at once, and an abandoned one after `durationMs`, unless it was lengthened.
 *
 * A write that is sent just after `holds` can still land under the next leader, unless it goes through a `Fence`.
 * Two things defeat both: a suspended machine whose monotonic clock stands still, and someone who clears the holder by
 * hand, or deletes the Lease as a new process starts. Two then lead until the first hears of it.
 */
export class LeaderElection {
  private readonly timings: LeaseTimings;
  private readonly limits: RequestLimits;
  private readonly collection: string;
  private readonly path: string;
  private readonly watcher: Watcher<Lease>;
  private readonly alarm = new Alarm();
  /** The Lease as last seen, or undefined if there is none. */
  private lease: Lease | undefined;
  /** The last renewal seen. It outlives a deleted Lease, whose holder may still be acting. */
  private term: { holder: string; renewTime?: string; endsAt: number } = { holder: '', endsAt: 0 };
  private leading = false;
  private deadline = 0;
  /** The duration that the last successful renewal stated. */
  private statedMs = 0;
  private lengthenedUntil = -Infinity;
  private deadlineTimer: NodeJS.Timeout | undefined;
  private running: Promise<void> | undefined;
  private stopping: Promise<void> | undefined;
  private readonly stopped = new AbortController();

  constructor(private readonly options: LeaderElectionOptions) {
    const { client, namespace, name, log, timings = defaultTimings } = options;
    if (!(timings.renewEveryMs < timings.deadlineMs && timings.deadlineMs < timings.durationMs)) {
      throw new Error('Lease timings must keep renewEveryMs < deadlineMs < durationMs.');
    }
    this.timings = timings;
    this.limits = { timeoutMs: timings.deadlineMs / 2 };
    this.collection = resourcePath(leases, { namespace });
    this.path = resourcePath(leases, { namespace, name });
    this.watcher = new Watcher<Lease>({
      client,
      log,
      path: this.collection,
      query: named(name),
      outlastRefusal: true,
      onPut: (lease) => {
        if (isOlder(lease.metadata?.resourceVersion, this.lease?.metadata?.resourceVersion)) return;
        this.observe(lease);
        if (this.term.holder !== options.identity) this.alarm.ring();
      },
      onRemove: ({ uid }) => {
        if (uid !== this.lease?.metadata?.uid) return;
        this.observe(undefined);
        this.alarm.ring();
      },
    });
  }

  start(): void {
    // The watcher rejects only when it is stopped.
    this.running ??= this.watcher.start().then(
      () => this.run(),
      () => undefined,
    );
  }

  /** Ask before each write: after a pause, this is false before any timer has had the chance to say so. */
  holds(): boolean {
    return this.leading && performance.now() < this.deadline;
  }

  /** How long it is before another can lead, or 0 if this one does not. */
  leftMs(): number {
    const { durationMs, deadlineMs } = this.timings;
    const now = performance.now();
    const renewedAt = this.deadline - deadlineMs;
    return this.holds() ? renewedAt + (now < this.lengthenedUntil ? this.statedMs : durationMs) - now : 0;
  }

  /** Has the others wait longer for a while, so that a slow write has more time. */
  lengthen(): void {
    if (!this.holds()) return;
    this.lengthenedUntil = performance.now() + lengthened.forMs;
    this.alarm.ring();
  }

  /** Hands the Lease over. Let the writes that need it finish first. */
  stop(): Promise<void> {
    this.stopped.abort();
    this.watcher.stop();
    this.alarm.ring();
    this.setLeading(false);
    return (this.stopping ??= this.handOver());
  }

  private async run(): Promise<void> {
    const backoff = new Backoff(50, this.timings.renewEveryMs);
    const outage = new OutageReporter(this.options.log, `write Lease ${this.options.name}`);
    while (!this.stopped.signal.aborted) {
      let pause: number;
      try {
        // A leader that slept past its deadline has probably been replaced, so it looks before it writes.
        if (this.term.holder === this.options.identity && !this.holds()) await this.read();
        pause = this.term.holder === this.options.identity ? 0 : this.term.endsAt - performance.now();
        if (pause <= 0) {
          await this.claim();
          pause = this.timings.renewEveryMs;
        }
        backoff.reset();
        outage.succeeded();
      } catch (error) {
        outage.failed(error);
        pause = backoff.next(error);
      }
      await this.alarm.sleep(Math.min(pause, longestSleepMs));
    }
  }

  private observe(lease: Lease | undefined): void {
    const deleted = this.lease && !lease;
    this.lease = lease;
    const { holderIdentity: holder = '', renewTime, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    // Its holder may have renewed it unseen, up to the moment of deletion.
    if (deleted && this.term.holder)
      this.term.endsAt = Math.max(this.term.endsAt, performance.now() + this.timings.durationMs);
    if (!lease || (holder === this.term.holder && renewTime === this.term.renewTime)) return;
    const { durationMs } = this.timings;
    const isTooLong = leaseDurationSeconds > Math.ceil((lengthened.times * durationMs) / 1000);
    if (holder && holder !== this.term.holder && isTooLong) {
      this.options.log.warn(
        { holder, leaseDurationSeconds },
        `The Lease is held for longer than any replica asks; it will be taken unless it is renewed within ${durationMs / 1000} s`,
      );
    }
    const lastsMs = isTooLong ? durationMs : Math.max(durationMs, leaseDurationSeconds * 1000);
    this.term = { holder, renewTime, endsAt: holder ? performance.now() + lastsMs : 0 };
    if (holder !== this.options.identity) this.setLeading(false);
  }

  private async read(): Promise<void> {
    this.observe(await this.options.client.find<Lease>(this.path, this.limits));
  }

  private async claim(): Promise<void> {
    const { identity } = this.options;
    const before = this.lease?.spec;
    const sentAt = performance.now();
    const now = microTime(this.options.client.now());
    const longMs = lengthened.times * this.timings.durationMs;
    // It stays long until the last write that counted on that has timed out.
    const statedMs = sentAt < this.lengthenedUntil + longMs ? longMs : this.timings.durationMs;
    const transitions = before ? (before.leaseTransitions ?? 0) + 1 : 0;
    await this.write({
      ...before,
      ...(before?.holderIdentity === identity ? {} : { acquireTime: now, leaseTransitions: transitions }),
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(statedMs / 1000),
      renewTime: now,
    });
    if (this.stopped.signal.aborted || this.term.holder !== identity) return;
    // A lapse is reported even if it went unnoticed until now, because the caller skipped writes during it.
    if (!this.holds()) this.setLeading(false);
    this.deadline = sentAt + this.timings.deadlineMs;
    this.statedMs = statedMs;
    clearTimeout(this.deadlineTimer);
    this.deadlineTimer = setTimeout(() => this.setLeading(false), this.deadline - performance.now());
    this.setLeading(true);
  }

  /** Succeeds only if the Lease is as last seen. If it is not, reads it before throwing. */
  private async write(spec: Lease['spec']): Promise<void> {
    const { client, name } = this.options;
    const { metadata = { name } } = this.lease ?? {};
    const annotations = { ...metadata.annotations, ...this.options.annotations?.() };
    const lease = { metadata: { ...metadata, annotations }, spec };
    try {
      const written = await (this.lease
        ? client.replace<Lease>(this.path, lease, this.limits)
        : client.create<Lease>(this.collection, lease, undefined, this.limits));
      if (!isOlder(written.metadata?.resourceVersion, this.lease?.metadata?.resourceVersion)) this.observe(written);
    } catch (error) {
      if (hasCode(error, 404, 409)) await this.read();
      throw error;
    }
  }

  private async handOver(): Promise<void> {
    await this.running;
    const { identity, log } = this.options;
    // A renewal whose reply was lost makes the first try conflict.
    for (let tries = 0; tries < 2 && this.lease?.spec?.holderIdentity === identity; tries++) {
      try {
        await this.write({ ...this.lease.spec, holderIdentity: '', renewTime: microTime(this.options.client.now()) });
      } catch (error) {
        if (hasCode(error, 404, 409)) continue;
        log.warn({ cause: messageOf(error) }, 'Could not hand the Lease over; it will be taken when it expires');
        return;
      }
    }
  }

  private setLeading(leading: boolean): void {
    if (leading === this.leading) return;
    this.leading = leading;
    if (!leading) clearTimeout(this.deadlineTimer);
    this.options.log.info({ identity: this.options.identity }, leading ? 'Became the leader' : 'No longer the leader');
    this.options.onChange(leading);
  }
}
