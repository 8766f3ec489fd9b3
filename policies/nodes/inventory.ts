import { createHash } from 'node:crypto';
import { cached, compareText, ensure, groupBy, tally } from '../collections.ts';
import { addTo } from '../pods/amounts.ts';
import type { DeviceRequest, DevicesOnNode } from '../pods/devices.ts';
import { UNIT } from '../pods/quantity.ts';
import type { ClassRecord, SliceRecord, TaintRuleRecord } from './device-records.ts';
import type { Takes } from './records.ts';

interface Device {
  readonly slice: SliceRecord;
  readonly index: number;
  /** The resources of its node that it is one of. */
  readonly resources: string[];
  isTainted: boolean;
}

const DEVICES = '/devices';
const REQUESTS_KEPT = 1000;

export const isOfClass = (resource: string): boolean => resource.endsWith(DEVICES);

/** Those that meet all the expressions, or nothing if one fails on a device that it is asked about. */
function meeting(devices: readonly Device[], expressions: readonly string[]): readonly Device[] | undefined {
  for (const expression of expressions) {
    const answerFor = ({ slice, index }: Device): boolean | undefined => slice.matches.get(expression)?.[index];
    if (devices.some((device) => answerFor(device) === undefined)) return undefined;
    devices = devices.filter(answerFor);
  }
  return devices;
}

/** A pool that is still being published offers nothing yet. */
function currentOf(slices: Iterable<SliceRecord>): SliceRecord[] {
  const pools = groupBy(slices, ({ driver, pool }) => `${driver}/${pool}`);
  return [...pools.values()].flatMap((all) => {
    const newest = Math.max(...all.map(({ generation }) => generation));
    const current = all.filter(({ generation }) => generation === newest);
    return current.length === current[0]?.slices ? current : [];
  });
}

function countByNode(devices: readonly Device[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { slice, isTainted } of devices) if (!isTainted) tally(counts, slice.node ?? '', 1);
  return counts;
}

/**
 * The devices that nodes offer through ResourceSlices. A class is a resource of the nodes, named `CLASS/devices`, and also its
 * extended resource. A class that is part of a larger one takes from that, as a request with selectors does from its class.
 */
export class Inventory {
  readonly #byId = new Map<string, Device>();
  readonly #onNode = new Map<string, Map<string, number>>();
  /** For each class that can be counted, its devices and those of the class that it takes from. */
  readonly #classes = new Map<
    string,
    { own: readonly Device[]; all: readonly Device[]; resources: readonly string[] }
  >();
  readonly #asked = new Map<string, { requests: readonly DeviceRequest[]; answer: DevicesOnNode | undefined }>();

  constructor(
    slices: Iterable<SliceRecord> = [],
    classes: ReadonlyMap<string, ClassRecord> = new Map(),
    rules: Iterable<TaintRuleRecord> = [],
  ) {
    for (const slice of currentOf(slices)) {
      for (const [index, { name, isTainted }] of slice.devices.entries())
        this.#byId.set(`${slice.driver}/${slice.pool}/${name}`, { slice, index, resources: [], isTainted });
    }
    const devices = [...this.#byId.values()];
    for (const rule of rules) for (const device of taintedBy(rule, devices, classes)) device.isTainted = true;
    const counted = [...classes].flatMap(([name, { selectors, resource }]) => {
      const own = meeting(devices, selectors);
      return own?.every(({ slice, index }) => slice.node && slice.devices[index]?.isPlain)
        ? { name, own, resource }
        : [];
    });
    // Of classes with the same devices, one that has an extended resource leads.
    counted.sort(
      (a, b) => b.own.length - a.own.length || Number(!a.resource) - Number(!b.resource) || compareText(a.name, b.name),
    );
    for (const { name, own, resource } of counted) this.#addClass(name, own, resource);
    for (const { slice, resources, isTainted } of devices) {
      for (const resource of isTainted ? [] : resources)
        tally(
          ensure(this.#onNode, slice.node ?? '', () => new Map<string, number>()),
          resource,
          1,
        );
    }
  }

  on(node: string): Takes {
    return [...(this.#onNode.get(node) ?? [])].sort();
  }

  /** Where these devices are, and what they take. A claim's are all on one node. */
  placeOf(ids: readonly string[]): { node: string | undefined; takes: Takes } {
    const takes = new Map<string, number>();
    const devices = ids
      .flatMap((id) => this.#byId.get(id) ?? [])
      .filter(({ resources, isTainted }) => resources.length > 0 && !isTainted);
    for (const resource of devices.flatMap(({ resources }) => resources)) tally(takes, resource, 1);
    return { node: devices[0]?.slice.node, takes: [...takes] };
  }

  /** Nothing, if they cannot be counted. */
  answer(requests: readonly DeviceRequest[]): DevicesOnNode | undefined {
    return cached(this.#asked, REQUESTS_KEPT, JSON.stringify(requests), () => ({
      requests,
      answer: this.#answer(requests),
    })).answer;
  }

  /** Whether it would answer as the other has. */
  agreesWith(other: Inventory): boolean {
    const textOf = (answer: DevicesOnNode | undefined): string => [answer?.key, ...(answer?.takes ?? [])].join();
    return (
      other.#asked.size < REQUESTS_KEPT / 2 &&
      [...other.#asked.values()].every(({ requests, answer }) => textOf(answer) === textOf(this.answer(requests)))
    );
  }

  /** One that only overlaps another cannot be counted. The largest come first. */
  #addClass(name: string, own: readonly Device[], resource: string | undefined): void {
    const owners = new Set(own.map(({ resources }) => resources[0]));
    const [owner] = owners;
    const larger = owner === undefined ? undefined : this.#classes.get(owner.slice(0, -DEVICES.length));
    const resources = [...(larger?.resources ?? [name + DEVICES]), ...(resource ? [resource] : [])];
    if (owners.size === 1 && !larger) for (const device of own) device.resources.push(...resources);
    else if (resource) for (const device of own) device.resources.push(resource);
    if (owners.size <= 1) this.#classes.set(name, { own, all: larger?.all ?? own, resources });
  }

  #answer(requests: readonly DeviceRequest[]): DevicesOnNode | undefined {
    const takes = new Map<string, bigint>();
    const unsuited = new Set<string>();
    const doubtful = new Set<string>();
    for (const { className, count, selectors } of requests) {
      const { own, all = [], resources = [] } = this.#classes.get(className) ?? {};
      const selected = own && meeting(own, selectors);
      if (!selected) return undefined;
      addTo(takes, new Map(resources.map((resource) => [resource, BigInt(count) * UNIT])));
      const suitable = countByNode(selected);
      for (const [node, total] of selected.length < all.length ? countByNode(all) : []) {
        const some = suitable.get(node) ?? 0;
        if (some < total) (some < count ? unsuited : doubtful).add(node);
      }
    }
    const key = createHash('sha1')
      .update(JSON.stringify([[...unsuited].sort(), [...doubtful].sort()]))
      .digest('base64');
    return { takes, unsuited, doubtful, key };
  }
}

/** A selector that cannot be evaluated taints all that it is asked about. */
function taintedBy(
  rule: TaintRuleRecord,
  devices: readonly Device[],
  classes: ReadonlyMap<string, ClassRecord>,
): readonly Device[] {
  const named = devices.filter(({ slice: { driver, pool, devices: all }, index }) => {
    const name = all[index]?.name;
    return (rule.driver ?? driver) === driver && (rule.pool ?? pool) === pool && (rule.device ?? name) === name;
  });
  const ofClass = rule.deviceClassName === undefined ? [] : classes.get(rule.deviceClassName)?.selectors;
  return ofClass ? (meeting(named, [...ofClass, ...rule.selectors]) ?? named) : [];
}
