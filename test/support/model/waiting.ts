import { PINNED, sum, Usage } from './usage.ts';

// Who goes next, written the slow and obvious way. It knows no preemptor, service, rollout or reserve.

const byAge = (a, b) => a.age - b.age || a.since - b.since;
const upTo = (most) => Array.from({ length: most }, (_, i) => i + 1);

/** Some of one slot, as a pod that takes nothing else. */
const some = (queue, slot, amount) => ({
  queue: queue.name,
  amounts: { [slot.replace(PINNED, '')]: amount },
  preemptible: !slot.endsWith(PINNED),
});
const fits = (usage, queue, slot, amount) => !usage.lacks([some(queue, slot, amount)]).includes(slot);
const shapeOf = ({ takes }) => [...takes.keys()].join();
const firstOfEachShape = (asks) => asks.filter((ask) => ask === asks.find((other) => shapeOf(other) === shapeOf(ask)));
const sideOf = (queue, other) => queue.path.findLast((node) => !other.path.includes(node));

/** These pods once for each flavor that they could get. */
export function choicesOf(queue, pods, running) {
  const flavored = pods.find(({ requests }) => requests.gpu && queue.flavors.length > 0);
  if (!flavored) return [pods];
  const suitable = queue.flavors.filter((flavor) => (flavored.needs ?? flavor) === flavor);
  const same = suitable.filter((flavor) => running.some((pod) => pod.flavor === flavor));
  return (same.length > 0 ? same : suitable).map((flavor) =>
    pods.map((pod) => (pod.requests.gpu ? { ...pod, flavor } : pod)),
  );
}

/** The pods of one group that would go next and could ever fit, once for each flavor. */
export function asksOf(usage, members, succeeded = 0) {
  const waiting = members.filter(({ state }) => state === 'waiting');
  const running = members.filter(({ state }) => state === 'running');
  if (waiting.length === 0) return [];
  const [{ priority, queue: name }] = waiting;
  const size = Math.max(1, waiting[0].size - succeeded);
  const [queue] = usage.path(name);
  const joins = running.length > 0;
  const idle = new Usage(usage.queues, []);
  const choices = (pods) => choicesOf(queue, pods, running).filter((choice) => idle.lacks(choice).length === 0);
  // A member that can never run is left out.
  const viable = waiting.filter((pod) => choices([pod]).length > 0);
  if (queue.paused || (!joins && viable.length < size)) return [];
  return (joins ? viable.map((pod) => [pod]) : [viable.slice(0, size)]).flatMap(choices).map((pods) => {
    const amountOf = (slot) => sum(pods.map((pod) => usage.cost(pod, slot.replace(PINNED, ''))));
    const takes = new Map(usage.takes(pods).map((slot) => [slot, amountOf(slot)]));
    return {
      pods,
      takes,
      since: pods[0].queuedAt,
      queue,
      running,
      priority,
      age: (joins ? pods : members)[0].queuedAt,
    };
  });
}

/** Who is waiting in one tree, and who goes next. */
export class Waiting {
  constructor(usage, root, pods, now) {
    Object.assign(this, { usage, root, now });
    const inTree = pods.filter(({ queue }) => queue && usage.path(queue).includes(root));
    this.asks = [...new Set(inTree.map(({ group }) => group))]
      .flatMap((group) =>
        asksOf(
          usage,
          inTree.filter((pod) => pod.group === group),
        ),
      )
      .sort((a, b) => Number(a.takes.size > 0) - Number(b.takes.size > 0) || b.priority - a.priority || byAge(a, b));
    this.wanted = usage.queues.flatMap((queue) => this.wantedBy(queue, []));
    this.owed = usage.queues.flatMap((queue) => this.wantedBy(queue, this.ownersIn(queue)));
    this.turns = this.findTurns();
  }

  /** What a queue's work wants of its unused quota, if each group leaves enough for the owners ahead of it. */
  wantedBy(queue, owners) {
    const { usage } = this;
    const line = this.lineOf(queue);
    const amounts = (asks, slot) => asks.map(({ takes }) => takes.get(slot) ?? 0);
    const isWithin = (ask, among) => {
      const ahead = owners.filter((owner) => this.isBehind(ask, owner));
      const withAhead = (slot, amount) => some(queue, slot, amount + Math.max(0, ...amounts(ahead, slot)));
      return [...ask.takes].every(([slot, amount]) => !among.beyondQuota([withAhead(slot, amount)]).includes(slot));
    };
    const now = new Set(line.filter((ask) => isWithin(ask, usage)).flatMap(({ takes }) => [...takes.keys()]));
    const overdue = line.filter((ask) => this.isOverdue(ask) && isWithin(ask, new Usage(usage.queues, ask.running)));
    const demand = (slot) =>
      now.has(slot) ? sum(amounts(line, slot)) : Math.max(0, ...amounts(firstOfEachShape(overdue), slot));
    const slots = new Set(line.flatMap(({ takes }) => [...takes.keys()]).filter((slot) => !slot.endsWith(PINNED)));
    return [...slots].map((slot) => some(queue, slot, Math.min(usage.unused(queue, slot), demand(slot))));
  }

  ownersIn(queue) {
    return firstOfEachShape(this.lineOf(queue).filter((ask) => this.isOverdue(ask) && this.isAttainable(ask, true)));
  }

  isBehind(ask, owner) {
    const isFirstWorker = ask.running.length === 1 && ask.pods[0].size === 1 && this.now - ask.since >= 600_000;
    return !isFirstWorker && this.asks.indexOf(owner) < this.asks.indexOf(ask) && owner.since !== ask.since;
  }

  lineOf(queue) {
    return this.asks.filter((ask) => ask.queue === queue);
  }

  isOwned({ pods }) {
    return this.usage.beyondQuota(pods).length === 0;
  }

  isOverdue({ queue, since }) {
    return this.now - since >= queue.backfillFor;
  }

  afterOwners(queue, kept = this.owed) {
    return this.usage.plus(kept.filter((pod) => pod.queue !== queue.name));
  }

  /** Whether it would fit if its rivals stopped borrowing, and with `alone` if its queue's other work ended too. */
  isAttainable({ queue, takes, running }, alone) {
    const { queues, charged } = this.afterOwners(queue, this.wanted);
    const stays = charged.filter((pod) => !alone || pod.queue !== queue.name || running.includes(pod));
    const own = new Usage(queues, running);
    return [...takes].every(
      ([slot, amount]) =>
        fits(new Usage(queues, stays, queue.path), queue, slot, amount) ||
        (alone && !slot.endsWith(PINNED) && amount <= own.unused(queue, slot)),
    );
  }

  compareRanks(a, b) {
    return this.usage.share(sideOf(a, b)) - this.usage.share(sideOf(b, a));
  }

  /** The overdue groups that need to borrow, the first in rank first. */
  findTurns() {
    return this.usage.queues
      .flatMap((queue) => this.lineOf(queue).find((ask) => this.isOverdue(ask) && this.isAttainable(ask, true)) ?? [])
      .sort((a, b) => this.compareRanks(a.queue, b.queue) || byAge(a, b))
      .filter((ask) => this.isAttainable(ask, false) && !this.isOwned(ask));
  }

  mustBorrow(queue, slot, amount) {
    return !slot.endsWith(PINNED) && queue.parent && amount > this.usage.unused(queue, slot);
  }

  /** Whether so much of a slot is free, and is the queue's own or would be lent. */
  isAvailable(queue, slot, amount) {
    return (
      fits(this.usage, queue, slot, amount) &&
      (!this.mustBorrow(queue, slot, amount) || fits(this.afterOwners(queue), queue, slot, amount))
    );
  }

  /** Whether a group may take so much of a slot. */
  hasRoom(ask, slot, amount) {
    const [{ usage }, { queue }] = [this, ask];
    if (!this.isAvailable(queue, slot, amount)) return false;
    if (!this.mustBorrow(queue, slot, amount)) return true;
    const [first, next] = this.turns.filter(({ takes }) => takes.has(slot));
    const isBehindFirst =
      first?.queue === queue && first.since !== ask.since && this.asks.indexOf(first) < this.asks.indexOf(ask);
    const turn = isBehindFirst ? next : first;
    if (!turn || turn.queue === queue || this.compareRanks(queue, turn.queue) < 0) return true;
    const kept = upTo(turn.takes.get(slot)).findLast((n) => fits(usage, turn.queue, slot, n)) ?? 0;
    const notLent = sum(
      this.owed.filter((pod) => pod.queue === turn.queue.name).map(({ amounts }) => amounts[slot] ?? 0),
    );
    const afterTurn = this.afterOwners(queue).plus([some(turn.queue, slot, Math.max(0, kept - notLent))]);
    return amount <= usage.unused(sideOf(queue, turn.queue), slot) || fits(afterTurn, queue, slot, amount);
  }

  mayGo(ask) {
    const { queue, takes } = ask;
    const holdsUp = (owner) =>
      this.isBehind(ask, owner) &&
      [...owner.takes].some(([slot, n]) => takes.has(slot) && !this.isAvailable(queue, slot, n + takes.get(slot)));
    return [...takes].every(([slot, amount]) => this.hasRoom(ask, slot, amount)) && !this.ownersIn(queue).some(holdsUp);
  }

  next() {
    const { usage } = this;
    const heads = usage.queues.flatMap((queue) => this.lineOf(queue).find((ask) => this.mayGo(ask)) ?? []);
    const fairest = (queue) =>
      heads.find((head) => head.queue === queue) ??
      queue.children
        .map((child) => ({ head: fairest(child), share: usage.share(child) }))
        .filter(({ head }) => head)
        .sort((a, b) => a.share - b.share || byAge(a.head, b.head))[0]?.head;
    const owned = heads.filter((ask) => this.isOwned(ask));
    const first =
      owned.sort((a, b) => Number(a.takes.size > 0) - Number(b.takes.size > 0) || byAge(a, b))[0] ?? fairest(this.root);
    if (!first || first.queue.borrowBeforeNextFlavor) return first;
    const ownsFlavor = ({ pods }) => !usage.beyondQuota(pods).some((slot) => slot.includes('@'));
    return this.asks.find((ask) => ask.since === first.since && ownsFlavor(ask) && this.mayGo(ask)) ?? first;
  }
}
