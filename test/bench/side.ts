import type { Pod } from '../../policies/kubernetes.ts';

/** The CPUs of each queue. A pod asks for one. */
export const quotas = { wide: 1_000_000, narrow: 20, gangs: 100 };

export interface Plan {
  queue: keyof typeof quotas;
  /** The group that all the pods of the run form. */
  group?: string;
  groupSize?: number;
}

/** Whatever releases pods: podgate, Kueue or the floor. */
export interface Side {
  name: string;
  namespace: string;
  /** Known only for a process that the benchmark started. */
  pid?: () => number;
  /** Makes the cluster ready for this side's turn. */
  enter?: () => Promise<void>;
  pod: (name: string, plan: Plan) => Pod;
  /** What puts a Job in a queue. */
  jobMetadata?: (queue: Plan['queue'], isGang: boolean) => object;
  /** Gives a function to call with each pod event of one run. The floor releases through it, and Kueue's groups end. */
  drive?: (plan: Plan, fail: (error: unknown) => void) => (pod: Pod) => void;
}

/** No scheduler takes such a pod, so it never runs and is deleted at once. */
export const unscheduled = { schedulerName: 'podgate-bench' };
