export const PREFIX = 'podgate.dev/';
export const GATE = 'podgate.dev/admission';

export const QUEUE = 'podgate.dev/queue';
export const GROUP = 'podgate.dev/group';
export const DEFAULT_QUEUE = 'podgate.dev/default-queue';

export const GROUP_BY = 'podgate.dev/group-by';
export const RESERVE = 'podgate.dev/reserve';
/** On a workload only. */
export const GANG = 'podgate.dev/gang';
/** On a workload only: the others that must succeed first. */
export const AFTER = 'podgate.dev/after';
export const GROUP_SIZE = 'podgate.dev/group-size';
export const PRIORITY = 'podgate.dev/priority';
export const HOLD = 'podgate.dev/hold';
export const PREEMPTIBLE = 'podgate.dev/preemptible';
export const REQUIRE_TOPOLOGY = 'podgate.dev/require-topology';
export const PREFER_TOPOLOGY = 'podgate.dev/prefer-topology';
export const SLICES = 'podgate.dev/slices';
export const MAX_RUNTIME = 'podgate.dev/max-runtime';
export const AT_LIMIT = 'podgate.dev/at-limit';
export const STAGE = 'podgate.dev/stage';

export const GROUP_ID = 'podgate.dev/group-id';
export const QUEUED_AT = 'podgate.dev/queued-at';
export const ADMITTED_AT = 'podgate.dev/admitted-at';
export const FLAVOR = 'podgate.dev/flavor';
export const NODE = 'podgate.dev/node';
export const CHARGED_TO = 'podgate.dev/charged-to';
export const USER = 'podgate.dev/user';
export const DEVICES = 'podgate.dev/devices';
export const WOULD_WAIT = 'podgate.dev/would-wait';
export const AVOIDS = 'podgate.dev/avoids';
export const EVICTED_FOR = 'podgate.dev/evicted-for';

/** On a workload that podgate has suspended until its turn. It says so in words. */
export const PARKED = 'podgate.dev/parked';
/** On a workload: those of its `after` that were seen to succeed, since they may be deleted before it starts. */
export const AFTER_SUCCEEDED = 'podgate.dev/after-succeeded';

/** What users may write on a pod. */
export const USER_LABELS: readonly string[] = [QUEUE, GROUP];
export const USER_ANNOTATIONS: readonly string[] = [
  GROUP_BY,
  GROUP_SIZE,
  RESERVE,
  PRIORITY,
  HOLD,
  PREEMPTIBLE,
  REQUIRE_TOPOLOGY,
  PREFER_TOPOLOGY,
  SLICES,
  MAX_RUNTIME,
  AT_LIMIT,
  STAGE,
];

/** Those that may be changed on a waiting pod, and on a workload at any time. */
export const CHANGEABLE: readonly string[] = [PRIORITY, HOLD];

/** The annotations that only podgate writes. */
export const STAMPS: readonly string[] = [
  GROUP_ID,
  QUEUED_AT,
  ADMITTED_AT,
  FLAVOR,
  NODE,
  CHARGED_TO,
  EVICTED_FOR,
  USER,
  DEVICES,
  WOULD_WAIT,
  AVOIDS,
];

/**
 * What an interruption writes, so that whoever comes next can finish or undo it. These are outside the guarded prefix,
 * since `podgate evict` writes them with its user's rights.
 */
export const INTERRUPTED_BY = 'interruption.podgate.dev/cause';
/** The same on all the pods that are stopped for one occasion. */
export const INTERRUPTION_ID = 'interruption.podgate.dev/id';
/** On a pod that has lost its Job's finalizer. */
export const UNTRACKED = 'interruption.podgate.dev/untracked';
/** On a workload that podgate has suspended. */
export const SUSPENDED_FIELDS = 'interruption.podgate.dev/suspended';

export const POLICY_CONFIGMAP = 'podgate-policy';
export const STATUS_CONFIGMAP = 'podgate-status';
export const ANSWERS_CONFIGMAP = 'podgate-answers';
export const USAGE_CONFIGMAP = 'podgate-usage';
export const USAGE_FILE = 'usage.json';
export const HISTORY_CONFIGMAP = 'podgate-history';
export const HISTORY_FILE = 'runs.jsonl.br';
export const POLICY_FILE = 'policy.yaml';
export const STATUS_FILE = 'status.json';
export const WHOLE_STATUS_FILE = 'status.json.br';

/** The last level of every topology. */
export const HOSTNAME = 'kubernetes.io/hostname';

/** The autoscaler's annotations, by which a pod takes the capacity that was provisioned for it. */
export const CONSUME_REQUEST = 'autoscaling.x-k8s.io/consume-provisioning-request';
export const PROVISIONING_CLASS = 'autoscaling.x-k8s.io/provisioning-class-name';
export const ANSWERS_FILE = 'answers.json.br';
/** On the Lease, while the answers are more than two seconds behind: by how many. */
export const ANSWERS_LAG = 'leader.podgate.dev/answers-lag';
