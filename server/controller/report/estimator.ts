import { Worker } from 'node:worker_threads';
import type { View } from '../../../policies/engine/view.ts';
import type { EstimateOf } from '../../../policies/explain/answers.ts';
import type { Estimate } from '../../../policies/explain/estimate.ts';
import { futureInputs, treesWithLimits } from '../../../policies/explain/future-inputs.ts';
import { headsFirst, type Lines } from '../../../policies/explain/lines.ts';
import type { Queue } from '../../../policies/quota/queue.ts';
import type { Stepwise } from '../../../policies/stepwise.ts';
import { messageOf } from '../../kube/errors.ts';
import { orLate } from '../../kube/retry.ts';
import type { Context } from '../context.ts';
import { gradually } from '../gradually.ts';
import { heapToSpare } from '../sources/memory.ts';
import { ask } from '../thread.ts';
import type { Order, Reply } from './estimate-thread.ts';

const A_MESSAGE = { inputs: 250, estimates: 1000 };
/** What a pod takes in the thread. */
const BYTES_A_POD = 5000;
/** The server's own heap may grow meanwhile, and the two share the container's limit. */
const PART_OF_SPARE = 0.5;
const LEAST_PODS = 2000;
/** The answers wait this long for an estimate that is under way. */
const PATIENCE_MS = 150;
/** The thread rests so many times as long as it has worked, and ends once it has been idle for a while. */
const REST = 3;
const IDLE_MS = 30_000;

const TOO_FAR: Estimate = { noEstimate: "it is further back than podgate's memory lets it look ahead" };

/** How many pods do not wait. The thread needs them all. */
function* podsBeside({ members }: View, lines: Lines): Stepwise<number> {
  let waiting = 0;
  for (const { waiting: group } of headsFirst(lines)) {
    for (const { podSet } of group.parts) waiting += podSet.members.size;
    yield;
  }
  return members.size - waiting;
}

interface Source {
  policyText(): string | undefined;
  /** Counts the engine's steps. */
  version(): number;
  /** There are new estimates to publish, or it is time to make them. */
  changed(): void;
}

/** Has a second engine play the future, in a thread that exists only while work with run limits waits. */
export class Estimator {
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;
  #estimates = new Map<string, Estimate>();
  #isCutShort = false;
  #version = -1;
  /** The run in progress, and whether its rest is still to end. */
  #running: Promise<void> | undefined;
  #isBusy = false;

  constructor(
    private readonly context: Context,
    private readonly source: Source,
  ) {}

  /** The latest estimates for these lines. It starts on new ones if the engine has moved since those were made. */
  async estimatesFor(view: View, lines: Lines): Promise<EstimateOf> {
    const roots = await gradually(treesWithLimits(view, lines));
    if (roots.size === 0) this.#estimates.clear();
    else if (!this.#isBusy && this.#version !== this.source.version()) void this.#runAndRest(view, lines, roots);
    if (this.#running) await orLate(this.#running, PATIENCE_MS);
    const estimates = this.#estimates;
    const missing = this.#isCutShort ? TOO_FAR : ('pending' as const);
    return ({ queue }, uid) => (queue && roots.has(queue.root) ? (estimates.get(uid) ?? missing) : undefined);
  }

  stop(): void {
    void this.#worker?.terminate();
    this.#worker = undefined;
  }

  async #runAndRest(view: View, lines: Lines, roots: ReadonlySet<Queue>): Promise<void> {
    const began = performance.now();
    this.#isBusy = true;
    this.#version = this.source.version();
    clearTimeout(this.#idle);
    await (this.#running = this.#run(view, lines, roots).catch((error: unknown) => {
      if (this.#worker) this.context.log.warn({ cause: messageOf(error) }, 'Cannot estimate when work starts');
      this.stop();
    }));
    this.#running = undefined;
    this.#idle = setTimeout(() => this.stop(), IDLE_MS).unref();
    this.source.changed();
    setTimeout(() => this.#rested(), REST * (performance.now() - began)).unref();
  }

  #rested(): void {
    this.#isBusy = false;
    if (this.#version !== this.source.version()) this.source.changed();
  }

  async #run(view: View, lines: Lines, roots: ReadonlySet<Queue>): Promise<void> {
    const policyText = this.source.policyText() ?? '';
    const now = this.context.client.now();
    const mostPods =
      Math.max(LEAST_PODS, (PART_OF_SPARE * heapToSpare()) / BYTES_A_POD) - (await gradually(podsBeside(view, lines)));
    if (mostPods <= 0) {
      this.#estimates = new Map<string, Estimate>();
      this.#isCutShort = true;
      return;
    }
    const inputs = await gradually(futureInputs(view, lines, roots, { mostPods, now }));
    for (let at = 0; at < inputs.length; at += A_MESSAGE.inputs)
      await this.#ask({ kind: 'add', inputs: inputs.slice(at, at + A_MESSAGE.inputs) });
    await this.#ask({ kind: 'play', policyText, now });
    const estimates = new Map<string, Estimate>();
    for (let part; (part = await this.#ask({ kind: 'take', count: A_MESSAGE.estimates })).length > 0;)
      for (const [uid, one] of part) estimates.set(uid, one);
    this.#estimates = estimates;
    this.#isCutShort = estimates.size >= mostPods;
  }

  #ask(order: Order): Promise<Reply> {
    return ask((this.#worker ??= new Worker(new URL('estimate-thread.js', import.meta.url))), order);
  }
}
