import { ensure } from '../collections.ts';
import { at, hasCondition, mapOf, replicasOf, textAt, valuesOf, type Workload } from './fields.ts';
import { jobPods, ofJobs } from './job.ts';
import { conditionsWith, deadlock, namedByLabel, sizeOf, type Gang, type Kind, type Replicas } from './kind.ts';

export const JOBSET_UID = 'jobset.sigs.k8s.io/jobset-uid';
const REPLICATED_JOB = 'jobset.sigs.k8s.io/replicatedjob-name';
const EXCLUSIVE = 'alpha.jobset.sigs.k8s.io/exclusive-topology';

const jobsOf = ({ spec }: Workload): unknown[] => valuesOf(at(spec, 'replicatedJobs'));
const isAnnotated = (owner: unknown, key: string): boolean => mapOf(owner, 'annotations')?.[key] !== undefined;

function placesExclusively(jobSet: Workload, job: unknown): boolean {
  const template = at(job, 'template');
  // JobSet hands down both annotations from each level that has the first, and its webhook reads them on the pod.
  const sources = [
    at(template, 'spec', 'template'),
    ...[jobSet, template].filter((one) => isAnnotated(one, EXCLUSIVE)),
  ];
  const has = (key: string): boolean => sources.some((source) => isAnnotated(source, key));
  // With this second annotation the nodes are labelled beforehand, and no pod waits for another's node.
  return jobPods(at(template, 'spec')) > 1 && has(EXCLUSIVE) && !has('alpha.jobset.sigs.k8s.io/node-selector');
}

/** The same for Jobs that are created at the same moment. */
function startOf(jobSet: Workload, job: unknown): string {
  if (at(jobSet.spec, 'startupPolicy', 'startupPolicyOrder') === 'InOrder') return textAt(job, 'name') ?? '';
  const awaited = valuesOf(at(job, 'dependsOn')).map((one) => `${textAt(one, 'name')} ${textAt(one, 'status')}`);
  return awaited.sort().join();
}

/** Each stage is a gang. One of several Jobs is named for the first of them. */
function gangs(jobSet: Workload): Gang[] {
  const jobs = jobsOf(jobSet);
  if (jobs.some((job) => placesExclusively(jobSet, job)))
    throw deadlock(
      `Exclusive placement creates a Job's other pods only after its first has a node. Remove ${EXCLUSIVE}`,
    );
  const stages = new Map<string, { stage: string | undefined; members: Replicas[] }>();
  for (const [index, job] of jobs.entries()) {
    const { members } = ensure(stages, startOf(jobSet, job), () => ({ stage: textAt(job, 'name'), members: [] }));
    members.push(ofJobs(`/spec/replicatedJobs/${index}/template/spec`, at(job, 'template', 'spec'), replicasOf(job)));
  }
  return [...stages.values()].flatMap(({ stage, members }): Gang[] => {
    const gang = { members, groupBy: JOBSET_UID, scales: true };
    if (stages.size === 1) return [gang];
    if (sizeOf(gang) === 0) return [];
    return [members.length === 1 ? { ...gang, groupBy: `${JOBSET_UID},${REPLICATED_JOB}` } : { ...gang, stage }];
  });
}

/** It sees only its Jobs' conditions, so a pod that is hidden from its Job costs it no restart. */
export const jobSet: Kind = {
  name: 'JobSet',
  group: 'jobset.x-k8s.io',
  resource: 'jobsets',
  runs: 'toCompletion',
  nameOnPod: namedByLabel('jobset.sigs.k8s.io/jobset-name'),
  jobSpecs: (workload) => jobsOf(workload).map((job) => at(job, 'template', 'spec')),
  gangs,
  isOver: (workload) => hasCondition(workload, 'Completed', 'Failed'),
  hasSucceeded: (workload) => hasCondition(workload, 'Completed'),
  suspension: { fields: ['spec.suspend'] },
  // A failure of one of its Jobs would only restart it.
  fail: (workload, why) => [
    { status: { conditions: conditionsWith(workload, 'Failed', why), terminalState: 'Failed' } },
  ],
};
