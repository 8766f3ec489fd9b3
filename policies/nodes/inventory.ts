import { ensure, tally } from '../collections.ts';
import type { DeviceClass, ResourceSlice } from '../kubernetes.ts';
import type { Takes } from './records.ts';

/** All that podgate keeps of a ResourceSlice. */
export interface SliceRecord {
  readonly driver: string;
  /** As `driver/pool`. */
  readonly pool: string;
  readonly generation: number;
  /** How many slices its pool has in that generation. */
  readonly slices: number;
  readonly node: string | undefined;
  /** Nothing, if any of them could be refused or shared, so that counting them would not do. */
  readonly devices: number | undefined;
}

export function sliceRecordOf({ spec: { driver, pool, nodeName, devices = [] } }: ResourceSlice): SliceRecord {
  const isPlain = devices.every(
    ({ taints, consumesCounters, allowMultipleAllocations, bindingConditions }) =>
      ![taints?.length, consumesCounters?.length, allowMultipleAllocations, bindingConditions?.length].some(Boolean),
  );
  return {
    driver,
    pool: `${driver}/${pool.name}`,
    generation: pool.generation,
    slices: pool.resourceSliceCount,
    node: nodeName,
    devices: nodeName && isPlain ? devices.length : undefined,
  };
}

const ANY_DRIVER = '*';

/** The driver whose devices a class stands for, all of them. Nothing, if it takes evaluating a selector to tell. */
export function driverOf({ spec: { selectors = [] } }: DeviceClass): string | undefined {
  const [only, second] = selectors;
  if (!only) return ANY_DRIVER;
  return second ? undefined : /^\s*device\.driver\s*==\s*(["'])([\w.-]+)\1\s*$/.exec(only.cel?.expression ?? '')?.[2];
}

const resourceOf = (driver: string): string => `${driver}/devices`;

export const isOfDriver = (resource: string): boolean => resource.endsWith(resourceOf(''));

/** The devices that nodes offer through ResourceSlices, as one more resource for each driver whose devices can be counted. */
export class Inventory {
  readonly #onNode = new Map<string, Map<string, number>>();
  readonly #pools = new Map<string, SliceRecord>();
  /** For each class that can be counted, its resource on a node. */
  readonly resources = new Map<string, string>();

  constructor(slices: Iterable<SliceRecord> = [], drivers: ReadonlyMap<string, string> = new Map()) {
    const pools = new Map<string, SliceRecord[]>();
    for (const slice of slices) ensure(pools, slice.pool, () => []).push(slice);
    const isCounted = new Map<string, boolean>();
    for (const [name, all] of pools) {
      const newest = Math.max(...all.map(({ generation }) => generation));
      const current = all.filter(({ generation }) => generation === newest);
      for (const slice of current) {
        const { driver, node, devices } = slice;
        isCounted.set(driver, isCounted.get(driver) !== false && devices !== undefined && node === current[0]?.node);
        this.#pools.set(name, slice);
        // A pool that is still being published offers nothing yet.
        if (node && devices && current.length === slice.slices)
          tally(
            ensure(this.#onNode, node, () => new Map<string, number>()),
            resourceOf(driver),
            devices,
          );
      }
    }
    const [only] = isCounted.size === 1 ? isCounted.keys() : [];
    for (const [name, written] of drivers) {
      const driver = written === ANY_DRIVER ? only : written;
      if (driver && isCounted.get(driver) !== false) this.resources.set(name, resourceOf(driver));
    }
  }

  on(node: string): Takes {
    return [...(this.#onNode.get(node) ?? [])].sort();
  }

  /** Where the devices of these pools are. A claim's are all on one node. */
  placeOf(pools: readonly string[]): { node: string | undefined; takes: Takes } {
    const takes = new Map<string, number>();
    const slices = pools.flatMap((pool) => this.#pools.get(pool) ?? []).filter(({ node }) => node);
    for (const { driver } of slices) tally(takes, resourceOf(driver), 1);
    return { node: slices[0]?.node, takes: [...takes] };
  }
}
