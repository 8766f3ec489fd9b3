import assert from 'node:assert/strict';
import fc from 'fast-check';
import { isGated, isOver, nodeOf, parent, queue, stamp, Story } from '../engine.ts';

// Features that are each tested alone, drawn together. The judges read pods and reasons, and nothing inside the engine.

const GPU = 'nvidia.com/gpu';
const upTo = (max, min = 0) => fc.integer({ min, max });
const KINDS = ['batch', 'batch', 'gang', 'service', 'joiner', 'finish', 'hang', 'wait', 'node', 'pause', 'outage'];

const histories = fc.record({
  placement: fc.boolean(),
  users: fc.constantFrom({}, { limit: { [GPU]: 8 } }, { fair: true }, { fair: true, limit: { [GPU]: 8 } }),
  /** How far the webhook's clock is ahead of the leader's. */
  skew: fc.constantFrom(0, 5000, -5000, 360_000),
  steps: fc.array(fc.record({ kind: fc.constantFrom(...KINDS), pick: upTo(99), gpu: fc.constantFrom(1, 1, 2, 4, 8) }), {
    minLength: 4,
    maxLength: 30,
    size: 'max',
  }),
});

const gpusOf = (pod) => Number(pod.spec.containers[0].resources.requests[GPU]);
const isService = (pod) => pod.metadata.ownerReferences?.[0].kind === 'ReplicaSet';
const gangOf = (pod) => stamp(pod, 'group-size') && pod.metadata.labels['podgate.dev/group'];

/** Two siblings own half of two nodes each. A third node comes and goes. */
class Together extends Story {
  paused = false;
  hasSpot = false;
  serial = 0;
  /** Which writes have no known outcome, and do not land. */
  fails: (id: string) => boolean = () => false;
  sentInPause = [];
  #skewed = new WeakSet();

  constructor(readonly drawn) {
    super(undefined);
    this.setPolicy().addNodes(nodeOf('n0', { gpu: 8 }), nodeOf('n1', { gpu: 8 }));
    this.intercept = (id) => {
      const gang = gangOf(this.pods.get(id));
      const isBegun = gang && [...this.pods.values()].some((pod) => gangOf(pod) === gang && !isGated(pod));
      if (this.paused && id.startsWith('a/') && !isBegun) this.sentInPause.push(id);
      return this.fails(id) ? { kind: 'unknown' } : undefined;
    };
    for (const step of drawn.steps) this.run(step);
  }

  setPolicy() {
    const { placement, users } = this.drawn;
    const leaf = (name, paused) => queue(name, { gpu: '50%' }, { parent: 'all', placement, users, paused });
    return this.edit(parent('all', { usageHalfLife: '1d' }), leaf('a', this.paused), leaf('b', false));
  }

  change(id, edit) {
    const pod = this.pods.get(id);
    const queuedAt = Date.parse(stamp(pod, 'queued-at')) + (this.#skewed.has(pod) ? 0 : this.drawn.skew);
    pod.metadata.annotations['podgate.dev/queued-at'] = new Date(queuedAt).toISOString();
    this.#skewed.add(pod);
    return super.change(id, edit);
  }

  batch() {
    return this.running().filter((id) => !isService(this.pods.get(id)));
  }

  run({ kind, pick = 0, gpu = 1 }) {
    const [id, user] = [`${'ab'[pick % 2]}/w${++this.serial}`, `u${pick % 3}`];
    const chosen = this.batch().at(pick % this.batch().length);
    const actions = {
      batch: () => this.submit(id, { gpu }, { user }),
      gang: () => this.submitGroup(id, 2, { gpu }, { user }),
      service: () => this.submit(id, { gpu: 1 }, { user, owner: `web${this.serial}`, ownerKind: 'ReplicaSet' }),
      joiner: () => this.submit(id, { gpu: 1 }, { user: 'grower', group: 'growing' }),
      finish: () => chosen && this.finish(chosen),
      hang: () => chosen && !gangOf(this.pods.get(chosen)) && this.terminate(chosen),
      wait: () => this.wait(pick > 50 ? '11m' : '20s'),
      node: () => {
        this.hasSpot = !this.hasSpot;
        return this.hasSpot ? this.addNodes(nodeOf('spot', { gpu: 8 })) : this.removeNode('spot');
      },
      pause: () => ((this.paused = !this.paused), this.setPolicy()),
      outage: () => (this.fails = this.fails(id) ? () => false : () => true),
    };
    actions[kind]();
  }

  /** Writes work again, and the queue is open. */
  calm() {
    [this.paused, this.fails] = [false, () => false];
    return this.setPolicy().wait('20m');
  }

  /** All the work that can end does, until no more starts. */
  drain() {
    do for (const id of this.batch()) this.finish(id);
    while (this.wait('20m').batch().length > 0);
    return this;
  }

  /** The GPUs that no pod holds, on each node. A pod that hangs holds its own for good. */
  freeOnNodes() {
    const holders = [...this.pods.values()].filter((pod) => !isGated(pod) && !isOver(pod));
    const heldOn = (node) => holders.reduce((sum, pod) => sum + (stamp(pod, 'node') === node ? gpusOf(pod) : 0), 0);
    return ['n0', 'n1', ...(this.hasSpot ? ['spot'] : [])].map((node) => 8 - heldOn(node));
  }
}

/** Promise 7: once all that can end has ended, no quota and no node is still kept for anyone. */
export const nothingKeptInVain = (count) =>
  fc.property(histories, (drawn) => {
    const cluster = new Together(drawn).calm();
    for (const name of ['a', 'b']) cluster.submitGroup(`${name}/large`, 2, { gpu: 8 }).wait('20m');
    for (const name of ['a', 'b']) cluster.submit(`${name}/small`, { gpu: 1 });
    for (const [id, pod] of cluster.drain().pods) {
      if (!isGated(pod)) continue;
      const { reason, figures } = cluster.why(id);
      count(reason);
      assert.notEqual(reason, 'BehindEarlierWork', `${id} waits for work that never runs: ${figures}`);
      if (reason === 'NoRoom' && !gangOf(pod))
        assert.ok(Math.max(...cluster.freeOnNodes()) < gpusOf(pod), `${id} is kept off idle nodes: ${figures}`);
    }
  });

/** Promise 7: a heavy user's pod runs, though a group keeps growing, light users keep coming and nodes come and go. */
export const overdueWorkRuns = (count) =>
  fc.property(histories, (drawn) => {
    const cluster = new Together(drawn).calm().drain();
    cluster.submit('a/past', { gpu: 2 }, { user: 'heavy' }).wait('5h').drain();
    const fill = () => {
      for (let i = 0; i < 4; i++) cluster.run({ kind: 'joiner' });
      cluster.submit(`a/light${++cluster.serial}`, { gpu: 4 }, { user: `light${cluster.serial}` });
    };
    for (let i = 0; i < 3; i++) fill();
    cluster.submit('a/marked', { gpu: 8 }, { user: 'heavy' });
    for (let round = 0; isGated(cluster.pods.get('a/marked')); round++) {
      if (cluster.why('a/marked').reason === 'BlockedByServices') return void count('BlockedByServices');
      assert.ok(round < 25, `an endless wait: ${JSON.stringify(cluster.why('a/marked'))}`);
      fill();
      cluster.wait('5m').run({ kind: 'node' });
      for (const id of cluster.batch().slice(0, 3)) cluster.finish(id);
      count('waited');
    }
  });

/** Whatever is in doubt, a paused queue sends only the rest of a gang that has begun. */
export const pausesHold = (count) =>
  fc.property(histories, (drawn) => {
    const cluster = new Together(drawn);
    cluster.fails = () => true;
    cluster.submit('a/last', { gpu: 1 });
    if (!cluster.paused) cluster.run({ kind: 'pause' });
    if (cluster.writes.includes('release a/last')) count('inDoubt');
    cluster.fails = () => false;
    assert.deepEqual(cluster.wait('5m').sentInPause, []);
  });

/** Whatever the clocks say, a new leader finishes a gang that borrows, though the owner of that quota wants it. */
export const cutShortGangsFinish = (count) =>
  fc.property(histories, (drawn) => {
    const cluster = new Together(drawn).calm().drain();
    cluster.fails = (id) => id !== 'a/cut-0';
    for (let i = 0; i < 4; i++)
      cluster.submit(`a/cut-${i}`, { gpu: 3 + Number(cluster.hasSpot) }, { group: 'cut', groupSize: 4 });
    if (isGated(cluster.pods.get('a/cut-0'))) return;
    count(drawn.skew > 0 ? 'skewed' : 'level');
    cluster.submit('b/owner', { gpu: 8 }).fails = () => false;
    assert.equal(
      cluster
        .restart()
        .running()
        .filter((id) => id.startsWith('a/cut')).length,
      4,
      'a half gang',
    );
  });
