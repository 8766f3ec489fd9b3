import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { places, type Policy, type QueuePolicy } from '../../policies/config/policy.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { Engine } from '../../policies/engine/engine.ts';
import type { Group } from '../../policies/groups/group.ts';
import { traitsOf } from '../../policies/published/reasons.ts';
import type { LineEntry } from '../../policies/published/status.ts';
import {
  compareWaiting,
  ROOM_UNREPORTED,
  unreportedRoom,
  waitsOf,
  type Waiting,
} from '../../policies/explain/survey.ts';
import type { Wait } from '../../policies/published/wait.ts';
import type { Context } from '../../server/controller/context.ts';
import { Namespaces } from '../../server/controller/sources/namespaces.ts';
import type { WaitRow } from './browser/view.ts';
import { UNTOLD, watchPods, type WaitSource } from './source.ts';
import { WorkloadsInSight } from './workloads.ts';

/** Between two turns, the watches and the page's requests are served. */
const WAITS_A_TURN = 200;

/** Room on nodes also decides who holds up whom, so with `lacksNodes` the leader is right about that too. */
function choose(own: Wait, told: Wait | undefined, lacksNodes: boolean): typeof UNTOLD {
  if (!told) return own === ROOM_UNREPORTED ? UNTOLD : own;
  const differsOnOrder = lacksNodes && own.reason === 'BehindEarlierWork' && told.reason !== own.reason;
  return differsOnOrder || traitsOf(told.reason)?.knownFrom === 'leader' ? told : own;
}

/** Works out every group's reason with an engine that decides nothing. It needs the whole cluster's pods. */
export class SurveyedWaits implements WaitSource {
  readonly watchers: WaitSource['watchers'];
  readonly workloads: WorkloadsInSight;
  readonly #engine = new Engine(randomUUID);
  readonly #titles = new Map<string, string>();

  constructor(context: () => Context, changed: () => void) {
    const engine = this.#engine;
    this.workloads = new WorkloadsInSight(context, undefined, (change) => {
      engine.apply(change, Date.now());
      changed();
    });
    const put = (pod: PodRecord, title: string): void => {
      this.workloads.follow(pod.workloadRef);
      this.#titles.set(pod.uid, title);
      engine.apply({ kind: 'pod', pod }, Date.now());
      changed();
    };
    const remove = (uid: string): void => {
      this.#titles.delete(uid);
      engine.apply({ kind: 'podGone', uid }, Date.now());
      changed();
    };
    this.watchers = [new Namespaces(context(), engine, changed).watcher, watchPods(context(), undefined, put, remove)];
  }

  *pods(): Iterable<PodRecord> {
    for (const { pod } of this.#engine.view().roster.members.values()) yield pod;
  }

  queueOf({ namespace, queue, gated, chargedTo }: PodRecord): QueuePolicy | undefined {
    const view = this.#engine.view();
    return view.books.queueFor(view.namespace(namespace), queue, gated ? undefined : chargedTo)?.policy;
  }

  async rows(line: ReadonlyMap<string, LineEntry>, policy: Policy | undefined): Promise<WaitRow[]> {
    const engine = this.#engine;
    const now = Date.now();
    if (policy && policy !== engine.view().policy) engine.apply({ kind: 'policy', policy }, now);
    while (engine.advance(now) <= now) await nextTurn();
    const lines = new Map<string, Map<Group, number>>();
    const view = engine.view();
    const waits: Waiting[] = [];
    for (const waiting of waitsOf(view, now, (pod) => line.get(pod.groupId ?? '') ?? unreportedRoom(view, pod)))
      if (waits.push(waiting) % WAITS_A_TURN === 0) await nextTurn();
    // Pods may have gone between two turns.
    const current = waits.filter(({ podSet }) => podSet.members.size > 0);
    const lacksNodes = policy !== undefined && places(policy);
    return current.sort(compareWaiting).map(({ group, podSet: { sample, members }, wait }) => {
      const inLine = lines.get(group.queueName) ?? new Map<Group, number>();
      const place = inLine.get(group) ?? inLine.size + 1;
      lines.set(group.queueName, inLine.set(group, place));
      const first = members.first?.pod ?? sample;
      const { reason, figures, remedy } = choose(wait, line.get(first.groupId ?? ''), lacksNodes);
      return {
        namespace: group.namespace,
        name: this.#titles.get(first.uid) ?? first.name,
        podNames: [...members].map(({ pod }) => pod.name),
        pods: members.size,
        queue: group.queueName,
        place,
        priority: sample.priority,
        since: first.queuedAt,
        reason,
        figures,
        remedy,
      };
    });
  }
}
