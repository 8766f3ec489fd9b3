// The sharing rules, written the slow and obvious way. It imports nothing, and keeps nothing from one step to the next.

const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
const PINNED = ' (non-preemptible)';

/** A slot is `cpu`, `gpu` or `gpu@flavor`. Each queue has `quota`, `borrowLimit` and `lendLimit` by slot. */
const resourceOf = (slot) => slot.slice(0, 3);

const byAge = (a, b) => a.age - b.age || a.since - b.since;

/** Gives each queue its `children`, its `path` up to the root, its tree's `slots`, and what it `owns` and `keeps`. */
export function linked(written) {
  const queues = written.map((queue) => ({ ...queue, owns: {}, keeps: {} }));
  const pathOf = (queue) => (queue ? [queue, ...pathOf(queues.find(({ name }) => name === queue.parent))] : []);
  for (const queue of queues) {
    queue.path = pathOf(queue);
    queue.children = queues.filter(({ parent }) => parent === queue.name);
  }
  for (const queue of queues.toSorted((a, b) => b.path.length - a.path.length)) {
    const tree = queues.filter(({ path }) => path.at(-1) === queue.path.at(-1));
    queue.slots = [...new Set(tree.flatMap(({ quota }) => Object.keys(quota)))];
    for (const slot of queue.slots) {
      const lent = sum(queue.children.map(({ owns, keeps }) => owns[slot] - keeps[slot]));
      queue.owns[slot] = (queue.quota[slot] ?? 0) + lent;
      queue.keeps[slot] = Math.max(0, queue.owns[slot] - (queue.lendLimit[slot] ?? Infinity));
    }
  }
  return queues;
}

/** The queues of a policy, with the pods that are charged to them. */
export class Usage {
  constructor(queues, charged) {
    this.queues = queues;
    this.charged = charged;
  }

  plus(pods) {
    return new Usage(this.queues, [...this.charged, ...pods]);
  }

  without(leaves) {
    return new Usage(
      this.queues,
      this.charged.filter((pod) => !leaves(pod)),
    );
  }

  path(name) {
    return this.queues.find((queue) => queue.name === name).path;
  }

  /** A pod whose flavor its queue does not list is charged to each that it does. */
  cost(pod, slot) {
    const amount = pod.requests[resourceOf(slot)] ?? 0;
    if (amount === 0 || slot === resourceOf(slot)) return amount;
    const [{ flavors }] = this.path(pod.queue);
    return (flavors.includes(pod.flavor) ? [pod.flavor] : flavors).some((flavor) => slot.endsWith(flavor)) ? amount : 0;
  }

  uses(queue, slot, counts = () => true) {
    let used = 0;
    for (const child of queue.children) used += Math.max(0, this.uses(child, slot) - child.keeps[slot]);
    for (const pod of this.charged) if (pod.queue === queue.name && counts(pod)) used += this.cost(pod, slot);
    return used;
  }

  borrows(queue, slot) {
    return Math.max(0, this.uses(queue, slot) - queue.owns[slot]);
  }

  share(queue) {
    const root = this.path(queue.name).at(-1);
    const { slots } = root;
    const branches = this.queues.filter(({ path, children }) => path.slice(1).includes(root) && children.length > 0);
    const parts = slots.map((one) => {
      const alike = slots.filter((slot) => resourceOf(slot) === resourceOf(one));
      const lendable = sum(alike.map((slot) => root.owns[slot] + sum(branches.map(({ keeps }) => keeps[slot]))));
      const borrowed = sum(alike.map((slot) => this.borrows(queue, slot)));
      // After an edit a queue can hold what nobody lends, which outweighs any other share.
      return lendable > 0 ? borrowed / (lendable * queue.weight) : (borrowed / queue.weight) * 1e9;
    });
    return Math.max(0, ...parts);
  }

  /** The limited slots that these pods of one queue would take, and the cap on non-preemptible pods if it applies. */
  takes(pods) {
    const path = this.path(pods[0].queue);
    const slots = path[0].slots.filter((slot) => pods.some((pod) => this.cost(pod, slot) > 0));
    return pods[0].preemptible || path.length === 1 ? slots : [...slots, ...slots.map((slot) => slot + PINNED)];
  }

  /** What would take their queue past its own quota. */
  beyondQuota(pods) {
    const [queue] = this.path(pods[0].queue);
    const after = this.plus(pods);
    return this.takes(pods).filter((taken) => {
      const slot = taken.replace(PINNED, '');
      return after.uses(queue, slot, (pod) => slot === taken || !pod.preemptible) > queue.owns[slot];
    });
  }

  /** What would raise any queue's use to more than its limit. Nothing in `recalled` may be borrowed. */
  lacks(pods, recalled = []) {
    const after = this.plus(pods);
    const beyond = this.beyondQuota(pods);
    const breaks = (queue, slot) => {
      const limit = queue.owns[slot] + (queue.parent ? (queue.borrowLimit[slot] ?? Infinity) : 0);
      const used = limit === Infinity ? 0 : after.uses(queue, slot);
      return used > limit && used > this.uses(queue, slot);
    };
    return this.takes(pods).filter(
      (slot) =>
        (beyond.includes(slot) && (slot.endsWith(PINNED) || recalled.includes(slot))) ||
        (!slot.endsWith(PINNED) && this.path(pods[0].queue).some((queue) => breaks(queue, slot))),
    );
  }
}

/** The pods of one group that would go next, once for each flavor that they could get. */
function asksOf(usage, members) {
  const waiting = members.filter(({ state }) => state === 'waiting');
  const running = members.filter(({ state }) => state === 'running');
  const [{ size, priority, queue: name, queuedAt: age }] = members;
  const [queue] = usage.path(name);
  const joins = running.length > 0;
  if (queue.paused || waiting.length < (joins ? 1 : size)) return [];
  const idle = new Usage(usage.queues, []);
  const choices = (pods) => {
    const flavored = pods.find(({ requests }) => requests.gpu && queue.flavors.length > 0);
    if (!flavored) return idle.lacks(pods).length === 0 ? [pods] : [];
    const suitable = queue.flavors.filter((flavor) => (flavored.needs ?? flavor) === flavor);
    const same = suitable.filter((flavor) => running.some((pod) => pod.flavor === flavor));
    return (same.length > 0 ? same : suitable)
      .map((flavor) => pods.map((pod) => (pod.requests.gpu ? { ...pod, flavor } : pod)))
      .filter((choice) => idle.lacks(choice).length === 0);
  };
  // A member that can never run is left out.
  const viable = members.length > size ? waiting.filter((pod) => choices([pod]).length > 0) : waiting;
  if (!joins && viable.length < size) return [];
  return (joins ? viable.map((pod) => [pod]) : [viable.slice(0, size)])
    .flatMap(choices)
    .map((pods) => ({ pods, since: pods[0].queuedAt, queue, running, priority, age }));
}

/** Who is waiting in one tree, and who goes next. */
export class Waiting {
  constructor(usage, root, pods, now) {
    Object.assign(this, { usage, root, now });
    const inTree = pods.filter(({ queue }) => usage.path(queue).includes(root));
    this.asks = [...new Set(inTree.map(({ group }) => group))]
      .flatMap((group) =>
        asksOf(
          usage,
          inTree.filter((pod) => pod.group === group),
        ),
      )
      .sort((a, b) => b.priority - a.priority || byAge(a, b));
    this.recalled = this.asks.flatMap(({ pods }) => (usage.beyondQuota(pods).length > 0 ? [] : usage.lacks(pods)));
  }

  /** Whether it has waited long enough to hold others up, and holding them up can get it released. */
  blocks({ queue, pods, running, since }) {
    if (this.now - since < queue.backfillFor) return false;
    const ended = this.usage.without((pod) => pod.queue === queue.name);
    const whole = [...running, ...pods];
    const asked = (slots) => slots.filter((slot) => ended.takes(pods).includes(slot));
    return asked(ended.beyondQuota(whole)).length === 0 || asked(ended.lacks(whole)).length === 0;
  }

  headOfLeaf(queue) {
    const { usage } = this;
    const line = this.asks.filter((ask) => ask.queue === queue);
    const lacks = line.map(({ pods }) => usage.lacks(pods, this.recalled));
    const heldUp = (ask, place) =>
      line
        .slice(0, place)
        .some(
          (earlier, i) =>
            earlier.since !== ask.since &&
            lacks[i].some((slot) => usage.takes(ask.pods).includes(slot)) &&
            this.blocks(earlier),
        );
    const free = line.filter((ask, i) => lacks[i].length === 0 && (ask.running.length > 0 || !heldUp(ask, i)));
    const choices = free.filter(({ since }) => since === free[0].since);
    const owned = choices.find(({ pods }) => !usage.beyondQuota(pods).some((slot) => slot.includes('@')));
    return queue.borrowBeforeNextFlavor ? choices[0] : (owned ?? choices[0]);
  }

  next() {
    const { usage } = this;
    const heads = usage.queues.flatMap((queue) => this.headOfLeaf(queue) ?? []);
    const fairest = (queue) =>
      heads.find((head) => head.queue === queue) ??
      queue.children
        .map((child) => ({ head: fairest(child), share: usage.share(child) }))
        .filter(({ head }) => head)
        .sort((a, b) => a.share - b.share || byAge(a.head, b.head))[0]?.head;
    return heads.filter(({ pods }) => usage.beyondQuota(pods).length === 0).sort(byAge)[0] ?? fairest(this.root);
  }
}

/** Why the rules would not let `pods` evict this victim, if they would not. `after` is `before` less every victim. */
export function objection({ rule, members }, pods, before, after, now) {
  const [ours, theirs] = [before.path(pods[0].queue), before.path(members[0].queue)];
  const [preemptor, victim] = [pods[0], members[0]];
  if (!ours[0].preemption[rule] || !preemptor.preempts) return 'the rule is off';
  if (members.some(({ state, preemptible }) => state !== 'running' || !preemptible)) return 'it is not preemptible';
  const group = before.charged.filter((pod) => pod.group === victim.group && pod.state === 'running');
  const left = after.charged.filter((pod) => group.includes(pod)).length;
  if (left > 0 && left < victim.size) return 'it breaks a gang';
  const releasedAt = Math.max(...members.slice(0, victim.size).map(({ admittedAt }) => admittedAt));
  if (now - releasedAt < theirs[0].preemption.minRuntime) return 'minRuntime protects it';

  if (rule === 'lowerPriority') {
    const rank = victim.namespace === preemptor.namespace ? 'priority' : 'specPriority';
    return ours[0] === theirs[0] && victim[rank] < preemptor[rank] ? undefined : 'it does not rank lower';
  }
  if (ours[0] === theirs[0] || !before.takes(pods).some((slot) => before.borrows(theirs[0], slot) > 0))
    return 'it borrows nothing that is wanted';
  if (rule === 'reclaim') return after.beyondQuota(pods).length > 0 ? 'the preemptor would borrow' : undefined;
  const shareOf = (path, other) => after.plus(pods).share(path.findLast((queue) => !other.includes(queue)));
  return shareOf(ours, theirs) > shareOf(theirs, ours) ? 'the preemptor would have the higher share' : undefined;
}
