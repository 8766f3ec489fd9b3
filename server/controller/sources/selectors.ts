import type { DeviceChange } from '../../../policies/engine/devices.ts';
import type { ResourceSlice } from '../../../policies/kubernetes.ts';
import { sliceRecordOf, type Matches } from '../../../policies/nodes/device-records.ts';
import { type Stepwise } from '../../../policies/stepwise.ts';
import { gradually } from '../gradually.ts';
import type { Selector } from './cel.ts';

interface Slice {
  readonly object: ResourceSlice;
  readonly matches: Map<string, Matches>;
}

/**
 * Evaluates each CEL expression once on each slice, a little at a time. The engine hears of a slice, or of an object with a
 * new expression, only when that is done.
 */
export class DeviceSelectors {
  readonly #slices = new Map<string, Slice>();
  /** The expressions of each class, rule, claim and template that has any. */
  readonly #expressions = new Map<string, readonly string[]>();
  #selectors = new Map<string, Selector>();
  readonly #held = new Map<string, DeviceChange>();
  #isOutdated = false;
  #work: Promise<void> | undefined;

  constructor(
    private readonly tell: (change: DeviceChange) => void,
    private readonly onIdle: () => void,
  ) {}

  get isIdle(): boolean {
    return this.#work === undefined;
  }

  async idle(): Promise<void> {
    await this.#work;
  }

  putSlice(name: string, object: ResourceSlice | undefined): void {
    if (object) this.#slices.set(name, { object: { spec: object.spec }, matches: new Map() });
    else this.#slices.delete(name);
    if (object) this.#start();
    else this.tell({ kind: 'resourceSlice', name, slice: undefined });
  }

  put(key: string, expressions: readonly string[], change: DeviceChange): void {
    if (expressions.length > 0) this.#expressions.set(key, expressions);
    else this.#expressions.delete(key);
    this.#held.delete(key);
    if (this.#slices.size === 0 || expressions.every((one) => this.#selectors.has(one))) this.tell(change);
    else {
      this.#held.set(key, change);
      this.#start();
    }
  }

  #start(): void {
    this.#isOutdated = true;
    this.#work ??= this.#catchUp().finally(() => {
      this.#work = undefined;
      if (this.#isOutdated) this.#start();
      else this.onIdle();
    });
  }

  async #catchUp(): Promise<void> {
    const { selectorOf } = await import('./cel.ts');
    this.#isOutdated = false;
    const held = new Map(this.#held);
    const expressions = new Set([...this.#expressions.values()].flat());
    const selectors = new Map([...expressions].map((one) => [one, this.#selectors.get(one) ?? selectorOf(one)]));
    const evaluated = await gradually(this.#evaluate(selectors));
    this.#selectors = selectors;
    for (const [name, slice] of evaluated)
      if (this.#slices.get(name) === slice)
        this.tell({ kind: 'resourceSlice', name, slice: sliceRecordOf(slice.object, slice.matches) });
    for (const [key, change] of held) if (this.#held.get(key) === change && this.#held.delete(key)) this.tell(change);
  }

  /** Gives the slices that it has news of. */
  *#evaluate(selectors: ReadonlyMap<string, Selector>): Stepwise<[string, Slice][]> {
    const evaluated: [string, Slice][] = [];

    for (const [name, slice] of [...this.#slices]) {
      const { driver, devices = [] } = slice.object.spec;
      const { matches } = slice;
      const missing = [...selectors].filter(([expression]) => !matches.has(expression));
      if (missing.length > 0 || matches.size === 0) evaluated.push([name, slice]);
      for (const expression of matches.keys()) if (!selectors.has(expression)) matches.delete(expression);
      for (const [expression, selector] of missing) {
        matches.set(expression, selector(driver, devices));
        yield;
      }
    }
    return evaluated;
  }
}
