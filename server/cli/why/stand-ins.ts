import { ensure } from '../../../policies/collections.ts';
import type { Amounts } from '../../../policies/pods/amounts.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import type { Sight } from '../cluster/sight.ts';
import { recordsIn } from '../cluster/workloads.ts';

/** Books for this many pods take a small part of a second. */
const MOST_BOOKED = 1000;

/** The pods to keep books for. */
export interface StandIns {
  readonly pods: readonly PodRecord[];
  /** By UID, the pod among them that waits as this one does. Empty where each stands for itself. */
  readonly twins: ReadonlyMap<string, PodRecord>;
}

function textOf(amounts: Amounts): string {
  let text = '';
  amounts.forEach((amount, resource) => (text += `${resource}=${amount},`));
  return text;
}

/** All that a reason can depend on in books that know no nodes, apart from the pod's age. */
const shapeOf = (pod: PodRecord, terms = ''): string =>
  `${pod.namespace} ${pod.queue} ${pod.user} ${pod.group.kind} ${pod.groupSize} ${pod.priority} ${pod.hold} ` +
  `${pod.preempts} ${pod.preemptible} ${pod.outcome} ${pod.deletedAt} ${pod.gates.join()} ${pod.flavor} ` +
  `${textOf(pod.requests)} ${textOf(pod.reserve)} ${pod.deadline} ${pod.maxRuntime} ${pod.revision?.template} ` +
  `${terms} ${pod.placement?.key} ${pod.devices ? JSON.stringify(pod.devices.sources) : ''}`;

interface Shaped {
  readonly pod: PodRecord;
  readonly shape: number;
}

/** A long backlog is mostly groups that are alike. The oldest stands for them all, and groups that only run are left out. */
export function standInsFor({ pods, context }: Sight): StandIns {
  const twins = new Map<string, PodRecord>();
  if (pods.length <= MOST_BOOKED) return { pods, twins };
  const terms = new Map<string | undefined, string>();
  for (const { ref, gang, priority, hold } of recordsIn(context))
    terms.set(ref.key, [gang?.finished, priority, hold].join());
  const shapes = new Map<string, number>();
  const groups = new Map<string, Shaped[]>();
  for (const pod of pods.toSorted((a, b) => a.queuedAt - b.queuedAt)) {
    const shape = ensure(shapes, shapeOf(pod, terms.get(pod.workloadRef?.key)), () => shapes.size);
    ensure(groups, pod.group.key, () => []).push({ pod, shape });
  }
  const oldest = new Map<string, Shaped[]>();
  for (const members of groups.values()) {
    if (!members.some(({ pod }) => pod.gated)) continue;
    members.sort((a, b) => a.shape - b.shape);
    const alike = ensure(oldest, members.map(({ shape }) => shape).join(), () => members);
    members.forEach(({ pod }, index) => twins.set(pod.uid, alike[index]?.pod ?? pod));
  }
  return { pods: [...oldest.values()].flatMap((members) => members.map(({ pod }) => pod)), twins };
}
