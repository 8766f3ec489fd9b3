import { setTimeout as sleep } from 'node:timers/promises';
import type { EngineFeed } from '../context.ts';
import type { View } from '../../../policies/engine/view.ts';
import { answersOf } from '../../../policies/explain/answers.ts';
import { linesOf, type Lines } from '../../../policies/explain/lines.ts';
import { statusInSteps } from '../../../policies/explain/status.ts';
import { survey, type Waiting } from '../../../policies/explain/survey.ts';
import { halfLifeOfUsers } from '../../../policies/order/ranks.ts';
import type { Answers } from '../../../policies/published/answers.ts';
import type { Status } from '../../../policies/published/status.ts';
import { gradually } from '../gradually.ts';
import type { Estimator } from './estimator.ts';
import { WaitsToReport, type Events } from './events.ts';

const POLL_MS = 50;
/** Where users are ranked by their use over time, their order changes while nothing else does. */
const RERANK_MS = 1000;

export interface Report {
  readonly status: Status;
  readonly answers: Answers;
}

/** Works out why each pod waits, a few at a time so that reviews and releases go on: for the status, answers and Events. */
export class Reporter {
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly now: () => number,
    private readonly engine: EngineFeed,
    private readonly events: Events,
    private readonly estimator: Estimator,
    private readonly reportAgain: () => void,
  ) {}

  async report(): Promise<Report> {
    for (;;) {
      while (this.engine.view().behind) await sleep(POLL_MS);
      const report = await this.#report(this.engine.view());
      if (report) return report;
    }
  }

  /** It gives up at a new policy, or it would keep the old cache in memory beside the new. */
  async #report(view: View): Promise<Report | undefined> {
    const toReport = new WaitsToReport();
    const now = this.now();
    const isCurrent = (): boolean => this.engine.view().queues === view.queues;
    const lines = await gradually(linesOf(view, this.#survey(view, toReport, now), now));
    if (!isCurrent()) return undefined;
    this.events.replace(toReport);
    this.#planNext(lines, toReport.dueAt - this.now());
    const status = await gradually(statusInSteps(view, lines));
    // Old quotas beside new nodes would look like an excess.
    if (!isCurrent() || this.engine.view().behind) return undefined;
    const estimateOf = await this.estimator.estimatesFor(view, lines);
    return { status, answers: await gradually(answersOf(view, lines, estimateOf, now)) };
  }

  *#survey(view: View, toReport: WaitsToReport, now: number): Generator<Waiting> {
    for (const waiting of survey(view, now)) {
      if (this.engine.view().queues !== view.queues) return;
      this.events.note(waiting, toReport, this.now());
      yield waiting;
    }
  }

  #planNext(lines: Lines, forEventsMs: number): void {
    const reranks = [...lines].some(([queue, { inLine }]) => queue && inLine[1] && halfLifeOfUsers(queue));
    const ms = Math.min(forEventsMs, reranks ? RERANK_MS : Infinity);
    clearTimeout(this.#timer);
    if (ms < Infinity) this.#timer = setTimeout(this.reportAgain, Math.min(ms, 60_000)).unref();
  }
}
