import { getHeapStatistics } from 'node:v8';

/** Parts of the heap. Each leaves room for garbage, for the next step, and at last for a second cache. */
const SHARE = { roomy: 0.6, full: 0.7, most: 0.8 };
/** With fewer, a full heap is not the pods' doing, and passes: it holds a large review or policy. */
const LEAST_PODS = 200;
/** V8's limit includes its young generation, where nothing stays. */
const YOUNG_BYTES = 48 * 2 ** 20;

function heapShare(): number {
  const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
  return used / (limit - YOUNG_BYTES);
}

/** The bytes that a thread may take. They come out of the heap's allowance, since both share the container's limit. */
export const heapToSpare = (): number => (SHARE.most - heapShare()) * getHeapStatistics().heap_size_limit;

/**
 * How many pods the heap holds. Pods differ too much in size to work that out, so it is the count at which the heap
 * became full. A count falls as soon as pods go, while the heap's own figure waits for a collection.
 */
export class PodMemory {
  #pods = 0;
  #most = Infinity;

  constructor(private readonly measure = heapShare) {}

  /** Whether new pods must be refused. */
  get full(): boolean {
    return this.#pods >= this.#most;
  }

  get pods(): number {
    return this.#pods;
  }

  /** Says how many pods are kept now. */
  update(pods: number): void {
    const grew = pods > this.#pods;
    const share = this.measure();
    this.#pods = pods;
    // The count falls again if heavier pods take the place of lighter ones.
    const isPast = this.#most === Infinity ? share > SHARE.full : grew && share > SHARE.most;
    if (share < SHARE.roomy) this.#most = Infinity;
    else if (isPast && pods >= LEAST_PODS) this.#most = Math.min(this.#most, pods);
  }
}
