import { GATE, QUEUE } from '../keys.ts';
import type { PodSpec, PriorityClass } from '../kubernetes.ts';
import { loneGroup } from '../pods/identity.ts';
import type { Parts } from '../pods/parts.ts';
import { countOf, type PodRecord } from '../pods/record.ts';
import { readTerms } from '../pods/terms.ts';
import type { FirstPods } from './first-pods.ts';
import { recordOf } from './pod-record.ts';
import { isParked, type WorkloadRecord } from './record.ts';

/** What a PriorityClass gives to a pod. */
export type PodPriority = Pick<PodSpec, 'priority' | 'preemptionPolicy'>;

/** What admission adds to a pod, and its template lacks. */
export interface Defaults {
  readonly queue?: string | undefined;
  /** By the name of a class. The cluster's default is under the empty name. */
  readonly priorities?: ReadonlyMap<string, PodPriority>;
}

export function prioritiesOf(classes: Iterable<PriorityClass>): Map<string, PodPriority> {
  const priorities = new Map<string, PodPriority>();
  for (const { metadata, value: priority, preemptionPolicy, globalDefault } of classes)
    for (const name of [metadata?.name ?? [], globalDefault ? '' : []].flat())
      priorities.set(name, { priority, preemptionPolicy });
  return priorities;
}

/** Most GPU clusters let a pod tolerate the taint of a resource that it requests. A RuntimeClass can add any toleration. */
function tolerationsOf({
  containers,
  initContainers = [],
  tolerations = [],
  runtimeClassName,
}: PodSpec): PodSpec['tolerations'] {
  if (runtimeClassName) return [{ operator: 'Exists', effect: 'NoSchedule' }, ...tolerations];
  const requested = [...containers, ...initContainers].flatMap(({ resources }) =>
    Object.keys(resources?.requests ?? {}),
  );
  const extended = [...new Set(requested)].filter((name) => name.includes('/'));
  return [...tolerations, ...extended.map((key) => ({ key, operator: 'Exists', effect: 'NoSchedule' }))];
}

/** One record for each template, however many pods that makes. */
export function standInsOf(
  { ref, user = '', submittedAt }: Pick<WorkloadRecord, 'ref' | 'user' | 'submittedAt'>,
  { owner, templates, hasDeadline, queuedAt = submittedAt }: FirstPods,
  { queue = '', priorities }: Defaults = {},
  parts?: Parts,
): PodRecord[] {
  const { namespace, name } = ref;
  return templates.map(({ metadata: { labels, annotations = {} }, spec, count }, index) => {
    const pod = recordOf(
      {
        metadata: { namespace, name, uid: `${owner.uid}/${index}`, labels: { [QUEUE]: queue, ...labels }, annotations },
        spec: {
          ...spec,
          ...priorities?.get(spec.priorityClassName ?? ''),
          tolerations: tolerationsOf(spec),
          schedulingGates: [{ name: GATE }],
        },
      },
      parts,
    );
    const { groupSize, reserve } = readTerms(annotations, true);
    const key = `${namespace}/${pod.queue}/parked/${owner.uid}`;
    const group =
      groupSize > 1 || reserve.size > 0 ? { kind: 'owned' as const, key } : loneGroup(namespace, pod.queue, pod.uid);
    const standIn = { count, isParked: true, hasDeadline };
    return { ...pod, group, groupSize, owner, user, workload: ref, workloadRef: ref, queuedAt, standIn };
  });
}

/** A record for each pod that one stands for, up to `most`. The first keeps its UID. */
export function oneByOne(pod: PodRecord, standIn: PodRecord['standIn'], most = Infinity): PodRecord[] {
  return Array.from({ length: Math.min(countOf(pod), most) }, (_, index) => {
    const uid = index === 0 ? pod.uid : `${pod.uid}.${index}`;
    const group = pod.group.kind === 'lone' ? loneGroup(pod.namespace, pod.queue, uid) : pod.group;
    return { ...pod, uid, group, standIn };
  });
}

/** For a second engine, which is given a parked workload's pods as if they existed. */
export const asResumed = (record: WorkloadRecord): WorkloadRecord => ({
  ...record,
  state: record.parked ? 'active' : record.state,
  parked: false,
  firstPods: undefined,
});

/** None, unless it is parked. */
export const parkedPodsOf = (record: WorkloadRecord, defaults?: Defaults): PodRecord[] =>
  record.firstPods && isParked(record) ? standInsOf(record, record.firstPods, defaults) : [];
