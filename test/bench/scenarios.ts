import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../server/kube/client.ts';
import { cpuMs, timeMs, writesSoFar } from './meters.ts';
import { atLeast, atMost, median, ofRatio, type Report } from './report.ts';
import { creators, Run } from './run.ts';
import { quotas, type Side } from './side.ts';

export interface Stage {
  client: KubeClient;
  kubeconfig: string;
  subject: Side;
  floor: Side;
  /** The floor under a guard whose one condition is `false`: what any guard costs before it has decided anything. */
  idleFloor?: Side;
  /** Known only for a control plane that the benchmark started. */
  apiServerPid?: () => number;
}

export interface Settings {
  rounds: number;
  /** A number of pods, after --scale. */
  sized: (pods: number) => number;
  report: Report;
}

/** Status and Events are written a little after the release that they tell of. */
export const lateWritesMs = 1500;
const groupsATurn = 4;

/** Which side goes first changes every round, so that a drift in the machine's speed favours neither. */
export async function alternate<T>(stage: Stage, rounds: number, turn: (side: Side) => Promise<T>) {
  const { subject, floor } = stage;
  const results = new Map<Side, T[]>([floor, subject].map((side) => [side, []]));
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 ? [subject, floor] : [floor, subject]) {
      // Webhooks that were just put back have their conditions compiled at the first pod, which no turn should pay for.
      await warm(stage, side, creators);
      results.get(side).push(await turn(side));
    }
  }
  return (pick: (result: T) => number = Number) => ({
    samples: results.get(subject).map(pick),
    base: { name: floor.name, samples: results.get(floor).map(pick) },
  });
}

const cpuOf = (pid?: () => number) => (pid ? cpuMs(pid()) : NaN);

export const burstOf = (run: Run, pods: number) => Promise.all([run.create(pods), run.untilReleased(pods)]);

const warm = ({ client }: Stage, side: Side, pods: number) =>
  Run.of(client, side, { queue: 'wide' }, (run) => burstOf(run, pods));

export async function warmUp(stage: Stage, { sized }: Settings) {
  for (const side of [stage.floor, stage.subject]) await warm(stage, side, sized(1000));
}

async function burst(stage: Stage, { rounds, sized, report }: Settings) {
  const pods = sized(1000);
  const compare = await alternate(stage, rounds, (side) =>
    Run.of(stage.client, side, { queue: 'wide' }, async (run) => {
      const before = { writes: await writesSoFar(stage.kubeconfig), cpu: cpuOf(side.pid) };
      const ms = await timeMs(() => burstOf(run, pods));
      await sleep(lateWritesMs);
      const cpu = (cpuOf(side.pid) - before.cpu) / pods;
      const writes = ((await writesSoFar(stage.kubeconfig)) - before.writes - pods) / pods;
      return { rate: (1000 * pods) / ms, cpu, writes };
    }),
  );
  const name = `Burst: ${pods} pods that fit, ${creators} creators`;
  report({ name, unit: 'pods/s', ...compare(({ rate }) => rate), target: ofRatio(atLeast(0.65)) });
  const writes = compare(({ writes }) => writes);
  report({ name: 'Writes a pod in the burst, besides its creation', unit: 'writes', ...writes, target: atMost(1.05) });
  if (!stage.subject.pid) return;
  const { samples } = compare(({ cpu }) => cpu);
  report({ name: 'Own CPU a pod in the burst', unit: 'ms', samples, target: atMost(2.5) });
}

async function drain(stage: Stage, { rounds, sized, report }: Settings) {
  const pods = Math.max(sized(1000), 2 * quotas.narrow);
  const turn = (side: Side) =>
    Run.of(stage.client, side, { queue: 'narrow' }, async (run) => {
      await Promise.all([run.create(pods), run.untilSeen(pods), run.untilReleased(quotas.narrow)]);
      const before = cpuOf(stage.apiServerPid);
      const ms = await timeMs(() => {
        run.endOnRelease();
        return run.untilEnded(pods);
      });
      return { rate: (1000 * pods) / ms, cpu: (cpuOf(stage.apiServerPid) - before) / pods };
    });
  const compare = await alternate(stage, rounds, turn);
  const name = `Drain: ${pods} pods behind ${quotas.narrow} slots`;
  report({ name, unit: 'pods/s', ...compare(({ rate }) => rate), target: ofRatio(atLeast(0.85)) });
  if (stage.apiServerPid)
    report({ name: "The API server's CPU a pod in the drain", unit: 'ms', ...compare(({ cpu }) => cpu) });
  if (!stage.idleFloor) return;
  const idle = await alternate({ ...stage, subject: stage.idleFloor }, rounds, turn);
  report({ name: "The floor's drain under a guard that does nothing", unit: 'pods/s', ...idle(({ rate }) => rate) });
  report({ name: "The API server's CPU a pod under that guard", unit: 'ms', ...idle(({ cpu }) => cpu) });
}

async function single(stage: Stage, { rounds, sized, report }: Settings) {
  const compare = await alternate(stage, rounds, (side) =>
    Run.of(stage.client, side, { queue: 'wide' }, async (run) => {
      const times: number[] = [];
      for (let count = 1; count <= sized(400); count++) {
        times.push(await timeMs(() => Promise.all([run.create(1), run.untilReleased(count)])));
      }
      return median(times);
    }),
  );
  report({ name: 'One pod at a time, create to release', unit: 'ms', ...compare(), target: ofRatio(atMost(1.8)) });
}

async function group(stage: Stage, { rounds, sized, report }: Settings) {
  const groupSize = sized(256);
  const timeOne = (side: Side) =>
    Run.of(stage.client, side, { queue: 'wide', groupSize }, async (run) => {
      await Promise.all([run.create(groupSize - 1), run.untilSeen(groupSize - 1)]);
      return timeMs(() => Promise.all([run.create(1), run.untilReleased(groupSize)]));
    });
  // One garbage collection in the API server doubles a group's time, so a turn takes the mean of several.
  const compare = await alternate(stage, rounds, async (side) => {
    let total = 0;
    for (let i = 0; i < groupsATurn; i++) total += await timeOne(side);
    return total / groupsATurn;
  });
  const name = `A group of ${groupSize}, last creation to last release`;
  report({ name, unit: 'ms', ...compare(), target: ofRatio(atMost(1.7)) });
}

/** The scenarios that any side can be driven through. */
export const comparisons = { burst, drain, single, group };
