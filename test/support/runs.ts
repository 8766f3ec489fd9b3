import { expect } from 'vitest';
import { groupId, until, type Cluster, type Team } from './cluster.ts';
import { runPodgate } from './command.ts';

export const gangIn = (team: Team, more = {}) => ({ queue: team.name, gang: 'true', ...more });
export const idsOf = (pods) => [...new Set(pods.map(groupId))];
export const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid).sort();

/** A queue of so many CPUs, in which work of a higher priority preempts. */
export const preempting = (cpu: number, more = {}) => ({
  quota: { cpu },
  preemption: { lowerPriority: true },
  ...more,
});

/** A pod that runs until it is deleted. */
export const endless = (cpu = 1, more = {}) => ({ requests: { cpu }, spec: { restartPolicy: 'Always' }, ...more });

/** Runs a pod that takes `cpu` from whatever has it. Returns the means to end it. */
export async function preempt(team: Team, cpu: number, name = 'urgent') {
  await team.submit(name, endless(cpu, { priority: 100 }));
  await team.untilReleased(name);
  return () => team.delete(name);
}

/** Checks that a Job has counted no pod, and is about to count none. */
export function expectNothingCounted({ succeeded, failed, uncountedTerminatedPods = {}, conditions = [] }) {
  expect({ succeeded, failed, ...uncountedTerminatedPods, conditions }).toEqual({ conditions: [] });
}

/** The row of `podgate list` for this workload, once `holds` is true of it. */
export function untilListed(cluster: Cluster, team: Team, name: string, holds = () => true) {
  return until(async () => {
    const { stdout } = await runPodgate(cluster.plane, ['list', '-n', team.name, '-o', 'json']);
    return JSON.parse(stdout).items.find((row) => row.name === name && holds(row));
  }, `${name} in the list, with ${holds}`);
}
