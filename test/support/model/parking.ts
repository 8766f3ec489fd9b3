import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import fc from 'fast-check';
import { isLive } from '../controllers.ts';
import { idOf, isGated, isOver, nodeOf, policyOf, queue } from '../engine.ts';
import { ParkingStory } from '../parking-story.ts';

const QUOTA = 4;
/** podgate counts 15 minutes from a release, which it may have repeated for two before it landed. */
const HALF_STARTED_MS = 13 * 60_000;
const plain = (fields) => fc.record(fields, { noNullPrototype: true });
const step = (kind, weight, fields = {}) => ({
  weight,
  arbitrary: plain({ kind: fc.constant(kind), which: fc.nat(11), ...fields }),
});

const histories = plain({
  maxWaitingPods: fc.constantFrom(0, 1, 3),
  placement: fc.boolean(),
  preempts: fc.boolean(),
  lag: fc.constantFrom(0, 2000, 20_000, 90_000),
  steps: fc.array(
    fc.oneof(
      step('submit', 12, {
        type: fc.constantFrom('Job', 'Job', 'JobSet', 'PyTorchJob'),
        size: fc.integer({ min: 1, max: QUOTA }),
        gang: fc.constantFrom(true, true, false),
        priority: fc.constantFrom(0, 0, 0, 1),
        follows: fc.constantFrom(false, false, false, true),
      }),
      step('wait', 5, { duration: fc.constantFrom('1s', '10s', '70s', '11m') }),
      step('succeed', 6),
      ...['cancel', 'hold', 'resume', 'loseWrites', 'failover', 'restart'].map((kind) => step(kind, 1)),
    ),
    { minLength: 10, maxLength: 40, size: 'max' },
  ),
});

/** Each pod has one GPU. */
class JudgedStory extends ParkingStory {
  /** By UID, when its release was stored. */
  #landedAt = new Map();

  constructor({ maxWaitingPods, placement, preempts, lag }, count) {
    super(
      policyOf(
        queue(
          'q',
          { gpu: placement ? 99 : QUOTA },
          { maxWaitingPods, placement, preemption: { lowerPriority: preempts } },
        ),
      ),
    );
    Object.assign(this, { lag, count }).addNodes(nodeOf('a', { gpu: 2 }), nodeOf('b', { gpu: 2 }));
  }

  get open() {
    return [...this.work.values()].filter((work) => !this.hasEnded(work));
  }

  get running() {
    return this.open.filter(({ name }) => this.podsOf(name).some((pod) => isLive(pod) && !isGated(pod)));
  }

  write(decision) {
    const failure = super.write(decision);
    if (failure) return failure;
    this.count(decision.kind);
    if (decision.kind === 'evict') this.#judgeEviction(decision);
    if (decision.kind !== 'release') return undefined;
    this.#landedAt.set(decision.pod.uid, this.now);
    ok([...this.pods.values()].filter((pod) => !isGated(pod) && !isOver(pod)).length <= QUOTA, 'over quota');
    const { name, awaited } = this.workOf(this.pods.get(idOf(decision.pod)));
    ok(!awaited || awaited.done.size === awaited.size, `${name} started before ${awaited?.name} had succeeded`);
    return undefined;
  }

  /** It is for a real pod, or else lost writes have left a gang half started for too long. */
  #judgeEviction({ evictedFor, victims }) {
    const hasRunLong = ({ uid }) => this.now >= this.#landedAt.get(uid) + HALF_STARTED_MS;
    if (evictedFor === 'startTimeout') ok(victims[0].pods.some(hasRunLong), 'it evicted a gang that had just started');
    else
      ok(
        [...this.pods.values()].some(({ metadata }) => metadata.uid === evictedFor),
        'it evicted for no pod',
      );
  }

  /** Parked work has a reason, and is not left parked beside enough idle quota. */
  judgeParked() {
    const { answers } = this;
    for (const work of this.open.filter(
      (one) => this.isParked(one) && !this.isActive(one) && this.writesLeft === Infinity,
    )) {
      const { reason, figures } = this.answerFor(work.name, answers);
      this.count(reason);
      const isBeingResumed = this.view.groups.members.get(`${work.uid}/0`)?.pod.standIn.isParked !== true;
      ok(reason !== 'Unknown' || isBeingResumed, `${work.name} is parked with no reason: ${figures}`);
      const fits = (work.gang ? work.size : 1) + Number(this.used('q', 'nvidia.com/gpu')) <= QUOTA;
      ok(reason !== 'QuotaFull' || !fits || this.terminating().length > 0, `${work.name} fits its quota`);
    }
  }
}

function play(story, step) {
  const choose = (among, act) => among.length > 0 && act(among[step.which % among.length]);
  const parked = story.open.filter((work) => story.isParked(work));
  const actions = {
    submit() {
      const [{ type, size, gang, priority }, name] = [step, `w${story.work.size}`];
      const awaited = step.follows && choose(story.open, (work) => work);
      const after = awaited ? `${awaited.kind}/${awaited.name}` : undefined;
      story.start(type, `q/${name}`, size, { gpu: 1 }, { gang: gang && (size > 1 || type !== 'Job'), priority, after });
      story.work.get(name).awaited = awaited;
    },
    wait: () => story.wait(step.duration),
    succeed: () => choose(story.running, ({ name }) => story.end(name, 'Succeeded', step.which)),
    cancel: () => choose(story.open, ({ name }) => story.cancel(name)),
    hold: () => choose(parked, ({ name }) => story.annotate(name, 'hold', true)),
    resume: () =>
      choose(
        parked.filter(({ kind }) => kind !== 'PyTorchJob'),
        ({ name }) => story.patch(name, { spec: { suspend: false } }),
      ),
    loseWrites: () => (story.writesLeft = story.writesLeft === Infinity ? step.which % 4 : Infinity),
    failover: () => story.failover(),
    restart: () => story.restart(),
  };
  actions[step.kind]();
  story.proceed().judgeParked();
}

/** With every fault mended, whatever runs is ended in turn. Nothing may be left parked, or kept. */
function comeToRest(story) {
  story.writesLeft = Infinity;
  for (const work of story.open) {
    work.awaited = undefined;
    story.annotate(work.name, 'hold', false).annotate(work.name, 'after', '');
  }
  for (story.wait('8m'); story.open.length > 0; story.wait('3m')) {
    ok(story.running.length > 0, `nothing runs, and ${story.parked} are parked`);
    for (const { name } of story.running) story.cancel(name);
  }
  strictEqual(story.wait('20m').used('q', 'nvidia.com/gpu'), '0');
  for (const { name } of story.work.values()) story.cancel(name);
  const { members, byKey, workloads } = story.wait('20m').view.groups;
  deepStrictEqual([members.size, byKey.size, workloads.inUse.size, workloads.dependencies.unmet.size], [0, 0, 0, 0]);
}

export const parkedWork = (count) =>
  fc.property(histories, ({ steps, ...setting }) => {
    const story = new JudgedStory(setting, count);
    for (const one of steps) play(story, one);
    comeToRest(story);
  });
