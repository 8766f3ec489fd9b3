import type { LabelSelector } from '../kubernetes.ts';
import type { Amounts } from '../pods/amounts.ts';
import { fitsPattern, selects, type Labels } from '../pods/selector.ts';
import type { PolicyFile } from './schema.ts';

/** Durations are milliseconds. */
export interface QueuePolicy {
  readonly name: string;
  readonly namespaces: readonly string[];
  readonly namespaceSelector: LabelSelector | undefined;
  readonly quota: Amounts;
  readonly backfillFor: number;
  readonly paused: boolean;
}

export interface Backoff {
  readonly base: number;
  readonly max: number;
}

export interface Policy {
  readonly queues: ReadonlyMap<string, QueuePolicy>;
  readonly replacementGrace: number;
  readonly terminatingGrace: number;
  readonly backoff: Backoff;
  readonly ignoreGates: readonly string[];
  readonly logLevel: PolicyFile['logLevel'];
}

export interface NamespaceRecord {
  readonly name: string;
  readonly labels: Labels;
}

export function mayUse(namespace: NamespaceRecord, queue: QueuePolicy): boolean {
  return (
    queue.namespaces.some((pattern) => fitsPattern(pattern, namespace.name)) ||
    (queue.namespaceSelector !== undefined && selects(queue.namespaceSelector, namespace.labels))
  );
}

export function queuesOpenTo(namespace: NamespaceRecord, policy: Policy): string[] {
  return [...policy.queues.values()].filter((queue) => mayUse(namespace, queue)).map(({ name }) => name);
}
