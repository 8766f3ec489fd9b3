import { listOf, quote, Refusal } from '../errors.ts';
import { GANG, GROUP_BY, GROUP_SIZE } from '../keys.ts';
import { at, entriesOf, mapOf, numberAt, typeOf, type Workload } from './workloads-templates.ts';

/** How one kind of workload makes its pods. */
interface GangRule {
  /** How many pods of one run are created before any has started. */
  readonly count: (spec: unknown) => number;
  /** The label that the framework gives every pod of a run. Without one, they share a controller. */
  readonly groupBy?: string;
  /** The path under which the members' templates lie, if there are others. */
  readonly within?: string;
  /** The count can change while pods run, so the size stays as first written: a new one would replace them. */
  readonly scales?: boolean;
  /** If some pods are created only after others have started: the cause and the remedy. */
  readonly staged?: (workload: Workload) => string | undefined;
  /** If the framework makes some other pod from a member's template: what follows, and the remedy. */
  readonly doubt?: (workload: Workload) => string | undefined;
}

const valuesOf = (value: unknown): unknown[] => entriesOf(value).map(([, item]) => item);
const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);
const replicas = (spec: unknown): number => numberAt(spec, 'replicas') ?? 1;
const annotated = (owner: unknown, key: string): boolean => mapOf(owner, 'annotations')?.[key] !== undefined;

const jobPods = (spec: unknown): number =>
  Math.min(numberAt(spec, 'parallelism') ?? 1, numberAt(spec, 'completions') ?? Infinity);

function rayPods(spec: unknown): number {
  const workers = valuesOf(at(spec, 'workerGroupSpecs')).map((group) => {
    if (at(group, 'suspend') === true) return 0;
    const least = numberAt(group, 'minReplicas') ?? 0;
    // The autoscaler may take a group down to its minimum at any time.
    const wanted = at(spec, 'enableInTreeAutoscaling') === true ? least : (numberAt(group, 'replicas') ?? 0);
    const groups = Math.min(Math.max(wanted, least), numberAt(group, 'maxReplicas') ?? Infinity);
    return groups * Math.max(numberAt(group, 'numOfHosts') ?? 1, 1);
  });
  return 1 + sum(workers);
}

function rayCleanup(workload: Workload): string | undefined {
  const options = at(at(workload.spec, 'rayClusterSpec') ?? workload.spec, 'gcsFaultToleranceOptions');
  const tolerant =
    options !== undefined || mapOf(workload, 'annotations')?.['ray.io/ft-enabled']?.toLowerCase() === 'true';
  if (!tolerant || at(options, 'backend') === 'rocksdb') return undefined;
  return (
    "KubeRay makes its Redis cleanup pod from the head's template, so that pod will wait for a gang that is gone. " +
    `Clean Redis yourself after deleting the cluster, or remove ${GANG}.`
  );
}

function pytorchPods(spec: unknown): number {
  const policy = at(spec, 'elasticPolicy');
  const elastic = numberAt(policy, 'minReplicas') ?? numberAt(policy, 'maxReplicas') ?? Infinity;
  const roles = entriesOf(at(spec, 'pytorchReplicaSpecs'));
  return sum(roles.map(([role, set]) => Math.min(replicas(set), /^worker$/i.test(role) ? elastic : Infinity)));
}

function jobSetStages(workload: Workload): string | undefined {
  const jobs = valuesOf(at(workload.spec, 'replicatedJobs'));
  if (jobs.some((job) => valuesOf(at(job, 'dependsOn')).length > 0))
    return 'dependsOn creates a Job only after another has started. Remove dependsOn';
  if (jobs.length > 1 && at(workload.spec, 'startupPolicy', 'startupPolicyOrder') === 'InOrder')
    return 'InOrder creates a Job only after the one before is ready. Set startupPolicyOrder: AnyOrder';
  const exclusive = 'alpha.jobset.sigs.k8s.io/exclusive-topology';
  const follows = (job: unknown): boolean => {
    const template = at(job, 'template');
    const pod = at(template, 'spec', 'template');
    // JobSet hands down both annotations from each level that has the first, and its webhook reads them on the pod.
    const sources = [pod, ...[workload, template].filter((owner) => annotated(owner, exclusive))];
    const has = (key: string): boolean => sources.some((source) => annotated(source, key));
    // With this second annotation the nodes are labelled beforehand, and no pod waits for another's node.
    return jobPods(at(template, 'spec')) > 1 && has(exclusive) && !has('alpha.jobset.sigs.k8s.io/node-selector');
  };
  return jobs.some(follows)
    ? `Exclusive placement creates a Job's other pods only after its first has a node. Remove ${exclusive}`
    : undefined;
}

const leaderWorkerPods = (spec: unknown): number => numberAt(spec, 'leaderWorkerTemplate', 'size') ?? 1;

function leaderWorkerStages(workload: Workload): string | undefined {
  if (leaderWorkerPods(workload.spec) === 1) return undefined;
  if (at(workload.spec, 'startupPolicy') === 'LeaderReady')
    return 'LeaderReady creates workers only after their leader is ready. Set startupPolicy: LeaderCreated';
  const exclusive = 'leaderworkerset.sigs.k8s.io/exclusive-topology';
  return annotated(workload, exclusive)
    ? `Exclusive placement creates workers only after their leader has a node. Remove ${exclusive}`
    : undefined;
}

const RULES = new Map<string, GangRule>([
  ['Job.batch', { count: jobPods, scales: true }],
  ['CronJob.batch', { count: (spec) => jobPods(at(spec, 'jobTemplate', 'spec')) }],
  [
    'StatefulSet.apps',
    {
      count: replicas,
      scales: true,
      staged: ({ spec }) =>
        at(spec, 'podManagementPolicy') === 'Parallel'
          ? undefined
          : 'OrderedReady creates a pod only after the one before is ready. Set podManagementPolicy: Parallel',
    },
  ],
  [
    'JobSet.jobset.x-k8s.io',
    {
      count: (spec) =>
        sum(valuesOf(at(spec, 'replicatedJobs')).map((job) => replicas(job) * jobPods(at(job, 'template', 'spec')))),
      groupBy: 'jobset.sigs.k8s.io/jobset-uid',
      scales: true,
      staged: jobSetStages,
    },
  ],
  [
    'LeaderWorkerSet.leaderworkerset.x-k8s.io',
    {
      count: leaderWorkerPods,
      groupBy: 'leaderworkerset.sigs.k8s.io/group-key',
      staged: leaderWorkerStages,
    },
  ],
  ['RayCluster.ray.io', { count: rayPods, groupBy: 'ray.io/cluster', scales: true, doubt: rayCleanup }],
  [
    'RayJob.ray.io',
    // The submitter is created once the cluster is ready, so it is no member.
    {
      count: (spec) => rayPods(at(spec, 'rayClusterSpec')),
      groupBy: 'ray.io/cluster',
      within: '/spec/rayClusterSpec/',
      doubt: rayCleanup,
    },
  ],
  ['PyTorchJob.kubeflow.org', { count: pytorchPods, scales: true }],
]);

/** The rule for a workload that asks to be a gang. Refuses one that could never be complete. */
export function gangRuleFor(workload: Workload): GangRule {
  const rule = RULES.get(typeOf(workload));
  if (!rule) {
    throw new Refusal(
      'UnsupportedGang',
      `${GANG} cannot count the pods of a ${quote(workload.kind ?? '')}. Write ${GROUP_SIZE} instead, with ` +
        `${GROUP_BY} if its pods have several owners. It knows ${listOf([...RULES.keys()])}.`,
    );
  }
  const staged = rule.staged?.(workload);
  if (staged) throw new Refusal('GangDeadlock', `The gang would never be complete. ${staged}, or remove ${GANG}.`);
  return rule;
}
