import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { pino } from 'pino';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { HistoryKeeper } from '../../server/controller/report/history.ts';
import { runPodgate } from '../support/command.ts';
import { runNumbered } from '../support/records.ts';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { timeMs } from './meters.ts';
import { atMost, median, ofRatio } from './report.ts';
import type { Settings } from './scenarios.ts';

const [node, main] = builtPodgate;
const policy = join(packageRoot, 'deploy', 'examples', 'policies', 'gpu-research.yaml');
const commands = { 'podgate --help': [main, '--help'], 'podgate policy check': [main, 'policy', 'check', policy] };

/** Settings such as NODE_EXTRA_CA_CERTS slow every start of Node.js, which would flatter the ratio. */
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('NODE_')));

async function startMs(args: string[], starts: number) {
  const times: number[] = [];
  while (times.length < starts) times.push(await timeMs(() => execFileSync(node, args, { stdio: 'pipe', env })));
  return median(times);
}

/** `podgate history` over a full record. */
export async function historyRow({ plane, client }, { rounds, sized, report }: Settings) {
  const keeper = new HistoryKeeper(
    { client, namespace: podgateNamespace, log: pino({ level: 'silent' }) },
    () => true,
    () => false,
  );
  for (let i = 0; i < sized(10_000); i++) keeper.add(runNumbered(i), false);
  await keeper.save(() => true);
  const samples: number[] = [];
  while (samples.length < rounds) samples.push(await timeMs(() => runPodgate(plane, ['history'])));
  report({ name: `podgate history, ${sized(10_000)} runs`, unit: 'ms', samples, target: atMost(1000) });
}

export async function startUp({ rounds, sized, report }: Settings) {
  for (const [name, args] of Object.entries(commands)) {
    const samples: number[] = [];
    const base = { name: 'node -e 0', samples: [] };
    while (samples.length < rounds) {
      base.samples.push(await startMs(['-e', '0'], sized(5)));
      samples.push(await startMs(args, sized(5)));
    }
    report({ name, unit: 'ms', samples, base, target: ofRatio(atMost(4)) });
  }
}
