/** Workloads as people write them. `keys` are podgate's, without the prefix. */
export function manifest(apiVersion, kind, spec, keys = {}) {
  const written = (isLabel) =>
    Object.fromEntries(
      Object.entries(keys)
        .filter(([key]) => ['queue', 'group'].includes(key) === isLabel)
        .map(([key, value]) => [`podgate.dev/${key}`, value]),
    );
  return { apiVersion, kind, metadata: { name: 'run', labels: written(true), annotations: written(false) }, spec };
}

export const template = (restartPolicy = 'Never') => ({
  spec: {
    restartPolicy,
    containers: [{ name: 'main', image: 'example.test/work', resources: { requests: { cpu: '1' } } }],
  },
});

const served = () => ({
  selector: { matchLabels: { app: 'run' } },
  template: { metadata: { labels: { app: 'run' } }, ...template('Always') },
});

const raySpec = (group = {}) => ({
  headGroupSpec: { template: template() },
  workerGroupSpecs: [{ groupName: 'small', replicas: 2, minReplicas: 1, template: template(), ...group }],
});

export const job = (keys, spec = {}) => manifest('batch/v1', 'Job', { template: template(), ...spec }, keys);

export const cronJob = (keys, spec = {}) =>
  manifest('batch/v1', 'CronJob', { schedule: '0 0 1 1 *', jobTemplate: { spec: job({}, spec).spec } }, keys);

export const deployment = (keys, spec = {}) => manifest('apps/v1', 'Deployment', { ...served(), ...spec }, keys);

export const statefulSet = (keys, spec = {}) =>
  manifest(
    'apps/v1',
    'StatefulSet',
    { ...served(), serviceName: 'members', replicas: 3, podManagementPolicy: 'Parallel', ...spec },
    keys,
  );

export function jobSet(keys, spec = {}, workers = {}) {
  const replicatedJobs = [
    { name: 'driver', template: { spec: job({}).spec } },
    { name: 'workers', replicas: 1, template: { spec: job({}, { parallelism: 2, completions: 2 }).spec }, ...workers },
  ];
  return manifest('jobset.x-k8s.io/v1alpha2', 'JobSet', { replicatedJobs, ...spec }, keys);
}

export function leaderWorkerSet(keys, spec = {}) {
  const leaderWorkerTemplate = { size: 3, leaderTemplate: template('Always'), workerTemplate: template('Always') };
  return manifest(
    'leaderworkerset.x-k8s.io/v1',
    'LeaderWorkerSet',
    { replicas: 2, leaderWorkerTemplate, ...spec },
    keys,
  );
}

export const rayCluster = (keys, spec = {}, group = {}) =>
  manifest('ray.io/v1', 'RayCluster', { ...raySpec(group), ...spec }, keys);

export const rayJob = (keys) =>
  manifest('ray.io/v1', 'RayJob', { rayClusterSpec: raySpec(), submitterPodTemplate: template() }, keys);

export function pyTorchJob(keys, spec = {}, replicas = 2) {
  const pytorchReplicaSpecs = { Master: { template: template() }, Worker: { replicas, template: template() } };
  return manifest('kubeflow.org/v1', 'PyTorchJob', { pytorchReplicaSpecs, ...spec }, keys);
}

export const rayService = (keys) => manifest('ray.io/v1', 'RayService', { rayClusterConfig: raySpec() }, keys);

const roles = (first) => ({ [first]: { template: template() }, Worker: { replicas: 2, template: template() } });

export const mpiJob = (keys, spec = {}) =>
  manifest('kubeflow.org/v2beta1', 'MPIJob', { mpiReplicaSpecs: roles('Launcher'), ...spec }, keys);

export const kubeflowJob = (kind, field, keys) => manifest('kubeflow.org/v1', kind, { [field]: roles('Master') }, keys);

export const trainJob = (keys, spec = {}) =>
  manifest('trainer.kubeflow.org/v1alpha1', 'TrainJob', { runtimeRef: { name: 'torch' }, ...spec }, keys);

export const sparkApplication = (keys, spec = {}) =>
  manifest(
    'sparkoperator.k8s.io/v1beta2',
    'SparkApplication',
    { type: 'Scala', driver: { cores: 1, memory: '512m' }, executor: { instances: 2, memory: '4g' }, ...spec },
    keys,
  );

export const appWrapper = (keys, objects = [job({}, { parallelism: 2 }), manifest('v1', 'Pod', template().spec)]) =>
  manifest(
    'workload.codeflare.dev/v1beta2',
    'AppWrapper',
    { components: objects.map((template) => ({ template })) },
    keys,
  );
