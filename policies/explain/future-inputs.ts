import { places } from '../config/policy.ts';
import type { Input } from '../engine/input.ts';
import type { View } from '../engine/view.ts';
import { STATES } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import { requestsWithShared } from '../pods/devices.ts';
import type { PodRecord } from '../pods/record.ts';
import { isInLine } from '../published/reasons.ts';
import type { Queue } from '../quota/queue.ts';
import type { Stepwise } from '../stepwise.ts';
import { headsFirst, type Lines } from './lines.ts';
import { asResumed, oneByOne } from '../workloads/stand-ins.ts';

/** The roots of the trees whose future can be told, because some of their work has a run limit, or waits for a date. */
export function* treesWithLimits(view: View, lines: Lines): Stepwise<Set<Queue>> {
  const waiting = new Set<Queue>();
  const limited = new Set<Queue | undefined>();
  for (const [queue, { inLine }] of lines) {
    if (queue && inLine.length > 0) waiting.add(queue.root);
    for (const { candidate, parts } of inLine) {
      const awaitsDate = parts.some(({ wait }) => wait?.reason === 'Window' || wait?.reason === 'BudgetSpent');
      if (awaitsDate || (candidate && candidate.limit < Infinity)) limited.add(queue?.root);
    }
    if (queue && inLine.length > 0 && view.calendar?.spansIn(queue.root.policy.name).length) limited.add(queue.root);
    yield;
  }
  for (const { member } of waiting.size > 0 ? view.groups.ends.sorted.take(Infinity) : []) {
    const group = view.groups.groupOf(member);
    limited.add(group && view.queueOf(group, member.pod)?.root);
    yield;
  }
  return new Set([...waiting].filter((root) => limited.has(root) || (limited.size > 0 && sharesNodes(view))));
}

/** Trees share nothing but nodes. */
const sharesNodes = ({ policy }: View): boolean => policy !== undefined && places(policy);

/** A second engine knows no claims and no interrupted pods, so what follows from those is put into the record. */
function standingAlone(pod: PodRecord, age = Infinity): PodRecord {
  if (!pod.devices && age >= pod.queuedAt) return pod;
  const devices = pod.devices && { sources: [], asked: requestsWithShared(pod), stamp: undefined };
  return { ...pod, devices, queuedAt: Math.min(pod.queuedAt, age) };
}

/** All but the pods. */
function* surroundings(
  { cache, groups, budgets, history, namespaces, placements }: View,
  now: number,
): Generator<Input> {
  yield* budgets.inputs();
  if (cache.ranks.timed.length + history.spending.meters.size > 0)
    yield { kind: 'usage', record: history.recordAt(now) };
  for (const { name, labels } of namespaces.values()) yield { kind: 'namespace', name, labels };
  for (const { ref, record } of groups.workloads.inUse.values())
    yield { kind: 'workload', ref, record: record && asResumed(record) };
  const { nodes } = cache.room;
  if (!nodes.known) return;
  for (const [name, { record }] of nodes.byName) yield { kind: 'node', name, node: record };
  for (const [name, volume] of placements.volumes.byName) yield { kind: 'volume', name, volume };
  yield* placements.outsiders.inputs();
  yield { kind: 'nodesKnown', known: true };
}

/**
 * All that a second engine needs, besides the policy, to play the future of these trees. It leaves out the tails of
 * their lines, past `mostPods`. The engine may go on between two steps: a pod that is released meanwhile comes twice.
 */
export function* futureInputs(
  view: View,
  lines: Lines,
  roots: ReadonlySet<Queue>,
  { mostPods, now }: { mostPods: number; now: number },
): Stepwise<Input[]> {
  const { groups } = view;
  const counts = (queue: Queue | undefined): boolean => sharesNodes(view) || (!!queue && roots.has(queue.root));
  const inputs: Input[] = [];
  for (const input of surroundings(view, now)) yield void inputs.push(input);
  const most = inputs.length + mostPods;
  for (const { waiting, place } of headsFirst(lines)) {
    if (inputs.length >= most) break;
    const parts = waiting.parts.filter(({ wait }) => !wait || (place !== undefined && isInLine(wait.reason)));
    for (const { pod } of counts(waiting.queue) ? membersOf(parts.map(({ podSet }) => podSet)) : [])
      for (const one of pod.standIn ? oneByOne(pod, undefined, most - inputs.length) : [pod])
        inputs.push({ kind: 'pod', pod: standingAlone(one, waiting.group.place?.age) });
    yield;
  }
  for (const group of groups.byKey.values()) {
    for (const podSet of group.podSets) {
      const isPod = STATES[podSet.state].present ? podSet.state !== 'vacant' : podSet.state === 'succeeded';
      if (!isPod || !counts(view.queueOf(group, podSet))) continue;
      for (const { pod } of membersOf([podSet])) inputs.push({ kind: 'pod', pod: standingAlone(pod) });
    }
    yield;
  }
  return inputs;
}
