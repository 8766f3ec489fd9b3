import { at, hasCondition, numberAt, textAt, valuesOf, type Workload } from './fields.ts';
import { conditionsWith, type Ending, type Kind, type Replicas } from './kind.ts';

/** How many pods a Job runs at once. */
export const jobPods = (spec: unknown): number =>
  Math.min(numberAt(spec, 'parallelism') ?? 1, numberAt(spec, 'completions') ?? Infinity);

/** For `jobs` Jobs with the spec at `path`. */
export const ofJobs = (path: string, spec: unknown, jobs = 1): Replicas => ({
  path: `${path}/template`,
  count: jobs * jobPods(spec),
});

/** How many indexes a list such as `1,3-5` names. */
function countIndexes(list = ''): number {
  const ranges = list
    .split(',')
    .filter(Boolean)
    .map((range) => range.split('-').map(Number));
  return ranges.reduce((count, [first = 0, last = first]) => count + last - first + 1, 0);
}

/** The most pods that a Job will still run at once. */
export function podsLeft({ spec, status }: Workload): number {
  const uncounted = valuesOf(at(status, 'uncountedTerminatedPods', 'succeeded')).length;
  const succeeded = (numberAt(status, 'succeeded') ?? 0) + uncounted;
  const completions = numberAt(spec, 'completions');
  // A Job without `completions` makes no more pods once one has succeeded.
  if (completions === undefined) return succeeded > 0 ? 0 : jobPods(spec);
  return Math.max(0, Math.min(jobPods(spec), completions - succeeded - countIndexes(textAt(status, 'failedIndexes'))));
}

export const hasManyPods = ({ spec }: Workload): boolean =>
  (numberAt(spec, 'completions') ?? numberAt(spec, 'parallelism') ?? 1) > 1;

/** The Job controller deletes the pods of a Job that has this condition, and then fails it for the same reason. */
export const failureTarget = (job: Workload, why: Ending): object => ({
  conditions: conditionsWith(job, 'FailureTarget', why),
});

export const job: Kind = {
  name: 'Job',
  group: 'batch',
  resource: 'jobs',
  runs: 'toCompletion',
  jobSpecs: ({ spec }) => [spec],
  gangs: ({ spec }) => [{ members: [ofJobs('/spec', spec)], scales: true }],
  mostPods: podsLeft,
  endsWithItsPods: (workload) => at(workload.spec, 'completions') === undefined && podsLeft(workload) === 0,
  isOver: (workload) => hasCondition(workload, 'Complete', 'Failed', 'FailureTarget', 'SuccessCriteriaMet'),
  hasSucceeded: (workload) => hasCondition(workload, 'Complete', 'SuccessCriteriaMet'),
  suspension: { fields: ['spec.suspend'] },
  fail: (workload, why) => [{ status: failureTarget(workload, why) }],
};
