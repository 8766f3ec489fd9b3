import { ensure, tally } from '../../policies/collections.ts';
import { isInLine, needsPerson } from '../../policies/published/reasons.ts';
import { workOf, type Turn, type WorkContext, type WorkItem } from '../work/items.ts';
import { isDevice } from '../../policies/nodes/records.ts';
import { UNIT } from '../../policies/pods/quantity.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { formatWorkload, type WorkloadName } from '../../policies/pods/workload.ts';
import { waitsForOtherWork } from '../../policies/explain/estimable.ts';
import type { Filter } from './listing.ts';
import type { MemberRow, Overview, Paged, QueueRow, WaitRow, Why, WorkloadView, WorkRow } from './browser/view.ts';
import { pageOf } from './paging.ts';
import { Search } from './search.ts';
import { UNTOLD } from './source.ts';

const PAGE = { workloads: 15, members: 50 };
const SHOWN = { members: 3, nodes: 3 };
const naturally = new Intl.Collator('en', { numeric: true });

export const idOf = ({ namespace, kind, name }: WorkloadName & { namespace: string }): string =>
  `${namespace}/${kind}/${name}`;

export function parseId(id: string): WorkloadName & { namespace: string } {
  const [namespace = '', kind = '', ...name] = id.split('/');
  return { namespace, kind, name: name.join('/') };
}

function whyOf({ reason, figures, remedy, place }: Turn): Why {
  return { reason, figures, remedy, place, needsPerson: needsPerson(reason), estimable: waitsForOtherWork(reason) };
}

function stateOf({ deletedAt, evictedFor, interruptedBy, started, scheduled }: PodRecord): string {
  if (deletedAt !== undefined) return (evictedFor ?? interruptedBy) === undefined ? 'Terminating' : 'Being evicted';
  return started ? 'Running' : scheduled ? 'Starting' : 'Released';
}

type Lists = Pick<Overview, 'reasons' | 'waiting' | 'running'> & { foundIn: Set<string> | undefined };

/** What runs and what waits at one moment, by workload. */
export class Work {
  readonly items: readonly WorkItem[];
  /** By namespace, then by the pod's name. */
  readonly #turns = new Map<string, Map<string, Turn>>();

  /** `queueOf` gives nothing for a pod whose queue is not in the policy. */
  constructor(
    pods: Iterable<PodRecord>,
    waits: readonly WaitRow[],
    private readonly queueOf: (pod: PodRecord) => string | undefined,
    known: Pick<WorkContext, 'workloads' | 'recovering'> = {},
  ) {
    for (const wait of waits) {
      const turns = ensure(this.#turns, wait.namespace, () => new Map<string, Turn>());
      const turn = isInLine(wait.reason) ? wait : { ...wait, place: undefined };
      for (const name of wait.podNames) turns.set(name, turn);
    }
    this.items = workOf(pods, { turnOf: (pod) => this.#turnOf(pod), queueOf, ...known });
  }

  /** `foundIn` has the queues that a search finds, by their name or by their work, whichever queue is chosen. */
  list({ queues, reason, ...choices }: Filter & { runningPage: number }, tree: readonly QueueRow[]): Lists {
    const search = new Search(choices.search);
    const found = this.items.filter((item) => search.finds(item));
    const chosen = found.filter(({ queue }) => queues?.has(queue) ?? true);
    const reasons = new Map<string, number>();
    for (const { waiting } of chosen) for (const pod of waiting) tally(reasons, this.#turnOf(pod).reason, 1);
    if (reason) reasons.set(reason, reasons.get(reason) ?? 0);
    const paged = (items: WorkItem[], page: number): Paged<WorkRow> => {
      const named = new Set(search.isEmpty ? [] : items.filter((item) => search.names(item)));
      const shown = pageOf([...named, ...items.filter((item) => !named.has(item))], page, PAGE.workloads);
      return { ...shown, rows: shown.rows.map((item) => this.#rowOf(item, search)) };
    };
    const waits = ({ waiting, trouble }: WorkItem): boolean =>
      (trouble !== undefined && (!reason || trouble.reason === reason)) ||
      waiting.some((pod) => !reason || this.#turnOf(pod).reason === reason);
    const named = tree.map(({ name }) => name).filter((name) => search.isIn(name));
    const placeOf = ({ next }: WorkItem): number => next?.turn.place ?? Number.MAX_SAFE_INTEGER;
    return {
      reasons: [...reasons].sort((a, b) => b[1] - a[1]),
      // The head of every line comes before the tail of any.
      waiting: paged(
        chosen.filter(waits).sort((a, b) => placeOf(a) - placeOf(b)),
        choices.page,
      ),
      running: paged(
        chosen.filter(({ running }) => running.length > 0),
        choices.runningPage,
      ),
      foundIn: search.isEmpty ? undefined : new Set([...named, ...found.map(({ queue }) => queue)]),
    };
  }

  /** The members that the search finds come first. */
  viewOf(id: string, text: string, page: number): WorkloadView {
    const [search, parts] = [new Search(text), this.#partsOf(id)];
    const found = new Set(parts.flatMap((item) => search.membersOf(item)));
    const members = this.podsOf(id).map((pod): MemberRow => ({
      name: pod.name,
      state: pod.gated ? this.#turnOf(pod).reason : stateOf(pod),
      waits: pod.gated,
      node: pod.node,
      since: pod.queuedAt,
      found: found.has(pod),
    }));
    members.sort((a, b) => Number(b.found) - Number(a.found) || naturally.compare(a.name, b.name));
    return {
      parts: parts.map((item) => this.#rowOf(item, search, Infinity)),
      members: pageOf(members, page, PAGE.members),
    };
  }

  podsOf(id: string): PodRecord[] {
    return this.#partsOf(id).flatMap(({ waiting, running }) => [...waiting, ...running]);
  }

  #partsOf(id: string): WorkItem[] {
    const { namespace, kind, name } = parseId(id);
    return this.items.filter((item) => item.name === name && item.kind === kind && item.namespace === namespace);
  }

  #turnOf({ namespace, name }: PodRecord): Turn {
    return this.#turns.get(namespace)?.get(name) ?? UNTOLD;
  }

  #rowOf(item: WorkItem, search: Search, mostNodes = SHOWN.nodes): WorkRow {
    const { namespace, queue, user, waiting, running, requests, since, next, trouble } = item;
    const sample = next?.pod ?? running[0];
    const nodes = [...new Set(running.flatMap(({ node }) => node ?? []))].sort((a, b) => naturally.compare(a, b));
    const releasedAt = running.reduce(
      (first, { admittedAt, queuedAt }) => Math.min(first, admittedAt ?? queuedAt),
      Infinity,
    );
    return {
      ...{ id: idOf(item), title: formatWorkload(item), namespace, queue, user, since },
      stray: sample !== undefined && this.queueOf(sample) === undefined,
      running: running.length,
      waiting: waiting.length,
      priority: sample?.priority ?? 0,
      size: [...requests]
        .map(([resource, amount]): [string, number] => [resource, Number(amount) / Number(UNIT)])
        .filter(([resource, amount]) => amount > 0 && resource !== 'pods')
        .sort(([a], [b]) => Number(isDevice(b)) - Number(isDevice(a)) || naturally.compare(a, b)),
      releasedAt: running.length > 0 ? releasedAt : undefined,
      why: next ? whyOf(next.turn) : trouble && { ...whyOf(trouble), estimable: false },
      nodes: nodes.slice(0, mostNodes),
      nodeCount: nodes.length,
      found: search
        .membersOf(item)
        .slice(0, SHOWN.members)
        .map(({ name }) => name),
    };
  }
}
