import { ensure } from '../collections.ts';
import { addTo, type Amounts } from '../pods/amounts.ts';
import { inUnits } from '../pods/quantity.ts';

export const KEPT_DAYS = 62;
export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** Before a resource's name, it stands for the part of that use by pods that would have waited. No name has a space. */
export const WOULD_HAVE_WAITED = 'would-wait ';

/** The resource that a name in the record is about. */
export const resourceIn = (name: string): string =>
  name.startsWith(WOULD_HAVE_WAITED) ? name.slice(WOULD_HAVE_WAITED.length) : name;

type ByResource<T> = Readonly<Record<string, T>>;

/** One account, as it is stored. Amounts are in cores, bytes and devices. */
export interface UsageRow {
  readonly queue: string;
  /** Empty for pods with no stamp. Absent in the row of a whole subtree, which has no `hours`. */
  readonly user?: string | undefined;
  /** What it held at the record's time. That goes on until the next record. */
  readonly using: ByResource<number>;
  /** Its mean use, in which a moment counts half for each `halfLife` that has passed since. */
  readonly decayed: ByResource<number>;
  /** In milliseconds. */
  readonly halfLife?: number | undefined;
  /** Resource-hours on the record's day in UTC, then on each day before it. */
  readonly hours: ByResource<readonly number[]>;
}

export const unitsOf = (amounts: Amounts): Map<string, number> =>
  new Map([...amounts].flatMap(([name, amount]) => (amount > 0n ? [[name, inUnits(amount)]] : [])));

/** The use of one user in one leaf, or of one subtree. */
class Account {
  using: Map<string, number>;
  readonly decayed: Map<string, number>;
  readonly hours: Map<string, number[]>;
  halfLife: number | undefined;

  constructor(
    readonly row: UsageRow,
    public at: number,
  ) {
    this.using = new Map(Object.entries(row.using));
    this.decayed = new Map(Object.entries(row.decayed));
    this.hours = new Map(Object.entries(row.hours).map(([resource, days]) => [resource, [...days]]));
    this.halfLife = row.halfLife;
  }

  /** Its decayed use of a resource at a later time, if it goes on as it is. */
  decayedAt(resource: string, now: number): number {
    if (!this.halfLife) return 0;
    const was = this.decayed.get(resource) ?? 0;
    const using = this.using.get(resource) ?? 0;
    return was - (using - was) * Math.expm1((Math.min(0, this.at - now) * Math.LN2) / this.halfLife);
  }

  advance(now: number): this {
    if (now <= this.at) return this;
    for (const resource of new Set([...this.decayed.keys(), ...(this.halfLife ? this.using.keys() : [])])) {
      const decayed = this.decayedAt(resource, now);
      if (decayed > 1e-12) this.decayed.set(resource, decayed);
      else this.decayed.delete(resource);
    }
    if (this.row.user !== undefined) this.#addHours(now);
    this.at = now;
    return this;
  }

  toRow(): UsageRow {
    const { row, using, decayed, halfLife, hours } = this;
    const { queue, user } = row;
    const { fromEntries } = Object;
    return {
      queue,
      user,
      using: fromEntries(using),
      decayed: fromEntries(decayed),
      halfLife,
      hours: fromEntries(hours),
    };
  }

  #addHours(now: number): void {
    const today = Math.floor(now / DAY_MS);
    const passed = Math.min(KEPT_DAYS, today - Math.floor(this.at / DAY_MS));
    for (const [resource, days] of passed > 0 ? this.hours : []) {
      const kept = [...Array<number>(passed).fill(0), ...days].slice(0, KEPT_DAYS);
      if (kept.some(Boolean)) this.hours.set(resource, kept);
      else this.hours.delete(resource);
    }
    for (const [resource, amount] of this.using) {
      const days = ensure(this.hours, resource, (): number[] => []);
      for (let ago = 0; ago <= passed && ago < KEPT_DAYS; ago++) {
        const from = (today - ago) * DAY_MS;
        days[ago] = (days[ago] ?? 0) + (amount * (Math.min(now, from + DAY_MS) - Math.max(this.at, from))) / HOUR_MS;
      }
    }
  }
}

/** The rows of a record of one time as they would be at a later one, if no use had changed. */
export const advancedRows = (rows: readonly UsageRow[], at: number, now: number): UsageRow[] =>
  rows.map((row) => new Account(row, at).advance(now).toRow());

/** No queue's name has a space. */
const keyOf = (queue: string, user: string | undefined): string => (user === undefined ? queue : `${queue} ${user}`);

const isEmpty = ({ using, decayed, hours }: Account): boolean => using.size + decayed.size + hours.size === 0;

/** What each queue has used, split in one way. */
export class Accounts {
  /** Counts the changes of use. */
  version = 0;
  #accounts = new Map<string, Account>();
  /** What each account holds now, exactly. */
  readonly #held = new Map<string, Map<string, bigint>>();
  #sweptAt = -Infinity;

  accountOf(queue: string, user?: string): Account | undefined {
    return this.#accounts.get(keyOf(queue, user));
  }

  /** By queue and resource, the hours that were used since a midnight. */
  hoursSince(from: number, now: number): Map<string, Map<string, number>> {
    const days = Math.floor(now / DAY_MS) - from / DAY_MS + 1;
    const byQueue = new Map<string, Map<string, number>>();
    for (const account of this.#accounts.values()) {
      const sums = ensure(byQueue, account.row.queue, () => new Map<string, number>());
      for (const [resource, daily] of account.advance(now).hours)
        sums.set(
          resource,
          daily.slice(0, days).reduce((sum, hours) => sum + hours, sums.get(resource) ?? 0),
        );
    }
    return byQueue;
  }

  add(
    { queue, user, halfLife }: Pick<UsageRow, 'queue' | 'user' | 'halfLife'>,
    amounts: Amounts,
    by: bigint,
    now: number,
  ): void {
    if (now >= this.#sweptAt + DAY_MS) this.#sweep(now);
    const key = keyOf(queue, user);
    const account = ensure(
      this.#accounts,
      key,
      () => new Account({ queue, user, using: {}, decayed: {}, hours: {} }, now),
    );
    account.advance(now).using = unitsOf(
      addTo(
        ensure(this.#held, key, () => new Map<string, bigint>()),
        amounts,
        by,
      ),
    );
    account.halfLife = halfLife;
    if (account.using.size === 0) this.#held.delete(key);
    this.version++;
  }

  /** Ends all use, before it is recorded again under a new policy. */
  clear(now: number): void {
    for (const key of this.#held.keys()) this.#accounts.get(key)?.advance(now).using.clear();
    this.version += this.#held.size;
    this.#held.clear();
  }

  /** Takes its past from the rows of a record of that time. What is held now stays. */
  load(rows: readonly UsageRow[], at: number, now: number): void {
    const live = this.#accounts;
    this.#accounts = new Map();
    for (const row of rows)
      this.#accounts.set(keyOf(row.queue, row.user), new Account(row, Math.min(at, now)).advance(now));
    for (const key of new Set([...this.#accounts.keys(), ...this.#held.keys()])) {
      const { row, halfLife, using = new Map<string, number>() } = live.get(key) ?? {};
      const account =
        this.#accounts.get(key) ?? (row && new Account({ ...row, using: {}, decayed: {}, hours: {} }, now));
      if (!account) continue;
      if ([...account.using].sort().join() !== [...using].sort().join()) this.version++;
      this.#accounts.set(key, Object.assign(account, { using, halfLife: halfLife ?? account.halfLife }));
    }
  }

  rowsAt(now: number): UsageRow[] {
    const accounts = [...this.#accounts.values()].map((account) =>
      new Account(account.toRow(), account.at).advance(now),
    );
    return accounts.filter((account) => !isEmpty(account)).map((account) => account.toRow());
  }

  #sweep(now: number): void {
    this.#sweptAt = now;
    for (const [key, account] of this.#accounts) if (isEmpty(account.advance(now))) this.#accounts.delete(key);
  }
}
