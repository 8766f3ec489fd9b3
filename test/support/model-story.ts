import { ok } from 'node:assert';
import { isGated, isOver, stamp, Story } from './engine.ts';
import { documentOf, queuesOf } from './model-history.ts';
import { linked, objection, Usage, Waiting } from './model.ts';

const TERMINATING_GRACE_MS = 300_000;
const MOST_ROUNDS = 30;
const idOf = ({ queue, name }) => `${queue}/${name}`;
const label = ({ id, flavor }) => (flavor ? `${id} on ${flavor}` : id);

/** A story in which the model judges every decision of the engine before it is carried out. */
export class JudgedStory extends Story {
  /** What each pod's owner asked for, by id. */
  work = new Map();
  /** The rest of the group that is being released. */
  expected = [];
  claimsAt = new WeakMap();
  serial = 0;

  /** With preemption on, claims and backoff change the order, so it is judged only once they have passed. */
  constructor({ nodes, flavored }, { exact, count }) {
    super(undefined);
    Object.assign(this, { nodes, flavored, exact, count });
    this.apply();
  }

  apply() {
    const written = queuesOf(this.nodes, this.flavored);
    this.queues = linked(written);
    this.edit(documentOf(written));
  }

  /** The pods as the model reads them, oldest first. */
  view() {
    return [...this.pods].map(([id, pod]) => {
      const leftAt = Date.parse(pod.metadata.deletionTimestamp);
      const over = isOver(pod) || leftAt + TERMINATING_GRACE_MS <= this.now;
      const { queue, group, size, lone, requests, needs, namespace } = this.work.get(id);
      const { priority, specPriority, preemptible, preempts } = this.work.get(id);
      return {
        id,
        queue,
        group,
        size,
        lone,
        requests,
        needs,
        namespace,
        priority,
        specPriority,
        preemptible,
        preempts,
        state: over ? 'over' : leftAt ? 'leaving' : isGated(pod) ? 'waiting' : 'running',
        flavor: stamp(pod, 'flavor'),
        queuedAt: Date.parse(stamp(pod, 'queued-at')),
        admittedAt: Date.parse(stamp(pod, 'admitted-at')),
      };
    });
  }

  usage(pods = this.view()) {
    return new Usage(
      this.queues,
      pods.filter(({ state }) => state === 'running' || state === 'leaving'),
    );
  }

  next(queueName) {
    const pods = this.view();
    const usage = this.usage(pods);
    return new Waiting(usage, usage.path(queueName).at(-1), pods, this.now).next()?.pods.map(label) ?? [];
  }

  expectNobodyLeftWaiting() {
    const roots = this.queues.filter(({ parent }) => !parent);
    const left = [...this.expected, ...roots.flatMap(({ name }) => this.next(name))];
    ok(left.length === 0, `left waiting: ${left}`);
  }

  /** Owners replace their victims until a round, longer than any backoff or claim, passes with no eviction. */
  expectToComeToRest() {
    let known;
    for (let round = 0; known !== this.evictions.length; round++) {
      ok(round < MOST_ROUNDS, 'evictions never stop');
      known = this.evictions.length;
      this.replaceVictims();
      this.wait('15m');
    }
    this.expectNobodyLeftWaiting();
    ok(this.restart().evictions.length === known, 'overlooked: only a restart found a victim');
  }

  settle() {
    if (!this.queues) return super.settle();
    if (this.watched !== this.engine) this.watchClaims((this.watched = this.engine));
    super.settle();
    if (this.exact) this.expectNobodyLeftWaiting();
    return this;
  }

  /** A claim leaves no mark on a pod, so who holds one is the only thing that the model is told by the engine. */
  watchClaims({ preemption, roster }) {
    const claims = () =>
      [...roster.groups.values()]
        .filter(({ claim }) => claim)
        .flatMap(({ key, claim: { ask } }) =>
          ask.parts.flatMap(({ cohort, count }, i) =>
            cohort.members.slice(0, count).map(({ pod }) => ({ key, id: idOf(pod), flavor: ask.flavors[i]?.name })),
          ),
        );
    for (const method of ['seekIn', 'resume']) {
      const original = preemption[method].bind(preemption);
      preemption[method] = (books, subject, now, decisions, ...rest) => {
        const [before, { length }] = [claims(), decisions];
        const result = original(books, subject, now, decisions, ...rest);
        for (const decision of decisions.slice(length)) this.claimsAt.set(decision, [before, claims()]);
        return result;
      };
    }
  }

  carryOut(decision) {
    if (decision.kind === 'release') this.judgeRelease(decision);
    if (decision.kind === 'evict') this.judgeEviction(decision);
    return super.carryOut(decision);
  }

  judgeRelease(decision) {
    const id = idOf(decision.pod);
    const pod = { ...this.work.get(id), id, flavor: decision.flavor?.name };
    const usage = this.usage();
    ok(usage.lacks([pod]).length === 0, `over a limit: ${label(pod)} lacks ${usage.lacks([pod])}`);
    this.count(usage.beyondQuota([pod]).length > 0 ? 'borrowed' : 'owned');
    if (pod.flavor) this.count('flavored');
    if (!this.exact) return;
    if (this.expected.length === 0) this.expected = this.next(pod.queue);
    ok(this.expected.includes(label(pod)), `out of order: ${label(pod)}, not ${this.expected.join() || 'nobody'}`);
    this.expected = this.expected.filter((other) => other !== label(pod));
  }

  judgeEviction(decision) {
    const all = this.view();
    const find = (id) => all.find((pod) => pod.id === id);
    const [held, kept] = this.claimsAt
      .get(decision)
      .map((claims) => claims.map(({ id, ...claim }) => ({ ...find(id), ...claim })));
    const pods = kept.filter(({ key }) => key === decision.evictedFor);
    const victims = decision.victims.map(({ pods, rule }) => ({ rule, members: pods.map((pod) => find(idOf(pod))) }));
    const present = this.usage(all).plus(held);
    const before = present.without(({ state }) => state === 'leaving');
    const lost = held.filter(({ key }) => !kept.some((claim) => claim.key === key));
    const after = (taken) =>
      before.without((pod) => lost.includes(pod) || taken.some(({ members }) => members.includes(pod)));
    const objections = (taken) => taken.flatMap((one) => objection(one, pods, before, after(taken), this.now) ?? []);
    const named = (taken) => `${taken.flatMap(({ members }) => members.map(label))} for ${pods.map(label)}`;

    ok(objections(victims).length === 0, `no rule allows it: ${named(victims)}: ${objections(victims)}`);
    ok(after(victims).lacks(pods).length === 0, `evicted in vain: ${named(victims)}`);
    const unclaimed = all.filter(({ id }) => !held.some((claim) => claim.id === id));
    const { recalled } = new Waiting(present, present.path(pods[0].queue).at(-1), unclaimed, this.now);
    // Taking another queue's claim needs a rule too, and a victim may be what keeps the preemptor within that rule.
    const mayBorrow = lost.every(({ queue }) => queue === pods[0].queue);
    for (const victim of victims) {
      const rest = victims.filter((other) => other !== victim);
      const fits = after(rest).lacks(pods, recalled).length === 0;
      const just = objections(rest).length === 0 && (mayBorrow || after(rest).beyondQuota(pods).length === 0);
      ok(!(fits && just), `could have been spared: ${named([victim])}`);
      this.count(victim.rule);
    }
  }

  create(work) {
    const { queue, group, size, lone, namespace, priority, specPriority, preemptible, preempts, needs } = work;
    const id = `${queue}/p${++this.serial}`;
    this.work.set(id, work);
    this.submit(id, work.requests, {
      ...{ namespace, priority, preemptible },
      ...(!lone && { group, groupSize: size }),
      spec: {
        priority: specPriority,
        ...(!preempts && { preemptionPolicy: 'Never' }),
        ...(needs && { nodeSelector: { model: needs } }),
      },
    });
  }

  /** Removes pods with no decision in between. */
  remove(pods) {
    for (const { id } of pods) {
      this.engine.removePod(this.pods.get(id).metadata.uid, this.now);
      this.pods.delete(id);
    }
    this.settle();
  }

  /** Victims go, and their owners create others like them. */
  replaceVictims() {
    const victims = this.view().filter(({ id }) => stamp(this.pods.get(id), 'evicted-for'));
    for (const victim of victims) this.remove([victim]);
    for (const { id, lone, group } of victims) this.create({ ...this.work.get(id), group: lone ? id : group });
  }

  run(step) {
    const pods = this.view();
    const chosen = (among) => among[step.which % among.length];
    const groupOf = ({ group }) => pods.filter((pod) => pod.group === group);
    const running = pods.filter(({ state }) => state === 'running');
    const steps = {
      submit: () => {
        const { size, extra, driver, requests, annotated, specPriority, pinned, polite } = step.work;
        const terms = { priority: annotated ?? specPriority, preemptible: !pinned, preempts: !polite };
        const work = { ...step.work, ...terms, group: `g${this.serial + 1}`, lone: size === 1 && !extra };
        for (let i = 0; i < size + Number(extra); i++)
          this.create({ ...work, requests: driver && size > 1 && i === 0 ? { cpu: 1 } : requests });
      },
      end: () => this.remove(pods.length > 0 ? groupOf(chosen(pods)) : []),
      succeed: () => {
        const pod = chosen(running.filter((each) => groupOf(each).every(({ state }) => state !== 'waiting')));
        if (pod) this.finish(pod.id);
      },
      terminate: () => {
        const pod = chosen(running.filter(({ lone }) => lone));
        if (pod) this.terminate(pod.id);
      },
      replace: () => this.replaceVictims(),
      wait: () => this.wait(step.duration),
      edit: () => {
        const { length } = this.evictions;
        this.nodes = this.nodes.with(step.which, step.node);
        this.apply();
        if (!pods.some(({ state }) => state === 'waiting')) ok(this.evictions.length === length, 'an edit evicted');
      },
      restart: () => this.restart(),
    };
    steps[step.kind]();
    // Time can pass without the engine being woken.
    if (this.exact && step.kind === 'wait') this.expectNobodyLeftWaiting();
  }
}
