import { isDevice } from '../nodes/records.ts';
import { HOUR_MS } from '../order/accounts.ts';
import { addTo, raiseTo, type Amounts } from '../pods/amounts.ts';
import { formatQuantity, inUnits } from '../pods/quantity.ts';
import type { PodRecord } from '../pods/record.ts';
import { limitOf } from '../pods/run-limit.ts';
import { workloadOf } from '../pods/workload.ts';
import { chargeOf, idOf } from '../published/answers.ts';
import type { Outcome, Owned, Run } from '../published/runs.ts';

/** These bound a record, whatever its pods ask for. */
const MOST = { nodes: 1000, resources: 16 };

/** How one pod ended. */
export type Ending = Pick<Run, 'outcome' | 'interruptedBy' | 'preemptor'>;

export const startOf = ({ admittedAt, queuedAt }: PodRecord): number => admittedAt ?? queuedAt;

export const ownedBy = (pod: PodRecord): Owned => ({
  ...workloadOf(pod),
  namespace: pod.namespace,
  queue: chargeOf(pod).queue,
  user: pod.user,
});

function topologyOf({ needs }: PodRecord): string | undefined {
  const { require, prefer, slices = [] } = needs ?? {};
  const cuts = slices.map(({ level, size }) => `${level}=${size}`).join(' ');
  const words = [require && `require ${require}`, prefer && `prefer ${prefer}`, cuts && `slices ${cuts}`];
  return words.filter(Boolean).join(' ') || undefined;
}

/** A run that has not ended. It keeps totals, and nothing of the pods that have left. */
export class OpenRun {
  /** The UIDs of its pods, and of those the ones that are not being deleted. */
  readonly live = new Set<string>();
  readonly staying = new Set<string>();
  readonly #charges = new Map<string, Amounts>();
  readonly #withDevices = new Set<string>();
  readonly #claims = new Set<string>();
  readonly #reserves = new Map<string, Amounts>();
  readonly #requests = new Map<string, bigint>();
  readonly #peak = new Map<string, bigint>();
  readonly #hours = new Map<string, number>();
  readonly #nodes = new Set<string>();
  readonly #flavors = new Set<string>();
  #members = 0;
  #devicePods = 0;
  #at: number;
  #submittedAt = Infinity;
  #startedAt = Infinity;
  /** Set once a pod has failed, until another takes its place. */
  #failure: Outcome | undefined;

  constructor(private readonly first: PodRecord) {
    this.#at = startOf(first);
  }

  /** `wasListed` says that it was released before this replica started, so the member that it replaced may be gone unseen. */
  add(pod: PodRecord, wasListed: boolean): void {
    const { uid, reserve, flavor, devices, groupSize } = pod;
    const at = startOf(pod);
    const since = wasListed && this.#members++ < groupSize ? Math.min(at, this.#startedAt) : at;
    const charge = new Map(pod.requests);
    for (const [claim, cost] of devices?.shared ?? []) {
      if (!this.#claims.has(claim)) addTo(charge, cost);
      this.#claims.add(claim);
    }
    this.#advance(at);
    // A pod can be seen later than it was released.
    if (this.#reserves.size === 0) this.#spend(charge, this.#at - since);
    for (const pods of [this.live, this.staying]) pods.add(uid);
    this.#charges.set(uid, charge);
    addTo(this.#requests, charge);
    if (reserve.size > 0) this.#reserves.set(uid, reserve);
    if ([...charge.keys()].some(isDevice)) this.#withDevices.add(uid);
    this.#devicePods = Math.max(this.#devicePods, this.#withDevices.size);
    raiseTo(this.#peak, this.#charged());
    if (flavor !== undefined) this.#flavors.add(flavor);
    this.#submittedAt = Math.min(this.#submittedAt, pod.queuedAt);
    this.#startedAt = Math.min(this.#startedAt, at);
    this.#failure = undefined;
  }

  remove({ uid, node, scheduled }: PodRecord, { outcome }: Ending, at: number): void {
    this.#advance(at);
    for (const pods of [this.live, this.staying, this.#withDevices, this.#reserves]) pods.delete(uid);
    addTo(this.#requests, this.#charges.get(uid) ?? new Map(), -1n);
    this.#charges.delete(uid);
    if (node !== undefined && scheduled && this.#nodes.size < MOST.nodes) this.#nodes.add(node);
    if (outcome === 'Failed' || outcome === 'TimedOut') this.#failure ??= outcome;
  }

  /** A run ends as its last pod does, unless its workload has succeeded, or a pod that was not replaced has failed. */
  close(last: PodRecord, ending: Ending, hasSucceeded: boolean): Run {
    const { first } = this;
    const outcome = hasSucceeded ? 'Succeeded' : (this.#failure ?? ending.outcome);
    const used = [...this.#peak].filter(([name, amount]) => name !== 'pods' && amount > 0n).slice(0, MOST.resources);
    const limit = limitOf(first);
    const time = (at: number): string => new Date(at).toISOString();
    return {
      id: idOf(last.uid),
      group: idOf(first.groupId ?? first.uid),
      ...ownedBy(first),
      flavor: [...this.#flavors].join() || undefined,
      pods: inUnits(this.#peak.get('pods')),
      devicePods: this.#devicePods || undefined,
      resources: Object.fromEntries(used.map(([name, amount]) => [name, formatQuantity(amount, name)])),
      hours: Object.fromEntries(used.map(([name]) => [name, Number((this.#hours.get(name) ?? 0).toPrecision(5))])),
      nodes: [...this.#nodes].sort(),
      priority: first.priority,
      topology: topologyOf(first),
      limitSeconds: limit < Infinity ? limit / 1000 : undefined,
      submittedAt: time(this.#submittedAt),
      startedAt: time(this.#startedAt),
      endedAt: time(this.#at),
      ...(ending.outcome === 'Interrupted' ? ending : { outcome }),
    };
  }

  /** As in its queue: what its pods request, or what one of them reserves if that is more. */
  #charged(): Amounts {
    return [...this.#reserves.values()].reduce<Map<string, bigint>>(raiseTo, new Map(this.#requests));
  }

  #advance(to: number): void {
    if (to <= this.#at) return;
    this.#spend(this.#charged(), to - this.#at);
    this.#at = to;
  }

  #spend(amounts: Amounts, ms: number): void {
    for (const [name, amount] of ms > 0 ? amounts : [])
      this.#hours.set(name, (this.#hours.get(name) ?? 0) + (inUnits(amount) * ms) / HOUR_MS);
  }
}
