import fc from 'fast-check';
import { isMadeByJob } from '../controllers.ts';
import { nodeOf } from '../engine.ts';
import { InterruptedStory, NODES } from './interruptions-judge.ts';

const which = fc.nat(11);
const rarely = fc.nat(5).map((n) => n === 5);
const step = (kind, weight, fields = {}) => ({
  weight,
  arbitrary: fc.record({ kind: fc.constant(kind), ...fields }, { noNullPrototype: true }),
});

const submission = {
  type: fc.constantFrom('Job', 'Job', 'JobSet', 'PyTorchJob', 'StatefulSet', 'LeaderWorkerSet'),
  size: fc.integer({ min: 1, max: 3 }),
  loose: rarely,
  priority: fc.constantFrom(0, 0, 0, 1, 2),
  limit: fc.constantFrom('none', 'none', 'none', 'fail', 'requeue'),
};

const steps = fc.oneof(
  step('submit', 9, submission),
  step('wait', 9, { duration: fc.constantFrom('1s', '5s', '20s', '45s', '3m', '6m') }),
  step('fail', 3, { which }),
  step('drain', 1, { which }),
  step('succeed', 2, { which }),
  step('cancel', 1, { which }),
  step('suspend', 1, { which }),
  step('evict', 1, { which, most: fc.nat(3) }),
  step('resize', 1, { which, size: submission.size }),
  step('hold', 1, { which }),
  step('prioritize', 1, { which, priority: fc.nat(3) }),
  step('toggleNode', 2, { which }),
  step('removeNode', 1, { which }),
  step('refuse', 1, { which }),
  step('loseWrites', 1, { after: fc.nat(4) }),
  step('failover', 1),
  step('restart', 1),
);

const histories = fc.record(
  {
    quota: fc.integer({ min: 3, max: 6 }),
    placement: fc.boolean(),
    preempts: fc.constantFrom(true, true, false),
    lag: fc.constantFrom(2000, 0, 20_000, 90_000),
    gracePeriod: fc.constantFrom(30_000, 0),
    steps: fc.array(steps, { minLength: 8, maxLength: 40, size: 'max' }),
  },
  { noNullPrototype: true },
);

const nodeNamed = (name) => nodeOf(name, { gpu: 2 });

function submit(story, { type, size, loose, priority, limit }) {
  const isService = type === 'StatefulSet' || type === 'LeaderWorkerSet';
  story.start(
    type,
    `q/w${story.work.size}`,
    size,
    { gpu: 1 },
    {
      gang: !loose && (size > 1 || (type !== 'Job' && type !== 'StatefulSet')),
      priority,
      ...(limit !== 'none' && !isService && { maxRuntime: '4m', ...(limit === 'requeue' && { atLimit: limit }) }),
    },
  );
}

export function play(story, step) {
  const choose = (among, act) => among.length > 0 && act(among[step.which % among.length]);
  const open = [...story.work.values()].filter((work) => !story.hasEnded(work));
  const running = open.filter(({ name }) => story.podsOf(name).some((pod) => story.runs(pod)));
  const node = NODES[step.which % NODES.length];
  const actions = {
    submit: () => submit(story, step),
    wait: () => story.wait(step.duration),
    fail: () => choose(running, ({ name }) => story.end(name, 'Failed', step.which)),
    drain: () => choose(running, ({ name }) => story.drain(name)),
    succeed: () => choose(running.filter(isMadeByJob), ({ name }) => story.end(name, 'Succeeded', step.which)),
    cancel: () => choose(open, ({ name }) => story.cancel(name)),
    suspend: () =>
      choose(open.filter(isMadeByJob), ({ name, manifest }) =>
        story.patch(name, { spec: { suspend: !manifest.spec.suspend } }),
      ),
    evict: () => choose(running.filter(isMadeByJob), ({ name }) => story.evict(name, step.most)),
    resize: () =>
      choose(
        open.filter(({ kind, gang }) => kind === 'LeaderWorkerSet' || (kind === 'StatefulSet' && !gang)),
        ({ name }) => story.resize(name, step.size),
      ),
    hold: () => choose(open, (work) => story.annotate(work.name, 'hold', !story.isHeld(work))),
    prioritize: () => choose(open, ({ name }) => story.annotate(name, 'priority', step.priority)),
    toggleNode: () =>
      story.nodes.has(node) ? story.setReady(node, !story.isReady(node)) : story.addNodes(nodeNamed(node)),
    removeNode: () => story.removeNode(node),
    refuse: () => story.refusing.delete(node) || story.refusing.add(node),
    loseWrites: () => (story.writesLeft = story.writesLeft === Infinity ? step.after : Infinity),
    failover: () => story.failover(),
    restart: () => story.restart(),
  };
  actions[step.kind]();
  story.proceed();
}

/** With every fault mended, whatever runs is ended in turn, until all work has had its turn. */
function comeToRest(story) {
  story.writesLeft = Infinity;
  story.refusing.clear();
  for (const name of NODES) {
    if (!story.nodes.has(name)) story.addNodes(nodeNamed(name));
    story.setReady(name, true);
  }
  const active = () => [...story.work.values()].filter((work) => story.goesOn(work));
  for (const work of active()) if (story.isHeld(work)) story.annotate(work.name, 'hold', false);
  for (story.wait('6m'); active().length > 0; story.wait('3m')) {
    for (const { name } of story.expectRest(active())) story.cancel(name);
  }
  story.wait('20m').expectNothingLeft();
}

export function playAll({ steps, ...setting }, count, Story = InterruptedStory) {
  const story = new Story(setting, count).addNodes(...NODES.map(nodeNamed));
  for (const step of steps) play(story, step);
  comeToRest(story);
}

export const interruptions = (count) => fc.property(histories, (history) => playAll(history, count));
