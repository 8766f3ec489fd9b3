import { includeUnder, tally } from '../collections.ts';
import type { Reach } from '../groups/reach.ts';
import { volumesOfDriver, type Volume } from '../nodes/records.ts';

/** The volumes that are bound, and who uses their claims. */
export class Volumes<User> {
  readonly byName = new Map<string, Volume>();
  readonly #byClaim = new Map<string, Volume>();
  readonly #users = new Map<string, Set<User>>();

  /** What these claims of a namespace mean for a pod. */
  of(namespace: string, claims: readonly string[]): Pick<Reach, 'volumes' | 'isPinnable' | 'counters'> {
    const volumes = [...new Set(claims)].map((claim) => this.#byClaim.get(`${namespace}/${claim}`));
    const counters = new Map<string, number>();
    for (const driver of volumes.flatMap((one) => one?.driver ?? [])) tally(counters, volumesOfDriver(driver), 1);
    return {
      volumes: volumes.flatMap((one) => one?.reach ?? []),
      isPinnable: volumes.every((one) => one && !one.isUnpinnable),
      counters: [...counters],
    };
  }

  follow(user: User, namespace: string, claims: readonly string[], uses: boolean): void {
    for (const claim of claims) includeUnder(this.#users, `${namespace}/${claim}`, user, uses);
  }

  /** Returns the users that it concerns. */
  set(name: string, volume: Volume | undefined): User[] {
    const old = this.byName.get(name);
    if (JSON.stringify(old) === JSON.stringify(volume)) return [];
    const [before, after] = [old, volume].map((one) => one && `${one.namespace}/${one.claim}`);
    if (before && this.#byClaim.get(before) === old) this.#byClaim.delete(before);
    this.byName.delete(name);
    if (volume && after) this.byName.set(name, volume);
    if (volume && after) this.#byClaim.set(after, volume);
    return [before, after].flatMap((claim) => [...(this.#users.get(claim ?? '') ?? [])]);
  }
}
