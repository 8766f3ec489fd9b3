import { ensure } from '../collections.ts';
import type { Topic } from '../order/constraint.ts';
import type { Queue } from '../quota/queue.ts';

const NO_QUEUES: ReadonlySet<Queue> = new Set();

/** The queues that need a look, and what each of the others waits for. */
export class QueuesToVisit {
  readonly #awake = new Map<Queue, Set<Queue>>();
  readonly #waiting = new Map<Topic, Set<Queue>>();

  /** `unsettled` gets the root of every queue that wakes. */
  constructor(private readonly unsettled: Set<Queue>) {}

  /** In the order of waking. */
  awakeIn(root: Queue): ReadonlySet<Queue> {
    return this.#awake.get(root) ?? NO_QUEUES;
  }

  wake(queue: Queue): void {
    ensure(this.#awake, queue.root, () => new Set()).add(queue);
    this.unsettled.add(queue.root);
  }

  sleep(queue: Queue, topics: Iterable<Topic>): void {
    this.#awake.get(queue.root)?.delete(queue);
    for (const topic of topics) ensure(this.#waiting, topic, () => new Set()).add(queue);
  }

  notify(topic: Topic): void {
    for (const queue of this.#waiting.get(topic) ?? []) this.wake(queue);
    this.#waiting.delete(topic);
  }
}
