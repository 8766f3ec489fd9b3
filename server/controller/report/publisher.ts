import { setTimeout as sleep } from 'node:timers/promises';
import { ensure } from '../../../policies/collections.ts';
import {
  ANSWERS_CONFIGMAP,
  ANSWERS_FILE,
  POLICY_FILE,
  STATUS_CONFIGMAP,
  STATUS_FILE,
  WHOLE_STATUS_FILE,
} from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { type Status, describeExcess, labelOf } from '../../../policies/published/status.ts';
import { OutageReporter } from '../../kube/retry.ts';
import type { Context } from '../context.ts';
import { OwnConfigMap } from './own-config-map.ts';
import { packAnswers, packStatus } from './packing.ts';
import type { Report } from './reporter.ts';

const EVERY_MS = 1000;
/** Each write is a new revision in etcd, and goes to every page that is open. */
const ANSWER_BYTES_A_MS = 45;
/** An annotation that outlives podgate-usage, and so shows that one was lost. */
export const HAS_USAGE = 'podgate.dev/has-usage';
/** An annotation that lists the kinds of workload that a new leader must watch, even if they have no pods. */
export const KINDS_IN_USE = 'podgate.dev/kinds';

/** The leader may write the status at the same moment. */
const ANNOUNCE_TRIES = 5;
const ANNOUNCE_AGAIN_MS = 100;

/** A ConfigMap holds 1 MiB. */
const MOST_BYTES = 1_000_000;

interface Source {
  mayWrite(): boolean;
  read(): Promise<Report & { policy: string | undefined; hasUsage: boolean }>;
  kinds(): string[];
  onStatus(stored: ConfigMap): void;
}

/** Keeps the status and the answers: at most one write of each a second, and only on a change. */
export class Publisher {
  readonly status: OwnConfigMap;
  readonly answers: OwnConfigMap;
  readonly #outage: OutageReporter;
  readonly #excessesLogged = new Set<string>();
  readonly #announcing = new Map<string, Promise<boolean>>();
  #isBusy = false;
  /** When the oldest change came that no survey has begun on, and the same for the survey under way. */
  #changedAt: number | undefined;
  #surveyedFrom: number | undefined;

  constructor(
    private readonly context: Context,
    private readonly source: Source,
  ) {
    this.#outage = new OutageReporter(context.log, 'write the status');
    // Whoever else edits or deletes one of the two is overruled.
    this.answers = new OwnConfigMap(context, ANSWERS_CONFIGMAP, () => this.touch(), { outlastRefusal: true });
    this.status = new OwnConfigMap(context, STATUS_CONFIGMAP, (stored) => {
      if (stored) source.onStatus(stored);
      this.touch();
    });
  }

  /** For how long the stored answers may have been out of date. */
  get lagMs(): number {
    return performance.now() - (this.#surveyedFrom ?? this.#changedAt ?? performance.now());
  }

  /** Says that what is published may have changed. */
  touch(): void {
    this.#changedAt ??= performance.now();
    if (this.#isBusy) return;
    this.#isBusy = true;
    setImmediate(() => void this.#flush());
  }

  /** Adds a kind to those that the status names. Any replica may. */
  announce(kind: string): Promise<boolean> {
    const add = async (): Promise<boolean> => {
      for (let tries = 0; tries < ANNOUNCE_TRIES; tries++) {
        const kinds = new Set(this.status.annotation(KINDS_IN_USE)?.split(',')).add(kind);
        try {
          await this.status.keep({ annotations: { [KINDS_IN_USE]: [...kinds].sort().join() } });
          return true;
        } catch {
          await sleep(ANNOUNCE_AGAIN_MS);
        }
      }
      return false;
    };
    return ensure(this.#announcing, kind, () => add().finally(() => this.#announcing.delete(kind)));
  }

  async #flush(): Promise<void> {
    this.#surveyedFrom = this.#changedAt;
    this.#changedAt = undefined;
    let restMs = EVERY_MS;
    try {
      restMs = this.source.mayWrite() ? await this.#publish() : EVERY_MS / 4;
      this.#outage.succeeded();
    } catch (error) {
      this.#outage.failed(error);
      this.#changedAt = this.#surveyedFrom;
    }
    this.#surveyedFrom = undefined;
    setTimeout(() => {
      this.#isBusy = false;
      if (this.#changedAt !== undefined) this.touch();
    }, restMs).unref();
  }

  /** Returns how long to rest. */
  async #publish(): Promise<number> {
    const began = performance.now();
    const { policy, status, answers, hasUsage } = await this.source.read();
    const { json, compressed } = await packStatus(status, MOST_BYTES - Buffer.byteLength(policy ?? ''));
    const packed = await packAnswers(answers, MOST_BYTES);
    // A survey of a long backlog is slow, and must leave most of the time to other work.
    const afterSurveyMs = Math.min(3 * (performance.now() - began), 10 * EVERY_MS);
    if (!this.source.mayWrite()) return EVERY_MS / 4;
    this.#logExcesses(status);
    // The answers go first, so that they are never older than a status that someone has waited for.
    const answering = this.answers.keep({ binaryData: { [ANSWERS_FILE]: packed } });
    await answering.catch(() => undefined);
    const wroteStatus = await this.status.keep({
      // A copy of the policy that this replica cannot read, such as a newer release's, is not its to erase.
      data: { ...(policy !== undefined && { [POLICY_FILE]: policy }), [STATUS_FILE]: json },
      binaryData: { [WHOLE_STATUS_FILE]: compressed },
      annotations: {
        ...(hasUsage && { [HAS_USAGE]: 'true' }),
        [KINDS_IN_USE]: this.source.kinds().join() || undefined,
      },
    });
    const afterAnswersMs = (await answering) ? Math.max(EVERY_MS, packed.length / ANSWER_BYTES_A_MS) : 0;
    return Math.max(afterSurveyMs, afterAnswersMs, wroteStatus ? EVERY_MS : EVERY_MS / 4);
  }

  /** Once for each tree and resource, since the figures move with every node that comes or goes. */
  #logExcesses({ excessQuotas = [] }: Status): void {
    for (const excess of excessQuotas) {
      const key = `${excess.queue} ${labelOf(excess)}`;
      if (!this.#excessesLogged.has(key))
        this.context.log.warn({ problem: describeExcess(excess) }, 'A quota exceeds what the nodes offer');
      this.#excessesLogged.add(key);
    }
  }
}
