import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { resolve } from 'node:path';
import { runInForeground } from '../../deploy/sandbox/foreground.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { startJobController } from '../support/job-controller.ts';
import { backlog } from './backlog.ts';
import { historyRow, startUp } from './commands.ts';
import { engineRows } from './engine-rows.ts';
import { evictions } from './evictions.ts';
import { deepBacklog, jobDrain, parkedBacklog } from './jobs.ts';
import { stageKueue } from './kueue.ts';
import { largest } from './largest.ts';
import { readOptions } from './options.ts';
import { placedBurst } from './placed-burst.ts';
import { stagePodgate } from './podgate.ts';
import { profileBurst, profilerFlags, topOfProfile } from './profile.ts';
import { queues } from './queues.ts';
import { replay } from './replay.ts';
import { rowOf, tableHead, tableLine, type Row } from './report.ts';
import { comparisons, warmUp, type Settings } from './scenarios.ts';
import { image } from './shipped.ts';

const { only, rounds, scale, json, profile, kubeconfig } = readOptions();
const subject = kubeconfig ? 'Kueue' : 'podgate';
const machine = {
  cores: availableParallelism(),
  cpu: cpus()[0]?.model,
  node: process.version,
  serverNode: `v${image.nodeVersion}`,
};
const results = { subject, rounds, scale, machine, kubernetes: undefined, rows: new Array<Row>() };
const save = () => json && writeFileSync(json, `${JSON.stringify(results, undefined, 2)}\n`);

const settings: Settings = {
  rounds,
  sized: (pods) => Math.max(2, Math.round(pods * scale)),
  report(measurement) {
    // The targets are podgate's.
    const row = rowOf(kubeconfig ? { ...measurement, target: undefined } : measurement);
    results.rows.push(row);
    console.log(tableLine(row));
    save();
  },
};

await runInForeground(async (workspace) => {
  // A path that cannot be written fails now, not after minutes.
  save();
  if (profile) mkdirSync(profile, { recursive: true });
  const profileFile = profile && resolve(profile, 'burst.cpuprofile');
  console.log(
    `${machine.cores} cores, Node.js ${machine.node}, the server on ${machine.serverNode}, rounds: ${rounds}, scale: ${scale}\n`,
  );
  console.log(tableHead(subject));

  const chosen = Object.entries(comparisons).filter(([name]) => only.includes(name));
  if (
    chosen.length > 0 ||
    profile ||
    only.includes('placement') ||
    only.includes('queues') ||
    only.includes('backlog')
  ) {
    const stage = kubeconfig
      ? await stageKueue(workspace, kubeconfig)
      : await stagePodgate(workspace, profileFile && profilerFlags(profileFile));
    results.kubernetes = (await stage.client.get('/version')).gitVersion;
    await warmUp(stage, settings);
    for (const [, scenario] of chosen) await scenario(stage, settings);
    if (profile) await profileBurst(stage, settings.sized(1000));
    if (only.includes('placement')) await placedBurst(stage, settings);
    if (only.includes('queues')) await queues(stage, settings);
    if (only.includes('backlog')) await backlog(stage, settings);
  }
  // The rest should not share the cores with that cluster.
  await workspace.close();
  const ofJobs = Object.entries({ jobs: deepBacklog, 'job-drain': jobDrain, parked: parkedBacklog });
  for (const [, scenario] of ofJobs.filter(([name]) => only.includes(name))) {
    const own = new Workspace();
    const stage = kubeconfig ? await stageKueue(own, kubeconfig) : await stagePodgate(own);
    if ('plane' in stage) await startJobController(stage.plane);
    await scenario(stage, settings).finally(() => own.close());
  }
  if (only.includes('largest')) {
    const own = new Workspace();
    await largest(await stagePodgate(own), settings).finally(() => own.close());
  }
  if (only.includes('history')) {
    const own = new Workspace();
    await historyRow(await stagePodgate(own), settings).finally(() => own.close());
  }
  if (only.includes('replay')) await replay(settings);
  if (only.includes('evictions')) await evictions(settings);
  if (only.includes('commands')) await startUp(settings);
  if (only.includes('nodes')) (await import('./nodes.ts')).nodeRows(settings);
  if (only.includes('stalls')) (await import('./stalls.ts')).stallRows(settings);
  if (only.includes('engine')) await engineRows(settings);
  if (only.includes('sharing')) (await import('./sharing.ts')).sharingRows(settings);
  if (profileFile) console.log(`\n${topOfProfile(profileFile)}`);
});
