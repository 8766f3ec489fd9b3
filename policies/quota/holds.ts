import { min, type Amounts } from '../pods/amounts.ts';
import type { Member } from './member.ts';

export interface Hold {
  readonly amounts: Map<string, bigint>;
  readonly flavor: string | undefined;
  /** Unset while the lost member is still terminating, and so is charged itself. */
  until: number | undefined;
}

/** The shares that a group keeps for the replacements of members that it lost. */
export class Holds {
  readonly #byMember = new Map<Member, Hold>();

  get any(): boolean {
    return this.#byMember.size > 0;
  }

  open(member: Member, flavor: string | undefined): void {
    this.#byMember.set(member, { amounts: new Map(member.pod.requests), flavor, until: undefined });
  }

  start(member: Member, until: number): void {
    const hold = this.#byMember.get(member);
    if (hold) hold.until = until;
  }

  /** A released newcomer uses up held shares, those that are in force first. */
  spend(requests: Amounts): void {
    const left = new Map(requests);
    for (const inForce of [true, false]) {
      for (const [member, { amounts, until }] of this.#byMember) {
        if (left.size === 0) return;
        if (inForce === (until === undefined)) continue;
        for (const [resource, wanted] of left) {
          const taken = min(wanted, amounts.get(resource) ?? 0n);
          reduce(left, resource, taken);
          reduce(amounts, resource, taken);
        }
        if (amounts.size === 0) this.#byMember.delete(member);
      }
    }
  }

  /** Drops the shares that have expired, and returns those in force. */
  inForce(now: number): Hold[] {
    for (const [member, { until }] of this.#byMember)
      if (until !== undefined && until <= now) this.#byMember.delete(member);
    return [...this.#byMember.values()].filter(({ until }) => until !== undefined);
  }
}

function reduce(amounts: Map<string, bigint>, resource: string, by: bigint): void {
  const left = (amounts.get(resource) ?? 0n) - by;
  if (left > 0n) amounts.set(resource, left);
  else amounts.delete(resource);
}
