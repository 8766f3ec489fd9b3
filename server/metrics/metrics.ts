import { Readable } from 'node:stream';
import { Gauge, Histogram, Registry } from 'prom-client';
import type { PodRecord } from '../../policies/pods/record.ts';
import type { Controller } from '../controller/controller.ts';
import { ActivityMetrics } from './activity.ts';
import { QueueMetrics } from './queues.ts';

/** How often `sample` should be called. The status changes no faster. */
export const SAMPLE_MS = 1000;

interface MetricSources {
  controller: Pick<Controller, 'engine' | 'activity' | 'leading' | 'status' | 'policyProblem' | 'lastContactAt'>;
  certificateExpiresAt: () => number | undefined;
  now: () => number;
}

/** What one replica tells Prometheus. A review or a write only adds to a count; the rest is worked out at a scrape. */
export class Metrics {
  readonly registry = new Registry();
  readonly #activity = new ActivityMetrics();
  readonly #queues: QueueMetrics;
  readonly #reviews = new Histogram({
    name: 'podgate_review_seconds',
    help: 'How long reviews took to answer, by path and HTTP status.',
    labelNames: ['path', 'code'],
    buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
    registers: [this.registry],
  });

  constructor(private readonly sources: MetricSources) {
    const { controller, certificateExpiresAt, now } = sources;
    const startedAt = now();
    this.#queues = new QueueMetrics(this.registry, controller.engine);
    controller.activity.on('released', (release) => this.#activity.released(this.#queueOf(release.pod), release));
    controller.activity.on('evicted', (pod, rule) => this.#activity.evicted(this.#queueOf(pod), rule));
    this.#gauge('podgate_leader', '1 on the replica that releases pods.', () => Number(controller.leading));
    this.#gauge('podgate_policy_valid', '1 while the stored policy is the one in force.', () =>
      Number(controller.engine.view().policy !== undefined && controller.policyProblem === undefined),
    );
    this.#gauge(
      'podgate_watch_staleness_seconds',
      'Time since the watch on pods last heard from the API server.',
      () => (now() - Math.max(startedAt, controller.lastContactAt)) / 1000,
    );
    this.#gauge('podgate_certificate_expiry_timestamp_seconds', 'When the served certificate expires.', () => {
      const expiresAt = certificateExpiresAt();
      return expiresAt && expiresAt / 1000;
    });
  }

  reviewed(path: string, code: number, milliseconds: number): void {
    this.#reviews.observe({ path, code }, milliseconds / 1000);
  }

  sample(): void {
    const { controller, now } = this.sources;
    this.#queues.sample(controller.leading ? controller.status : undefined, now());
  }

  async scrape(): Promise<Readable> {
    this.sample();
    await this.#queues.publish();
    const { engine, leading } = this.sources.controller;
    const { queues } = engine.view();
    this.#activity.keepOnly(queues);
    if (leading) for (const [name, { children }] of queues) if (children.length === 0) this.#activity.open(name);
    const texts = [this.#activity.text(), ...this.#queues.texts()];
    return Readable.from(this.#text(await this.registry.metrics(), texts), { objectMode: false });
  }

  async *#text(registered: string, others: readonly AsyncGenerator<string>[]): AsyncGenerator<string> {
    yield registered;
    for (const text of others) yield* text;
  }

  /** A pod's label may be an alias, and only a queue's own name has series. */
  #queueOf(pod: PodRecord): string {
    const view = this.sources.controller.engine.view();
    return view.queueFor(view.namespace(pod.namespace), pod.queue, pod)?.policy.name ?? pod.queue;
  }

  #gauge(name: string, help: string, read: () => number | undefined): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      registers: [this.registry],
      collect: () => {
        const value = read();
        if (value === undefined) gauge.remove({});
        else gauge.set(value);
      },
    });
  }
}
