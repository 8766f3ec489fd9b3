import { ok } from 'node:assert';
import { isGated, isOver, revision, stamp, Story } from '../engine.ts';
import { documentOf, queuesOf, SIDES } from './history.ts';
import { linked, Usage } from './usage.ts';

const TERMINATING_GRACE_MS = 300_000;

/** Plays a drawn history, and says what the cluster holds in the model's terms. It reads no engine for that. */
export class DrawnStory extends Story {
  /** What each pod's owner asked for, by id. */
  work = new Map();
  /** The names of each released pod's queue and its ancestors at the time. */
  releasedIn = new Map();
  sides = {};
  budgets = { allowed: Infinity, known: true };
  serial = 0;

  start({ nodes, flavored, gracePeriod }) {
    Object.assign(this, { nodes, flavored, gracePeriod });
    this.queues = linked(queuesOf(nodes, flavored));
    for (const namespace of ['team', 'other']) this.relabel({ namespace, side: 'both' });
    return this.editNode(0, {});
  }

  editNode(which, fields) {
    this.nodes = this.nodes.with(which, { ...this.nodes[which], ...fields });
    const written = queuesOf(this.nodes, this.flavored);
    this.queues = linked(written);
    return this.edit(documentOf(written));
  }

  relabel({ namespace, side }) {
    this.sides[namespace] = side;
    this.label(namespace, { side });
  }

  mayUse(namespace, { id }) {
    return !SIDES.includes(id) || [id, 'both'].includes(this.sides[namespace]);
  }

  /** A waiting pod's queue follows its label. A released pod's follows the names that it was released under. */
  queueOf(id) {
    const { label, namespace } = this.work.get(id);
    const [name, ...above] = this.releasedIn.get(id) ?? [label];
    const named = this.queues.filter(
      (q) => q.name === name || q.aliases.includes(name) || (name === 'shared' && SIDES.includes(q.id)),
    );
    const ancestors = above.flatMap((one) => this.queues.filter((q) => q.name === one));
    const open = this.releasedIn.has(id) ? this.queues.filter((q) => q.leaf && this.mayUse(namespace, q)) : [];
    const heir = open.find((q) => SIDES.includes(q.id)) ?? open[0];
    return named.find((queue) => this.mayUse(namespace, queue)) ?? named[0] ?? ancestors[0] ?? heir;
  }

  /** The pods as the model reads them, oldest first. */
  modelled() {
    return [...this.pods].map(([id, pod]) => {
      const leftAt = Date.parse(pod.metadata.deletionTimestamp);
      const over = isOver(pod) || leftAt + TERMINATING_GRACE_MS <= this.now || (leftAt && isGated(pod));
      const [work, queue] = [this.work.get(id), this.queueOf(id)];
      return {
        ...work,
        id,
        queue: queue?.name,
        allowed: queue && this.mayUse(work.namespace, queue),
        state: over ? 'over' : leftAt ? 'leaving' : isGated(pod) ? 'waiting' : 'running',
        succeeded: pod.status.phase === 'Succeeded',
        guarded: pod.metadata.labels.app === 'guarded' && work.namespace === 'team',
        groupId: stamp(pod, 'group-id'),
        flavor: stamp(pod, 'flavor'),
        queuedAt: Date.parse(stamp(pod, 'queued-at')),
        admittedAt: Date.parse(stamp(pod, 'admitted-at')),
      };
    });
  }

  usage(pods = this.modelled()) {
    return new Usage(
      this.queues,
      pods.filter(({ state, queue }) => queue && (state === 'running' || state === 'leaving')),
    );
  }

  write(decision) {
    if (decision.kind !== 'release') return super.write(decision);
    const id = `${decision.pod.queue}/${decision.pod.name}`;
    this.releasedIn.set(
      id,
      this.queueOf(id).path.map(({ name }) => name),
    );
    // It starts at once, so that a disruption budget protects it.
    this.pods.get(id).status.phase = 'Running';
    return super.write(decision);
  }

  create(work) {
    const { label, group, size, lone, namespace, priority, specPriority, preemptible, preempts, needs } = work;
    const id = `${label}/p${++this.serial}`;
    const deployed = work.revision && revision(work.revision);
    this.work.set(id, work);
    this.submit(id, work.requests, {
      ...{ namespace, priority, preemptible, ...deployed },
      labels: { ...deployed?.labels, app: work.app ?? 'free' },
      ...(!lone && { group, groupSize: size }),
      ...(work.reserve && { reserve: `cpu=${work.reserve}` }),
      spec: {
        priority: specPriority,
        ...(!preempts && { preemptionPolicy: 'Never' }),
        ...(needs && { nodeSelector: { model: needs } }),
      },
    });
  }

  submitWork({ work: drawn, more = {} }) {
    const { size, extra, driver, requests, annotated, specPriority, pinned, polite } = drawn;
    const lone = size === 1 && !extra;
    const work = {
      ...drawn,
      ...{ priority: annotated ?? specPriority, preemptible: !pinned, preempts: !polite, lone, app: more.app },
      label: more.shared ? 'shared' : this.queues.find(({ id }) => id === drawn.queue).name,
      group: `g${this.serial + 1}`,
      revision: more.revision,
    };
    for (let i = 0; i < size + Number(extra); i++) {
      const leads = !lone && i === 0;
      this.create({
        ...work,
        reserve: leads ? more.reserve : undefined,
        requests: leads && (more.reserve || (driver && size > 1)) ? { cpu: 1 } : requests,
      });
    }
  }

  /** Removes pods with no decision in between. */
  remove(pods) {
    for (const { id } of pods) {
      const { uid } = this.pods.get(id).metadata;
      this.pods.delete(id);
      this.show(uid);
    }
    this.settle();
  }

  /** Victims go, and their owners create others like them. */
  replaceVictims() {
    const victims = this.modelled().filter(({ id }) => stamp(this.pods.get(id), 'evicted-for'));
    for (const victim of victims) this.remove([victim]);
    for (const { id, lone, group } of victims) this.create({ ...this.work.get(id), group: lone ? id : group });
  }

  run(step) {
    const pods = this.modelled();
    const chosen = (among) => among.slice(step.which % among.length).slice(0, 1);
    const groupOf = ({ group }) => pods.filter((pod) => pod.group === group);
    const running = pods.filter(({ state }) => state === 'running');
    const node = this.nodes[step.which];
    const less = (bounds) => ({ ...bounds, quota: bounds.quota && bounds.quota - 1 });
    const steps = {
      submit: () => this.submitWork(step),
      deploy: () => {
        const { queue, revision, cpu, replicas } = step;
        const work = {
          ...step.work,
          queue,
          requests: { cpu },
          namespace: 'team',
          size: 1,
          extra: false,
          pinned: false,
        };
        for (let i = 0; i < replicas; i++) this.submitWork({ work, more: { revision } });
      },
      end: () => this.remove(chosen(pods).flatMap(groupOf)),
      succeed: () =>
        chosen(running.filter((each) => groupOf(each).every(({ state }) => state !== 'waiting'))).forEach(({ id }) =>
          this.finish(id),
        ),
      fail: () => chosen(running).forEach(({ id }) => this.fail(id)),
      terminate: () => chosen(running.filter(({ lone }) => lone)).forEach(({ id }) => this.terminate(id)),
      unlabel: () =>
        chosen(running.filter(({ guarded }) => guarded)).forEach(({ id }) =>
          this.change(id, (pod) => delete pod.metadata.labels.app),
        ),
      replace: () => this.replaceVictims(),
      wait: () => this.wait(step.duration),
      edit: () => {
        const { length } = this.evictions;
        this.editNode(step.which, step.node);
        if (!pods.some(({ state }) => state === 'waiting')) ok(this.evictions.length === length, 'an edit evicted');
      },
      rename: () => {
        const old = queuesOf(this.nodes, this.flavored)
          .filter(({ leaf }) => leaf)
          .at(step.which - this.nodes.length);
        this.editNode(step.which, { renamed: `${old.name}x`, aliases: step.alias ? [...old.aliases, old.name] : [] });
      },
      move: () => this.editNode(step.which, { place: step.place }),
      lower: () => this.editNode(step.which, { cpu: less(node.cpu), gpu: node.gpu.map(less) }),
      pause: () => this.editNode(step.which, { paused: !node.paused }),
      relabel: () => this.relabel(step),
      budget: () => {
        const { allowed, known } = step;
        this.budgets.allowed = allowed;
        this.set({
          kind: 'disruptionBudget',
          budget: { uid: 'b', namespace: 'team', selector: { matchLabels: { app: 'guarded' } }, allowed },
        });
        this.budgets.known = known;
        this.set({ kind: 'disruptionBudgetsKnown', known });
      },
      restart: () => this.restart(),
      // A follower has the same books as the leader, and none of its decisions.
      failover: () => this.apply({ kind: 'newTerm' }).settle(),
    };
    steps[step.kind]();
  }
}
