import type { DeviceClass, KubeObject, ResourceSlice } from '../kubernetes.ts';
import { expressionsOf } from '../pods/devices.ts';

/** For each device of a slice, whether it meets a CEL expression. Nothing, where that could not be evaluated. */
export type Matches = readonly (boolean | undefined)[];

/** All that podgate keeps of a ResourceSlice. */
export interface SliceRecord {
  readonly driver: string;
  readonly pool: string;
  readonly generation: number;
  /** How many slices its pool has in that generation. */
  readonly slices: number;
  readonly node: string | undefined;
  /** A device is plain if it is whole, goes to one claim, and is ready once it is allocated. */
  readonly devices: readonly { readonly name: string; readonly isPlain: boolean; readonly isTainted: boolean }[];
  readonly matches: ReadonlyMap<string, Matches>;
}

const keepsOff = ({ effect }: { effect?: string } = {}): boolean => effect === 'NoSchedule' || effect === 'NoExecute';

export function sliceRecordOf({ spec }: ResourceSlice, matches: SliceRecord['matches']): SliceRecord {
  const { driver, pool, nodeName, devices = [] } = spec;
  return {
    driver,
    pool: pool.name,
    generation: pool.generation,
    slices: pool.resourceSliceCount,
    node: nodeName,
    devices: devices.map(({ name, taints = [], consumesCounters, allowMultipleAllocations, bindingConditions }) => ({
      name,
      isPlain: ![consumesCounters?.length, allowMultipleAllocations, bindingConditions?.length].some(Boolean),
      isTainted: taints.some(keepsOff),
    })),
    matches,
  };
}

export interface ClassRecord {
  readonly selectors: readonly string[];
  /** The extended resource that its devices serve. */
  readonly resource: string | undefined;
}

export const classRecordOf = ({ spec }: DeviceClass): ClassRecord => ({
  selectors: expressionsOf(spec.selectors),
  resource: spec.extendedResourceName,
});

export interface DeviceTaintRule extends KubeObject {
  spec: {
    deviceSelector?: {
      driver?: string;
      pool?: string;
      device?: string;
      deviceClassName?: string;
      selectors?: DeviceClass['spec']['selectors'];
    };
    taint?: { effect?: string };
  };
}

/** The devices that a DeviceTaintRule takes out of use. */
export interface TaintRuleRecord extends Omit<NonNullable<DeviceTaintRule['spec']['deviceSelector']>, 'selectors'> {
  readonly selectors: readonly string[];
}

export const taintRuleOf = ({ spec: { deviceSelector, taint } }: DeviceTaintRule): TaintRuleRecord | undefined =>
  deviceSelector && keepsOff(taint)
    ? { ...deviceSelector, selectors: expressionsOf(deviceSelector.selectors) }
    : undefined;
