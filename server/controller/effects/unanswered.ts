import { REQUEST_LIFETIME_MS } from '../../../policies/limits.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { failureOf } from './failure.ts';

/** The pods for which a write of unknown outcome could still land. */
export class Unanswered {
  /** By UID, earliest first. */
  readonly #until = new Map<string, number>();

  constructor(private readonly now: () => number) {}

  async track({ uid }: PodRecord, write: Promise<void>): Promise<void> {
    try {
      await write;
    } catch (error) {
      if (failureOf(error).kind === 'unknown') {
        this.#dropExpired();
        this.#until.delete(uid);
        this.#until.set(uid, this.now() + REQUEST_LIFETIME_MS);
      }
      throw error;
    }
  }

  has({ uid }: PodRecord): boolean {
    this.#dropExpired();
    return this.#until.has(uid);
  }

  delete({ uid }: PodRecord): void {
    this.#until.delete(uid);
  }

  #dropExpired(): void {
    for (const [uid, until] of this.#until) {
      if (until > this.now()) return;
      this.#until.delete(uid);
    }
  }
}
