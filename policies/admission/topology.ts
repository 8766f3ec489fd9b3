import { levelsOf, type Policy, type QueuePolicy } from '../config/policy.ts';
import { listOf, quote, Refusal } from '../errors.ts';
import { PREFER_TOPOLOGY, REQUIRE_TOPOLOGY, SLICES } from '../keys.ts';
import type { Labels } from '../pods/selector.ts';
import { parseSlices, type Slice } from '../pods/slices.ts';
import type { Workload } from '../workloads/fields.ts';
import { sizeOf } from '../workloads/kind.ts';
import { countableGangsOf, templatesOf } from '../workloads/kinds.ts';
import { KUEUE_TOPOLOGY } from './kueue.ts';
import { podSpecOf } from '../workloads/template-pod.ts';

/** Refuses a level that the queue's nodes do not have, and slices that do not nest. */
export function checkTopology(annotations: Labels, queue: QueuePolicy | undefined, policy: Policy | undefined): void {
  for (const key of [REQUIRE_TOPOLOGY, PREFER_TOPOLOGY, SLICES]) {
    const text = annotations[key]?.trim();
    const slices = key === SLICES && text !== undefined ? parseSlices(text) : [];
    if (text === undefined || !queue || !policy) continue;
    if (!queue.placement)
      throw new Refusal(
        'InvalidValue',
        `${key} needs a queue with placement, and ${quote(queue.name)} has none. Remove it, or ask an operator to set placement: true.`,
      );
    const levels = levelsOf(policy, queue);
    const written = KUEUE_TOPOLOGY.get(key)?.find((kueues) => annotations[kueues] === annotations[key]) ?? key;
    const unknown = (key === SLICES ? slices.map(({ level }) => level) : [text]).find(
      (level) => !levels.includes(level),
    );
    if (unknown !== undefined)
      throw new Refusal(
        'InvalidValue',
        `${written} ${key === SLICES ? 'names' : 'is'} ${quote(unknown)}, which is no level of the policy. Write one of ${listOf(levels)}.`,
      );
    checkNesting(slices, levels);
  }
}

function checkNesting(slices: readonly Slice[], levels: readonly string[]): void {
  for (const [i, { level, size }] of slices.entries()) {
    const larger = slices[i - 1];
    if (larger && larger.size > size && levels.indexOf(larger.level) > levels.indexOf(level))
      throw new Refusal(
        'InvalidValue',
        `${SLICES} puts ${larger.size} pods in one ${larger.level}, and only ${size} in the wider ${level}. Give the wider level the larger size.`,
      );
  }
}

/** Refuses a size that does not divide a template's pods, with those of its gang's other templates that ask for the same. */
export function checkSliceSizes(workload: Workload, path: string, text: string | undefined): void {
  if (text === undefined) return;
  const asks = new Map(templatesOf(workload).map((one) => [one.path, JSON.stringify(podSpecOf(one.value))]));
  for (const { members } of countableGangsOf(workload)) {
    const { count = 0 } = members.find((member) => member.path === path) ?? {};
    const alike = sizeOf({ members: members.filter((member) => asks.get(member.path) === asks.get(path)) });
    const isUneven = ({ size }: Slice): boolean => count > size && count % size > 0 && alike % size > 0;
    const { size } = parseSlices(text).find(isUneven) ?? {};
    if (size !== undefined)
      throw new Refusal(
        'InvalidValue',
        `${SLICES} has slices of ${size}, which does not divide this ${workload.kind}'s ${count} pods. Change the size or the count.`,
      );
  }
}
