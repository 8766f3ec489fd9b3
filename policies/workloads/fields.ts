import type { KubeObject } from '../kubernetes.ts';
import type { Labels } from '../pods/selector.ts';

/** Any object that makes pods. Below its metadata it may have any shape, so it is read with the functions here. */
export interface Workload extends KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly spec?: unknown;
  readonly status?: unknown;
}

/** The keys and values of an object or an array. Anything else has none. */
export function entriesOf(value: unknown): [string, unknown][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [];
}

export const valuesOf = (value: unknown): unknown[] => entriesOf(value).map(([, item]) => item);

export function at(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((parent, key) => entriesOf(parent).find(([name]) => name === key)?.[1] ?? undefined, value);
}

export function numberAt(value: unknown, ...keys: string[]): number | undefined {
  const found = at(value, ...keys);
  return typeof found === 'number' ? found : undefined;
}

/** A number too, since a custom resource may hold a quantity as one. */
export function textAt(value: unknown, ...keys: string[]): string | undefined {
  const found = at(value, ...keys);
  return typeof found === 'string' || typeof found === 'number' ? String(found) : undefined;
}

/** The entries of a map that are text. */
export function textsAt(value: unknown, ...keys: string[]): Record<string, string> {
  const map = at(value, ...keys);
  return Object.fromEntries(
    entriesOf(map).flatMap(([key, item]) => {
      const text = textAt(item);
      return text === undefined ? [] : [[key, text]];
    }),
  );
}

/** The labels or annotations of anything that has `metadata`, or nothing if that map is absent. */
export function mapOf(owner: unknown, place: 'labels' | 'annotations'): Labels | undefined {
  return at(owner, 'metadata', place) === undefined ? undefined : textsAt(owner, 'metadata', place);
}

/** Such as `Job.batch`. */
export function typeOf({ kind = '', apiVersion = '' }: Workload): string {
  return `${kind}.${apiVersion.split('/')[0] ?? ''}`;
}

export const replicasOf = (spec: unknown): number => numberAt(spec, 'replicas') ?? 1;

export const hasCondition = ({ status }: Workload, ...types: string[]): boolean =>
  valuesOf(at(status, 'conditions')).some(
    (condition) => at(condition, 'status') === 'True' && types.includes(textAt(condition, 'type') ?? ''),
  );
