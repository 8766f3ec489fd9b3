import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Engine } from '../../../policies/engine/engine.ts';
import { Lines, statusInSteps, type Status } from '../../../policies/explain/status.ts';
import { waitsOf } from '../../../policies/explain/survey.ts';
import { inSlices } from '../slices.ts';
import { Untold, type Events } from './events.ts';

const WAITS_A_TURN = 250;

/** Works out why each pod waits, a few at a time so that reviews and releases go on, for the status and the Events. */
export class Reporter {
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly events: Events,
    private readonly surveyAgain: () => void,
  ) {}

  async survey(): Promise<Status> {
    const lines = new Lines();
    const untold = new Untold();
    let count = 0;
    for (const waiting of waitsOf(this.engine.view(), Date.now())) {
      lines.add(waiting);
      this.events.note(waiting, untold, Date.now());
      if (++count % WAITS_A_TURN === 0) await nextTurn();
    }
    this.events.replace(untold);
    const { dueAt } = untold;
    clearTimeout(this.#timer);
    if (dueAt < Infinity) this.#timer = setTimeout(this.surveyAgain, Math.min(dueAt - Date.now(), 60_000)).unref();
    await nextTurn();
    return inSlices(statusInSteps(this.engine.view(), lines));
  }
}
