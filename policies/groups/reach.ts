import type { NodeSelectorTerm } from '../kubernetes.ts';
import type { PodRule } from '../pods/pod-rules.ts';

/** A rule between pods as it binds one of them, whether that is its own rule or another pod's anti-affinity. */
export interface Tie extends Omit<PodRule, 'pods'> {
  /** The counter of the pods that it is about. */
  readonly counter: string;
  /** Whether the pod counts there itself. */
  readonly isMutual: boolean;
}

/** What other objects mean for where a gated pod can go. The names of those tell no pods apart. */
export interface Reach {
  /** The same for the same. */
  readonly key: string;
  /** The nodes from which each of its volumes can be reached. */
  readonly volumes: readonly (readonly NodeSelectorTerm[])[];
  /** False if a claim is not bound yet, and so may get its volume anywhere, or if only one pod may use it. */
  readonly isPinnable: boolean;
  /** The counters that it adds to on its node. */
  readonly counters: readonly (readonly [counter: string, amount: number])[];
  readonly ties: readonly Tie[];
  /** Nodes that have just refused a pod like it. */
  readonly avoided: readonly string[];
}

export const ANYWHERE: Reach = { key: '', volumes: [], isPinnable: true, counters: [], ties: [], avoided: [] };
