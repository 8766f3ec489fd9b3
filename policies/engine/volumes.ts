import { cached, ensure, include } from '../collections.ts';
import type { Member } from '../groups/member.ts';
import type { VolumeReach } from '../groups/pod-set.ts';
import type { Volume } from '../nodes/records.ts';
import type { PodRecord } from '../pods/record.ts';

const NO_VOLUMES: VolumeReach = { key: '', terms: [], areBound: true };
const REACHES_KEPT = 256;

const claimsOf = ({ namespace, needs }: PodRecord): string[] =>
  needs?.volumes.map((claim) => `${namespace}/${claim}`) ?? [];

/** The volumes that are bound, and the gated members that use their claims. */
export class Volumes {
  readonly byName = new Map<string, Volume>();
  readonly #byClaim = new Map<string, Volume>();
  readonly #users = new Map<string, Set<Member>>();
  readonly #reaches = new Map<string, VolumeReach>();

  reachOf(pod: PodRecord): VolumeReach {
    if (!pod.gated || !pod.needs?.volumes.length) return NO_VOLUMES;
    const volumes = claimsOf(pod).map((claim) => this.#byClaim.get(claim));
    const [terms, areBound] = [volumes.flatMap((one) => (one?.terms ? [one.terms] : [])), volumes.every(Boolean)];
    const key = JSON.stringify([terms, areBound]);
    return cached(this.#reaches, REACHES_KEPT, key, () => ({ key, terms, areBound }));
  }

  follow(member: Member, waits: boolean): void {
    for (const claim of claimsOf(member.pod)) {
      const users = ensure(this.#users, claim, () => new Set<Member>());
      include(users, member, waits);
      if (users.size === 0) this.#users.delete(claim);
    }
  }

  /** Returns the members that it concerns. */
  set(name: string, volume: Volume | undefined): Member[] {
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
