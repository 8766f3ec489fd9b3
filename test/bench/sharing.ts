import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { UNIT } from '../../dist/policies/pods/quantity.js';
import { replay } from '../../dist/tools/simulate/replay.js';
import { summarise } from '../../dist/tools/simulate/summary.js';
import { parent, policyOf, queue } from '../support/engine.ts';
import type { Settings } from './scenarios.ts';

const GPU = 'nvidia.com/gpu';
const [TEAMS, QUOTA, LOAD, JOBS] = [8, 32, 0.75, 6000];
const teams = Array.from({ length: TEAMS }, (_, i) => `team-${i}`);

/** A job's median minutes, its pods and GPUs a pod, how many arrive together, and how much busier one team is than the next. */
const SHAPES = {
  'long jobs': {
    minutes: 120,
    sizes: [
      [1, 1],
      [1, 2],
      [1, 4],
      [1, 8],
    ],
    burst: 1,
    skew: 1,
  },
  sweeps: { minutes: 10, sizes: [[1, 1]], burst: 100, skew: 1 },
  gangs: {
    minutes: 30,
    sizes: [
      [1, 1],
      [1, 1],
      [1, 8],
      [2, 8],
      [4, 8],
    ],
    burst: 1,
    skew: 1,
  },
  'uneven teams': {
    minutes: 20,
    sizes: [
      [1, 1],
      [1, 2],
      [1, 4],
    ],
    burst: 10,
    skew: 1.3,
  },
};

/** Durations are log-normal, and bursts arrive at random, at a rate that fills `LOAD` of all quota. */
function traceOf({ minutes, sizes, burst, skew }, seed: number) {
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  const weights = teams.map((_, i) => skew ** i);
  const sum = (numbers) => numbers.reduce((a, b) => a + b);
  const work = minutes * 60_000 * Math.exp(0.5) * (sum(sizes.map(([pods, gpu]) => pods * gpu)) / sizes.length);
  const jobs = [];
  for (let submit = 0; jobs.length < JOBS;) {
    submit += Math.round((-Math.log(random()) * work * burst) / (LOAD * TEAMS * QUOTA));
    let left = random() * sum(weights);
    const team = teams[weights.findIndex((weight) => (left -= weight) <= 0)];
    for (let i = 0; i < burst; i++) {
      const [size, gpu] = sizes[Math.floor(random() * sizes.length)];
      const requests = new Map([
        ['pods', UNIT],
        [GPU, BigInt(gpu) * UNIT],
      ]);
      const duration = Math.ceil(minutes * 60_000 * Math.exp(normal()));
      jobs.push({ row: jobs.length, queue: team, submit, duration, size, priority: 0, requests });
    }
  }
  return jobs;
}

function policies() {
  const { research, vision } = parse(readFileSync('deploy/examples/policies/fair-teams.yaml', 'utf8')).queues;
  const each = (more) => teams.map((name) => queue(name, { gpu: QUOTA }, more));
  const { preemption, users } = vision;
  return [
    policyOf(...each({})),
    policyOf(parent('all'), ...each({ parent: 'all' })),
    policyOf(parent('all', research), ...each({ parent: 'all', preemption, users })),
  ];
}

/** The recommended policy on seeded traces, one seed a round, against own quota and plain borrowing. */
export function sharingRows({ rounds, report }: Settings) {
  for (const [name, shape] of Object.entries(SHAPES)) {
    const runs = Array.from({ length: rounds }, (_, round) => {
      const jobs = traceOf(shape, 7919 * (round + 1));
      const [own, borrowing, recommended] = policies().map((policy) => summarise(replay(policy, jobs)));
      return { own, borrowing, recommended };
    });
    const row = (unit: string, read) => report({ name: `Sharing: ${name}`, unit, samples: runs.map(read) });
    for (const policy of ['own', 'borrowing', 'recommended'])
      row(`mean wait in s, ${policy}`, (run) => run[policy].total.meanWaitSeconds);
    row('evictions', ({ recommended }) => recommended.total.evictions);
    row('% of GPU time lost', ({ recommended }) => 100 * recommended.total.lostWork[GPU]);
    const waitsLonger = ({ own, recommended }, team) =>
      recommended.queues[team].meanWaitSeconds > own.queues[team].meanWaitSeconds;
    row('teams that wait longer than on their own', (run) => teams.filter((team) => waitsLonger(run, team)).length);
  }
}
