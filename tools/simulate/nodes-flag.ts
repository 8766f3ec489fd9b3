import { usesPercentages } from '../../policies/config/percentages.ts';
import { closesNodes, places, type Policy, type QueuePolicy } from '../../policies/config/policy.ts';
import { listOf, Refusal, counted } from '../../policies/errors.ts';
import type { NodeRecord } from '../../policies/nodes/records.ts';
import { changesFor } from '../../policies/engine/virtual-cluster.ts';
import { leafOf } from './job.ts';
import { readNodes } from './nodes.ts';
import { excessUnder } from './diff/preview.ts';
import type { Trace } from './trace/trace.ts';
import { nameOfFile, readInput } from '../commands/terminal/input.ts';

/** Well under the longest text that Node can hold. */
const MOST_BYTES = 400 * 2 ** 20;

export async function readNodesFile(path: string): Promise<NodeRecord[]> {
  const text = await readInput(path, 'Give --nodes a list of nodes or of pools.', MOST_BYTES);
  return readNodes(text, nameOfFile(path));
}

function gapsIn(nodes: readonly NodeRecord[], { topology, flavors }: Policy, { resources }: Trace): string[] {
  const unoffered = resources.filter(
    (name) => !nodes.some(({ allocatable }) => allocatable.some(([one]) => one === name)),
  );
  const levels = new Set([...topology, ...[...flavors.values()].flatMap((flavor) => flavor.topology ?? [])]);
  const unlabelled = [...levels].filter((level) => !nodes.some(({ labels }) => Object.hasOwn(labels, level)));
  return [
    ...(unoffered.length > 0 ? [`No node offers ${listOf(unoffered)}, so no job that asks for that is placed.`] : []),
    ...(unlabelled.length > 0
      ? [`No node has the label ${listOf(unlabelled)}, so no job with a topology there is placed.`]
      : []),
  ];
}

/** What the user should know of how this policy is simulated. Throws if it cannot be. */
export function notesOnNodes(
  file: string,
  policy: Policy,
  nodes: readonly NodeRecord[] | undefined,
  trace: Trace,
): string[] {
  const placing = places(policy);
  if (!nodes && usesPercentages(policy)) {
    throw new Refusal(
      'InvalidValue',
      `${file} has a quota that is a percentage of the nodes. Give --nodes FILE, with the output of ` +
        '"kubectl get nodes -o json" or a list of pools.',
    );
  }
  if (!nodes && placing)
    return [`${file} has placement, but is simulated on quota alone. Give --nodes to place its jobs.`];
  const unplaced = trace.jobs.find((job) => job.topology && !policy.queues.get(leafOf(job, policy))?.placement);
  const notes = unplaced
    ? [`Under ${file}, topology is not read for queues without placement, as in row ${unplaced.row}.`]
    : [];
  const isPlaced = ({ isLeaf, placement }: QueuePolicy): boolean => !isLeaf || (placement && nodes !== undefined);
  if (closesNodes(policy) && ![...policy.queues.values()].every(isPlaced))
    notes.push(`Under ${file}, a window on nodes is simulated only with --nodes, for queues with placement.`);
  const ahead = policy.windows.filter(({ starts }) => typeof starts === 'number');
  if (ahead.length > 0 && trace.jobs.every(({ submit }) => submit < Date.UTC(2000, 0)))
    notes.push(
      `The windows of ${file} have dates, and the trace counts seconds from 1970. Give its submit times as dates.`,
    );
  if (!nodes) return notes;
  const unusable = nodes.filter(({ unusable }) => unusable).length;
  return [
    ...notes,
    ...(unusable > 0 ? [`Left out as cordoned or not Ready: ${counted(unusable, 'node')}.`] : []),
    ...(placing ? gapsIn(nodes, policy, trace) : [`${file} has no queue with placement, so no job waits for a node.`]),
    ...excessUnder(policy, changesFor(nodes)).map((excess) => `Under ${file}, ${excess}`),
  ];
}
