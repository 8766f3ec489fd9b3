import type { CoreV1Event } from '@kubernetes/client-node';
import { queueAt, queueFor, type Policy, type QueuePolicy } from '../../policies/config/policy.ts';
import type { Wire } from '../../policies/kubernetes.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { waitInEvent } from '../../policies/explain/notices.ts';
import type { Wait } from '../../policies/published/wait.ts';
import type { LineEntry } from '../../policies/published/status.ts';
import type { Context } from '../../server/controller/context.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import type { WaitRow } from './browser/view.ts';
import { UNTOLD, watchPods, type WaitSource } from './source.ts';
import { WorkloadsInSight } from './workloads.ts';

interface Told extends Wait {
  pod: string;
  at: number;
}

/** Joins one namespace's gated pods with what the leader has said of them, in the status or else in Events. */
export class ReportedWaits implements WaitSource {
  readonly watchers: WaitSource['watchers'];
  /** Apart from `watchers`, since a viewer may lack the right to it. */
  readonly events: Watcher<Wire<CoreV1Event>>;
  readonly workloads: WorkloadsInSight;
  readonly #pods = new Map<string, PodRecord>();
  readonly #gated = new Map<string, { pod: PodRecord; title: string }>();
  readonly #told = new Map<string, Told>();

  constructor(context: () => Context, namespace: string, changed: () => void) {
    const remove = (uid: string): void => {
      this.#pods.delete(uid);
      this.#gated.delete(uid);
      this.#told.delete(uid);
      changed();
    };
    const put = (pod: PodRecord, title: string): void => {
      remove(pod.uid);
      this.workloads.follow(pod.workloadRef);
      this.#pods.set(pod.uid, pod);
      if (pod.gated && pod.deletedAt === undefined && !pod.outcome) this.#gated.set(pod.uid, { pod, title });
    };
    this.workloads = new WorkloadsInSight(context, namespace, changed);
    this.watchers = [watchPods(context(), namespace, put, remove)];
    this.events = new Watcher<Wire<CoreV1Event>>({
      ...context(),
      path: resourcePath('v1/events', { namespace }),
      query: { fieldSelector: 'source=podgate' },
      onPut: (event) => {
        const wait = waitInEvent(event);
        if (!wait) return;
        const { metadata, involvedObject, lastTimestamp } = event;
        const at = Date.parse(lastTimestamp ?? metadata.creationTimestamp ?? '');
        this.#told.set(metadata.uid ?? '', { ...wait, pod: involvedObject.uid ?? '', at });
        changed();
      },
      onRemove: ({ uid }) => remove(uid),
    });
  }

  pods(): Iterable<PodRecord> {
    return this.#pods.values();
  }

  queueOf({ namespace, queue, gated, chargedTo }: PodRecord, policy: Policy): QueuePolicy | undefined {
    if (!gated && chargedTo !== undefined) return queueAt(policy, chargedTo, namespace);
    return queueFor(policy, { name: namespace, labels: {} }, queue);
  }

  rows(line: ReadonlyMap<string, LineEntry>): WaitRow[] {
    const latest = new Map<string | undefined, Told>();
    for (const told of this.#told.values()) {
      const key = this.#gated.get(told.pod)?.pod.group.key;
      if (told.at >= (latest.get(key)?.at ?? 0)) latest.set(key, told);
    }
    const rows = new Map<string, WaitRow>();
    for (const { pod, title } of [...this.#gated.values()].sort((a, b) => a.pod.queuedAt - b.pod.queuedAt)) {
      const { namespace, queue, priority, group } = pod;
      const entry = line.get(pod.groupId ?? '');
      const { reason, figures, remedy } = entry ?? latest.get(group.key) ?? UNTOLD;
      const row: WaitRow = rows.get(group.key) ?? {
        ...{ namespace, name: title, podNames: [], pods: 0, queue, place: entry?.place },
        ...{ priority, since: pod.queuedAt, reason, figures, remedy },
      };
      row.pods = row.podNames.push(pod.name);
      rows.set(group.key, row);
    }
    return [...rows.values()].sort((a, b) => b.priority - a.priority || a.since - b.since);
  }
}
