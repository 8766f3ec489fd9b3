import { ensure, tally } from '../../policies/collections.ts';
import { lineageOf, type Policy } from '../../policies/config/policy.ts';
import { isDevice } from '../../policies/nodes/records.ts';
import type { Amounts } from '../../policies/pods/amounts.ts';
import { inUnits } from '../../policies/pods/quantity.ts';
import { countAll, countOf, type PodRecord } from '../../policies/pods/record.ts';
import { formatWorkload, type WorkloadName, type WorkloadRef, LONGEST_CHAIN } from '../../policies/pods/workload.ts';
import { needsPerson } from '../../policies/published/reasons.ts';
import type { WorkloadRecord } from '../../policies/workloads/record.ts';
import type { Answer, AnswerReader } from '../work/answers.ts';
import { isParked, isWaiting, workOf, type WorkItem } from '../work/items.ts';
import { describeStart, together } from '../work/start.ts';
import type { MemberRow, Overview, Paged, QueueRow, Size, Why, WorkloadView, WorkRow } from './browser/view.ts';
import { pageOf } from './paging.ts';
import { Search } from './search.ts';

const PAGE = { workloads: 25, members: 50 };
const SHOWN = { members: 3, nodes: 3, users: 3 };
const naturally = new Intl.Collator('en', { numeric: true });

export const idOf = ({ namespace, kind, name }: WorkloadName & { namespace: string }): string =>
  `${namespace}/${kind}/${name}`;

export function parseId(id: string): WorkloadName & { namespace: string } {
  const [namespace = '', kind = '', ...name] = id.split('/');
  return { namespace, kind, name: name.join('/') };
}

function whyOf({ reason, figures, remedy, place, placeAfter, startsBy, firstStartsBy = startsBy }: Answer): Why {
  const startsAt = firstStartsBy === undefined ? undefined : Date.parse(firstStartsBy);
  return { reason, figures, remedy, place, placeAfter, startsAt, needsPerson: needsPerson(reason) };
}

const sizeOf = (amounts: Amounts): Size =>
  [...amounts]
    .map(([resource, amount]): Size[number] => [resource, inUnits(amount)])
    .filter(([resource, amount]) => amount > 0 && resource !== 'pods')
    .sort(([a], [b]) => Number(isDevice(b)) - Number(isDevice(a)) || naturally.compare(a, b));

export interface Filter {
  search: string;
  queues: ReadonlySet<string> | undefined;
  reason: string;
  page: number;
  runningPage: number;
}

interface Known {
  readonly workloads?: readonly WorkloadRecord[];
  readonly policy?: Policy | undefined;
}

type Lists = Pick<Overview, 'reasons' | 'waiting' | 'running'> & { foundIn: Set<string> | undefined };

/** What runs and what waits at one moment, by workload. */
export class Work {
  readonly items: readonly WorkItem[];
  readonly #answers = new Map<PodRecord, Answer>();
  readonly #makers = new Map<string, WorkloadRef>();

  constructor(
    pods: Iterable<PodRecord>,
    readonly reader: AnswerReader,
    private readonly known: Known = {},
  ) {
    this.items = workOf(pods, reader, known.workloads);
    for (const { ref, parent } of known.workloads ?? []) if (parent) this.#makers.set(idOf(ref), parent);
  }

  /** `foundIn` has the queues that a search finds, by their name or by their work, whichever queue is chosen. */
  list({ queues, reason, ...choices }: Filter, tree: readonly QueueRow[]): Lists {
    const search = this.#search(choices.search);
    const found = this.items.filter((item) => search.finds(item));
    const chosen = found.filter(({ queue }) => queues?.has(queue) ?? true);
    const reasons = new Map<string, number>();
    for (const { waiting } of chosen)
      for (const pod of waiting) tally(reasons, this.#answerOf(pod).reason, countOf(pod));
    if (reason) reasons.set(reason, reasons.get(reason) ?? 0);
    const paged = (items: WorkItem[], page: number): Paged<WorkRow> => {
      const named = new Set(search.isEmpty ? [] : items.filter((item) => search.names(item)));
      const shown = pageOf([...named, ...items.filter((item) => !named.has(item))], page, PAGE.workloads);
      return { ...shown, rows: shown.rows.map((item) => this.#rowOf(item, search)) };
    };
    const hasReason = ({ waiting, trouble }: WorkItem): boolean =>
      trouble?.reason === reason || waiting.some((pod) => this.#answerOf(pod).reason === reason);
    const waits = (item: WorkItem): boolean => isWaiting(item) && (!reason || hasReason(item));
    const named = tree.map(({ name }) => name).filter((name) => search.isIn([name, ...this.#pathOf(name)].join(' ')));
    const placeOf = ({ next }: WorkItem): number =>
      next?.answer.place ?? next?.answer.placeAfter ?? Number.MAX_SAFE_INTEGER;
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
    const search = this.#search(text);
    const parts = this.#partsOf(id);
    const found = new Set(parts.flatMap((item) => search.membersOf(item)));
    const members = this.podsOf(id).map((pod): MemberRow => ({
      name: pod.name,
      state: (pod.gated || pod.deletedAt !== undefined ? this.#answerOf(pod) : this.reader.stateOf(pod)).reason,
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
    return this.#partsOf(id)
      .flatMap(({ waiting, running }) => [...waiting, ...running])
      .filter(({ standIn }) => !standIn);
  }

  reservedNodesOf({ waiting }: WorkItem): readonly string[] {
    const pod = waiting.find((one) => this.#answerOf(one).reservedNodes);
    return (pod && this.#answerOf(pod).reservedNodes) ?? [];
  }

  #search(text: string): Search {
    return new Search(text, (item) => [...this.#pathOf(item.queue), ...this.#makersOf(item)]);
  }

  #pathOf(queue: string): string[] {
    const found = this.known.policy?.queues.get(queue);
    return found ? lineageOf(found).map(({ name }) => name) : [];
  }

  #makersOf(made: WorkloadName & { namespace: string }, depth = 0): string[] {
    const maker = depth < LONGEST_CHAIN ? this.#makers.get(idOf(made)) : undefined;
    return maker ? [`${maker.namespace}/${formatWorkload(maker)}`, ...this.#makersOf(maker, depth + 1)] : [];
  }

  #partsOf(id: string): WorkItem[] {
    const { namespace, kind, name } = parseId(id);
    return this.items.filter((item) => item.name === name && item.kind === kind && item.namespace === namespace);
  }

  #answerOf(pod: PodRecord): Answer {
    return ensure(this.#answers, pod, () => this.reader.of(pod));
  }

  #rowOf(item: WorkItem, search: Search, mostNodes = SHOWN.nodes): WorkRow {
    const { namespace, queue, user, waiting, running, requests, held, since, priority = 0, next, trouble } = item;
    const why = next?.answer ?? (running.length === 0 ? trouble : undefined);
    // Until the leader answers, a pod is known only by its label, which may be an alias.
    const isQueueKnown = next ? next.answer.reason !== 'Unknown' : running.length > 0;
    const nodes = [...new Set(running.flatMap(({ node, scheduled }) => (scheduled && node) || []))].sort((a, b) =>
      naturally.compare(a, b),
    );
    const users = [...new Set([user, ...[...waiting, ...running].map((pod) => pod.user)])].filter(Boolean).sort();
    const releasedAt = running.reduce(
      (first, { admittedAt, queuedAt }) => Math.min(first, admittedAt ?? queuedAt),
      Infinity,
    );
    return {
      id: idOf(item),
      title: formatWorkload(item),
      namespace,
      queue,
      since,
      user: users.slice(0, SHOWN.users).join(', ') + (users.length > SHOWN.users ? ', …' : ''),
      stray: isQueueKnown && this.known.policy?.queues.has(queue) === false,
      running: running.length,
      waiting: countAll(waiting),
      parked: isParked(item),
      priority,
      size: sizeOf(requests),
      held: sizeOf(held),
      releasedAt: running.length > 0 ? releasedAt : undefined,
      why: why && whyOf(why),
      trouble: trouble && running.length > 0 ? whyOf(trouble) : undefined,
      starts: describeStart(together(waiting.map((pod) => this.#answerOf(pod))), Date.now()),
      nodes: nodes.slice(0, mostNodes),
      nodeCount: nodes.length,
      reservedNodes: this.reservedNodesOf(item).toSorted((a, b) => naturally.compare(a, b)),
      found: search
        .membersOf(item)
        .slice(0, SHOWN.members)
        .map(({ name }) => name),
    };
  }
}
