import { setTimeout as sleep } from 'node:timers/promises';
import type { Engine } from '../../../policies/engine/engine.ts';
import type { View } from '../../../policies/engine/view.ts';
import { Lines, statusInSteps, type Status } from '../../../policies/explain/status.ts';
import { waitsOf } from '../../../policies/explain/survey.ts';
import type { Stepwise } from '../../../policies/stepwise.ts';
import { inSlices } from '../slices.ts';
import { Untold, type Events } from './events.ts';

const BOOKS_POLL_MS = 50;

/** Works out why each pod waits, a few at a time so that reviews and releases go on, for the status and the Events. */
export class Reporter {
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly events: Events,
    private readonly surveyAgain: () => void,
  ) {}

  async survey(): Promise<Status> {
    for (;;) {
      while (this.engine.view().behind) await sleep(BOOKS_POLL_MS);
      const status = await inSlices(this.#survey(this.engine.view()));
      if (status) return status;
    }
  }

  /** It gives up at a new policy, or it would keep the old books in memory beside the new. */
  *#survey(view: View): Stepwise<Status | undefined> {
    const [lines, untold] = [new Lines(), new Untold()];
    for (const waiting of waitsOf(view, Date.now())) {
      if (this.engine.view().books !== view.books) return undefined;
      lines.add(waiting);
      this.events.note(waiting, untold, Date.now());
      yield;
    }
    this.events.replace(untold);
    const { dueAt } = untold;
    clearTimeout(this.#timer);
    if (dueAt < Infinity) this.#timer = setTimeout(this.surveyAgain, Math.min(dueAt - Date.now(), 60_000)).unref();
    const status = yield* statusInSteps(view, lines);
    // Old quotas beside new nodes would look like an excess.
    const { books, behind } = this.engine.view();
    return books === view.books && !behind ? status : undefined;
  }
}
