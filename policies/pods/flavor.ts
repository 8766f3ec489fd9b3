import type { Labels } from './selector.ts';

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
  readonly tolerationSeconds?: number;
}

/** A kind of node. The API server accepts its labels and tolerations in a pod. */
export interface Flavor {
  readonly name: string;
  readonly nodeLabels: Labels;
  readonly tolerations: readonly Toleration[];
  /** Node labels, widest first. Without any of its own, it has the policy's. */
  readonly topology?: readonly string[] | undefined;
  /** Its nodes come on demand, so quota alone decides. */
  readonly autoscaled?: boolean;
  /** A group is released only once the autoscaler has provided for all of it. */
  readonly provisioning?: Provisioning | undefined;
}

export interface Provisioning {
  readonly className: string;
  readonly parameters?: Labels;
  /** How long a request may go without an answer, in milliseconds. */
  readonly timeout: number;
}

/** The ProvisioningRequest that a pod consumes. */
export interface Provisioned {
  readonly request: string;
  readonly className: string;
}
