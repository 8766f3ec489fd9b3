import { ensure } from '../collections.ts';
import { lineageOf, type Allowance, type Policy, type QueuePolicy } from '../config/policy.ts';
import { spanAt, spansAt, withWindows, type Span } from '../config/windows.ts';
import { queuesOf, type Queue } from '../quota/queue.ts';

/** How many edges ahead a group that is too large now is tried at. */
const EDGES_AHEAD = 8;

/** The queues as they will be once a window has opened or ended. */
export interface QueuesAtEdge {
  readonly span: Span;
  readonly at: number;
  readonly queues: ReadonlyMap<string, Queue>;
}

const changesOnlyAmounts = (over: Allowance, base: Allowance | undefined): boolean =>
  over.percentages.size === 0 && [...over.quota.keys()].every((resource) => base?.quota.has(resource));

const rootOf = (queue: QueuePolicy | undefined): string | undefined => queue && lineageOf(queue).at(-1)?.name;

/** Follows a policy's windows through time. It keeps nothing that the policy and the time would not give again. */
export class Calendar {
  /** Each window's present or next occurrence, in file order. */
  spans: readonly Span[];
  /** The next start or end. */
  changesAt = Infinity;
  #now = 0;
  readonly #edges = new Map<string, QueuesAtEdge[]>();

  /** `resolve` works a policy's percentages out. */
  constructor(
    readonly written: Policy,
    now: number,
    private readonly resolve: (policy: Policy) => Policy,
  ) {
    this.spans = spansAt(written, now);
    this.#moveTo(now);
  }

  /** The policy with its open windows. */
  get policy(): Policy {
    return withWindows(this.written, this.spans, this.#now);
  }

  /** Returns the occurrences that have opened or ended. */
  advance(now: number): Span[] {
    if (now < this.changesAt) return [];
    const passed = this.spans.filter((span) => this.#edgeOf(span) <= now);
    this.spans = this.#spansAt(now);
    this.#moveTo(now);
    return passed;
  }

  /** Whether the queues that exist can take a window's settings. A resource that only it names needs new ones. */
  fitsInPlace({ window }: Span): boolean {
    return [...window.queues].every(([name, override]) => {
      const queue = this.written.queues.get(name);
      const ofFlavor = (flavor: string): Allowance | undefined =>
        queue?.flavors.find((entry) => entry.flavor.name === flavor);
      return (
        changesOnlyAmounts(override, queue) &&
        [...override.flavors].every(([flavor, one]) => changesOnlyAmounts(one, ofFlavor(flavor)))
      );
    });
  }

  /** The occurrences that change a queue of this tree. */
  spansIn(root: string): Span[] {
    const { queues } = this.written;
    return this.spans.filter(({ window }) =>
      [...window.queues.keys()].some((name) => rootOf(queues.get(name)) === root),
    );
  }

  /** One tree at each of its next edges. */
  queuesAtEdgesOf(root: string): readonly QueuesAtEdge[] {
    return ensure(this.#edges, root, () => {
      const edges = this.spansIn(root).flatMap((span) => [span.from, span.until].map((at) => ({ span, at })));
      const ahead = edges.filter(({ at }) => at > this.#now).sort((a, b) => a.at - b.at);
      return ahead.slice(0, EDGES_AHEAD).map(({ span, at }) => {
        const queues = new Map([...this.written.queues].filter(([, queue]) => rootOf(queue) === root));
        const tree = { ...this.written, queues, aliases: new Map() };
        return {
          span,
          at,
          queues: queuesOf(this.resolve(withWindows(tree, this.#spansAt(at, this.spansIn(root)), at))),
        };
      });
    });
  }

  /** Says that percentages come to other amounts. */
  forgetEdges(): void {
    this.#edges.clear();
  }

  #spansAt(time: number, spans = this.spans): Span[] {
    return spans.flatMap((span) => (time < span.until ? span : (spanAt(span.window, time) ?? [])));
  }

  #edgeOf({ from, until }: Span): number {
    return from > this.#now ? from : until;
  }

  #moveTo(now: number): void {
    this.#now = now;
    this.changesAt = Math.min(...this.spans.map((span) => this.#edgeOf(span)));
    this.forgetEdges();
  }
}
