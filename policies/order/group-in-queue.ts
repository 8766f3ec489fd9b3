import { cached, largest } from '../collections.ts';
import { hasPreemption } from '../config/policy.ts';
import { demandOf, GroupCharge, wholeOf, type Part, type Price } from '../groups/charge.ts';
import type { Census, Group } from '../groups/group.ts';
import { STATES } from '../groups/member.ts';
import { cutShortAt, firstWorkerAt, nextMembers, oneOf } from '../groups/next.ts';
import { oldestIn, type PodSet } from '../groups/pod-set.ts';
import type { Shape } from '../nodes/shape.ts';
import { allOf, raiseTo, type Amounts } from '../pods/amounts.ts';
import { isService, type PodRecord } from '../pods/record.ts';
import { FlavorChoices } from '../quota/flavors.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cost, Slot } from '../quota/slots.ts';
import type { Candidate, OffWindows } from './candidate.ts';
import { fitOneRequest, type Autoscaler } from './capacity.ts';
import { WOULD_HAVE_WAITED } from './accounts.ts';
import type { Turn, Use } from './ranks.ts';
import type { Room } from './room.ts';
import type { Service } from './services.ts';
import { limitFor, waysFor, windowAround } from './windows.ts';
import { limitOf } from '../pods/run-limit.ts';
import type { Commitment } from './meter.ts';

/** A group as one queue sees it at one moment: what it is charged there, and what it could release next. */
export class GroupInQueue {
  readonly user: string;
  readonly price: Price<Slot>;
  readonly present: GroupCharge<Slot>;
  readonly planned: GroupCharge<Slot>;

  /** `podSets` are those that are charged to this queue. */
  constructor(
    readonly group: Group,
    readonly census: Census,
    readonly queue: Queue,
    readonly podSets: readonly PodSet[],
  ) {
    // A gang is evicted whole or not at all, so one non-preemptible member makes all of it so.
    const gangIsPreemptible =
      census.size === 1 || group.podSets.every(({ state, sample }) => sample.preemptible || !STATES[state].alive);
    this.user = group.user;
    this.price = (requests, flavor, preemptible, user) =>
      queue.costOf(requests, flavor, preemptible && gangIsPreemptible, user);
    this.present = new GroupCharge(podSets, this.price, 'present');
    const differs = podSets.some(({ state }) => STATES[state].present !== STATES[state].planned);
    this.planned = differs ? new GroupCharge(podSets, this.price, 'planned') : this.present;
  }

  get service(): Service | undefined {
    const podSets = this.podSets.filter(({ state, sample }) => state === 'running' && isService(sample));
    if (podSets.length === 0) return undefined;
    return { queue: this.queue, podSets, cost: demandOf(podSets.map(wholeOf), this.price).cost };
  }

  /** What its released members are charged. Nothing, unless it has one. */
  get use(): Use | undefined {
    const released = this.podSets.filter(({ state }) => state === 'running' || state === 'leaving');
    if (released.length === 0) return undefined;
    const amounts = chargeFor(released);
    const flavors = new Set(released.flatMap(({ flavor }) => flavor ?? []));
    const early = [...chargeFor(released.filter(({ sample }) => sample.wouldWait))];
    const marked = early.map(([resource, amount]) => [WOULD_HAVE_WAITED + resource, amount] as const);
    const inFlavor = (name: string): Amounts => chargeFor(released.filter(({ flavor }) => flavor === name));
    return {
      user: this.user,
      namespace: this.group.namespace,
      amounts: marked.length > 0 ? new Map([...amounts, ...marked]) : amounts,
      byFlavor: flavors.size > 0 ? [...flavors].map((name) => [name, inFlavor(name)]) : undefined,
    };
  }

  /** What it holds or has reserved, and when its run limit ends that. Nothing, if it has none. */
  commitmentAt(now: number): Commitment | undefined {
    const planned = this.podSets.filter(({ state }) => STATES[state].planned);
    const until = largest(planned, ({ state, sample, members }) =>
      state === 'running' ? (members.last?.endsAt ?? 0) : now + limitOf(sample, this.queue.policy.maxRuntime),
    );
    return Number.isFinite(until) ? { amounts: chargeFor(planned), until } : undefined;
  }
}

const chargeFor = (podSets: readonly PodSet[]): Amounts => demandOf(podSets.map(wholeOf), (requests) => requests).cost;

const isZero = (cost: Cost): boolean => allOf(cost, (_, amount) => amount === 0n);

/** Whether planned usage counts it already. Work that costs no quota must still take its turn for room. */
const isCovered = (cost: Cost, plannedRise: Cost, shape: Shape | undefined): boolean =>
  isZero(plannedRise) && (!shape || shape.isOwn || !isZero(cost));

/** Work whose limit would take it into a window evicts nobody for that window's nodes. */
const runsIntoWindow = (shape: Shape | undefined, windows: OffWindows | undefined, limit: number): boolean =>
  shape !== undefined && windows?.shunned !== undefined && limit < Infinity;

/** Candidates with the same cost share its values. A WeakMap would lengthen each garbage collection. */
const VECTORS = new Map<Cost, readonly bigint[]>();
const VECTORS_KEPT = 256;

/** When time alone next makes one of a group's candidates overdue, a preemptor or a first worker. */
export function changesAt(group: Group, candidates: readonly Candidate[], now: number): number {
  const census = group.kind !== 'lone' && candidates.length > 0 ? group.census() : undefined;
  let next = Infinity;
  for (const { head, queue } of candidates) {
    const waits = [queue.policy.backfillFor, queue.policy.preemption.after].filter((ms) => ms > 0);
    const times = [...waits.map((ms) => head.queuedAt + ms), census ? firstWorkerAt(group, census, head) : Infinity];
    for (const at of times) if (at > now) next = Math.min(next, at);
  }
  return next;
}

/** Makes the candidates of one group. */
export class Candidates {
  readonly #flavors: FlavorChoices | undefined;
  readonly #age: number;
  readonly #cutShortAt: number;

  constructor(
    private readonly charged: GroupInQueue,
    private readonly rollout: 'surge' | 'finishing' | undefined,
    private readonly room: Room,
    private readonly autoscaler: Autoscaler,
    private readonly turn: Turn | undefined,
    private readonly replacementGrace: number,
    private readonly now: number,
    pausedFlavors = charged.queue.pausedFlavors,
  ) {
    const { group, census, queue } = charged;
    this.#flavors = queue.flavors.length > 0 ? new FlavorChoices(group, queue, pausedFlavors) : undefined;
    this.#age = group.ageAcross(replacementGrace, census);
    this.#cutShortAt = cutShortAt(group, census);
  }

  /** The group's candidates if no flavor were paused. */
  resumed(): Candidates {
    const { charged, rollout, room, autoscaler, turn, replacementGrace, now } = this;
    return new Candidates(charged, rollout, room, autoscaler, turn, replacementGrace, now, new Set());
  }

  next(): Candidate[] {
    // Where nothing is enforced, no member waits for the rest, or for want of a flavor that suits it.
    if (!this.charged.queue.policy.enforce) {
      return this.charged.group
        .in('waiting')
        .map(oneOf)
        .flatMap((parts) => {
          const choices = this.for(parts);
          return choices.length > 0 ? choices : this.#candidate(parts, 0, undefined);
        });
    }
    const canRun = (podSet: PodSet): boolean => this.for(oneOf(podSet)).some(({ possible }) => possible);
    return nextMembers(this.charged.group, this.charged.census, canRun).flatMap((parts) => this.for(parts));
  }

  /** One for each choice of flavors and each way round the windows. Members with a reservation keep its flavors. */
  for(parts: readonly Part[]): Candidate[] {
    const { queue, group } = this.charged;
    const choices = this.#choicesFor(parts);
    return choices.flatMap((choice, index) =>
      waysFor(choice, queue, group, this.room, this.now).flatMap((way, rank) =>
        this.#candidate(choice, rank * choices.length + index, way),
      ),
    );
  }

  #choicesFor(parts: readonly Part[]): (readonly Part[])[] {
    const flavors = this.#flavors;
    const isOpen = (choice: readonly Part[]): boolean =>
      choice.length === 1 || fitOneRequest(choice, this.charged.queue);
    if (parts[0]?.podSet.state !== 'reserving') return flavors?.for(parts).filter(isOpen) ?? [parts];
    return parts.every((part) => flavors?.allows(part) ?? part.flavor === undefined) ? [parts] : [];
  }

  /** Without `placement`, nodes matter only where a window's are the only ones that could hold it. */
  #hasNodes(parts: readonly Part[], shape: Shape | undefined, windows: OffWindows | undefined): boolean {
    const { room, charged } = this;
    if (shape) return room.isPossible(shape);
    if (windowAround(parts, charged.queue, windows?.closed)) return false;
    if (!windows?.shape || room.isPossible(windows.shape)) return true;
    const otherwise = room.shapes.of(parts, charged.queue, charged.group);
    return !otherwise || !room.isPossible(otherwise);
  }

  #kindOf(head: PodRecord): Candidate['kind'] {
    const { group, census } = this.charged;
    if (head.queuedAt <= this.#cutShortAt) return 'cutShort';
    if (this.rollout) return this.rollout;
    if (census.running > 0 && census.missing > 0) return 'replacement';
    return firstWorkerAt(group, census, head) <= this.now ? 'firstWorker' : 'new';
  }

  #mayPreempt(parts: readonly Part[], head: PodRecord): boolean {
    const { policy } = this.charged.queue;
    const { after } = policy.preemption;
    return (
      hasPreemption(policy) &&
      (after === 0 || head.queuedAt + after <= this.now) &&
      parts.every(({ podSet }) => podSet.sample.preempts)
    );
  }

  #candidate(parts: readonly Part[], choice: number, windows: OffWindows | undefined): Candidate[] {
    const [first] = parts;
    if (!first) return [];
    const { group, census, queue, price, present, planned } = this.charged;
    const { backfillFor, enforce, placement } = queue.policy;
    const head = oldestIn(first.podSet);
    const demand = demandOf(parts, price);
    const presentRise = present.riseFor(demand);
    const plannedRise = planned === present ? presentRise : planned.riseFor(demand);
    const shape = placement ? (windows?.shape ?? this.room.shapes.of(parts, queue, group)) : undefined;
    const reserved = first.podSet.state === 'reserving' || isCovered(demand.cost, plannedRise, shape);
    const rise = reserved || planned === present ? presentRise : raiseTo(new Map(presentRise), plannedRise);
    const kind = this.#kindOf(head);
    const limit = limitFor(parts, queue);
    const mayPreempt = !reserved && this.#mayPreempt(parts, head) && !runsIntoWindow(shape, windows, limit);
    const candidate: Candidate = {
      group,
      queue,
      parts,
      kind,
      reserved,
      // Another replica's clock may have stamped a pod slightly ahead of ours, which must not loosen strict order.
      overdue: enforce && (backfillFor === 0 || kind === 'replacement' || head.queuedAt + backfillFor <= this.now),
      shape,
      windows,
      capacity: this.autoscaler.capacityFor(parts, queue, group, census, this.now),
      possible: queue.couldHold(demand.cost) && this.#hasNodes(parts, shape, windows),
      priority: largest(parts, ({ podSet }) => podSet.sample.priority),
      preemptorPriority: mayPreempt ? largest(parts, ({ podSet }) => podSet.sample.specPriority) : -Infinity,
      limit,
      turn: this.turn,
      age: census.running > 0 && census.missing === 0 ? head.queuedAt : this.#age,
      head,
      choice,
      copies: census.running > 0 ? first.podSet.members.size : 1,
      cost: demand.cost,
      charged: present.total,
      rise,
      amounts: cached(VECTORS, VECTORS_KEPT, rise, () => [...rise.values()]),
    };
    return [candidate];
  }
}
