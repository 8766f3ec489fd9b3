import { Readable } from 'node:stream';
import { ensure, tally } from '../../policies/collections.ts';
import type { View } from '../../policies/engine/view.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import type { Stepwise } from '../../policies/stepwise.ts';
import type { Controller } from '../controller/controller.ts';
import { gradually } from '../controller/gradually.ts';
import { METRICS, type Scrape, type Writes } from './catalog.ts';
import { Histogram, textOf } from './exposition.ts';
import { ResourceSeconds } from './shares.ts';

/** How often `sample` should be called. The status changes no faster. */
export const SAMPLE_MS = 1000;
/** A longer gap between samples means that the process was frozen, and another replica may have counted that time. */
const LONGEST_GAP_MS = 5000;
const REVIEW_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];
const WAIT_SECONDS = [0.1, 1, 5, 15, 60, 300, 900, 3600, 14_400, 43_200, 86_400, 604_800];

interface MetricSources {
  controller: Pick<Controller, 'engine' | 'activity' | 'leading' | 'status' | 'policyProblem' | 'lastContactAt'>;
  certificateExpiresAt: () => number | undefined;
  now: () => number;
}

/** Tenants choose these queue names, so they do not become labels. */
function* strayPodsIn(view: View): Stepwise<number> {
  let pods = 0;
  for (const group of view.groupsByKey.values()) {
    yield;
    for (const { members } of view.queueOf(group) ? [] : group.in('waiting', 'blocked')) pods += members.size;
  }
  return pods;
}

/** What one replica tells Prometheus. A review or a write only adds to a count; the rest is worked out at a scrape. */
export class Metrics {
  readonly #reviews = new Map<string, [labels: string[], seconds: Histogram]>();
  readonly #writes = new Map<string, Writes>();
  readonly #resourceSeconds = new ResourceSeconds();
  readonly #startedAt: number;
  #sampledAt = 0;

  constructor(private readonly sources: MetricSources) {
    const { activity } = sources.controller;
    this.#startedAt = sources.now();
    activity.on('released', ({ pod, at }) => this.#writesFor(pod).waits.observe(Math.max(0, at - pod.queuedAt) / 1000));
    activity.on('evicted', (pod, rule) => tally(this.#writesFor(pod).evictions, rule, 1));
  }

  reviewed(path: string, code: number, milliseconds: number): void {
    const labels = [path, String(code)];
    const [, seconds] = ensure(this.#reviews, labels.join(), () => [labels, new Histogram(REVIEW_SECONDS)]);
    seconds.observe(milliseconds / 1000);
  }

  sample(): void {
    const now = this.sources.now();
    this.#resourceSeconds.sample(this.#status, Math.min(Math.max(now - this.#sampledAt, 0), LONGEST_GAP_MS) / 1000);
    this.#sampledAt = now;
  }

  /** Each scrape builds the series afresh, so none outlives its queue or the Lease. */
  async scrape(): Promise<Readable> {
    const { controller, certificateExpiresAt } = this.sources;
    const strayPods = this.#status && (await gradually(strayPodsIn(controller.engine.view())));
    const { queues, policy } = controller.engine.view();
    this.sample();
    for (const name of this.#writes.keys()) if (!queues.has(name)) this.#writes.delete(name);
    // `increase` misses the step with which a series begins, so each begins at 0.
    for (const [name, queue] of controller.leading ? queues : []) if (queue.policy.isLeaf) this.#writesIn(name);
    const scrape: Scrape = {
      at: this.#sampledAt,
      leading: controller.leading,
      isPolicyValid: policy !== undefined && controller.policyProblem === undefined,
      lastContactAt: Math.max(this.#startedAt, controller.lastContactAt),
      certificateExpiresAt: certificateExpiresAt(),
      reviews: [...this.#reviews.values()],
      writes: [...this.#writes],
      status: this.#status,
      secondsOf: this.#resourceSeconds.reader(),
      strayPods,
    };
    return Readable.from(textOf(METRICS, scrape), { objectMode: false });
  }

  get #status(): Scrape['status'] {
    const { leading, status } = this.sources.controller;
    return leading ? status : undefined;
  }

  /** A pod's label may be an alias, and only a queue's own name has series. */
  #writesFor(pod: PodRecord): Writes {
    const view = this.sources.controller.engine.view();
    return this.#writesIn(view.queueFor(view.namespace(pod.namespace), pod.queue, pod)?.policy.name ?? pod.queue);
  }

  #writesIn(queue: string): Writes {
    return ensure(this.#writes, queue, () => ({ waits: new Histogram(WAIT_SECONDS), evictions: new Map() }));
  }
}
