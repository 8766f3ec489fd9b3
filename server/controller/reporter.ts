import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Engine } from '../../policies/quota/engine.ts';
import { statusOf, type Status } from '../../policies/quota/status.ts';
import { waitsOf, type Waiting } from '../../policies/quota/survey.ts';
import type { Events } from './events.ts';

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
    const waits: Waiting[] = [];
    for (const waiting of waitsOf(this.engine, Date.now())) {
      if (waits.push(waiting) % WAITS_A_TURN === 0) await nextTurn();
    }
    const current = waits.filter(({ group, cohort }) => group.cohorts.includes(cohort));
    const dueAt = this.events.survey(current, Date.now());
    clearTimeout(this.#timer);
    if (dueAt < Infinity) this.#timer = setTimeout(this.surveyAgain, Math.min(dueAt - Date.now(), 60_000)).unref();
    await nextTurn();
    return statusOf(this.engine, current);
  }
}
