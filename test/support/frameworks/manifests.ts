import { manifest } from '../manifests.ts';

// Workloads that the real controllers accept too. `keys` are podgate's, without the prefix. In the options, `pod` is
// for `podTemplate`, and what a builder does not name goes into the workload's spec.

/** A command that takes `seconds` to stop on SIGTERM, and then exits with `exitCode`. */
export const onSigterm = (exitCode, seconds = 0) => `trap 'sleep ${seconds}; exit ${exitCode}' TERM; sleep infinity`;

/** By default the pod asks for one CPU, and runs until it is stopped. Other options go into its spec. */
export function podTemplate({ command = 'sleep infinity', requests = { cpu: 1 }, container = 'main', ...spec } = {}) {
  const amounts = Object.fromEntries(Object.entries(requests).map(([name, amount]) => [name, String(amount)]));
  const resources = { requests: amounts, limits: amounts };
  const containers = [{ name: container, image: 'example.test/work', command: ['sh', '-c', command], resources }];
  return { spec: { containers, ...spec } };
}

const named = (name, workload) => ({ ...workload, metadata: { ...workload.metadata, name } });

/** A JobSet's role: `replicas` Jobs of `pods` pods, each of which fails with its first pod. `job` adds to their spec. */
export function replicatedJob(name, { replicas = 1, pods = 1, pod = {}, job = {}, ...fields } = {}) {
  const template = podTemplate({ restartPolicy: 'Never', ...pod });
  const spec = { parallelism: pods, completions: pods, backoffLimit: 0, template, ...job };
  return { name, replicas, template: { spec }, ...fields };
}

/** A Job of `pods` pods at once, which fails with the first of them. */
export function job(keys = {}, { name = 'run', pods = 1, pod = {}, ...spec } = {}) {
  return named(name, manifest('batch/v1', 'Job', replicatedJob(name, { pods, pod, job: spec }).template.spec, keys));
}

/** A driver and two workers, unless `replicatedJobs` is given. */
export function jobSet(keys = {}, { name = 'run', pod = {}, ...spec } = {}) {
  const replicatedJobs = [replicatedJob('driver', { pod }), replicatedJob('workers', { pods: 2, pod })];
  return named(name, manifest('jobset.x-k8s.io/v1alpha2', 'JobSet', { replicatedJobs, ...spec }, keys));
}

export function leaderWorkerSet(keys = {}, { name = 'run', pod = {}, size = 3, restartPolicy, ...fields } = {}) {
  const [leaderTemplate, workerTemplate] = [podTemplate(pod), podTemplate(pod)];
  const spec = {
    replicas: 1,
    leaderWorkerTemplate: { size, restartPolicy, leaderTemplate, workerTemplate },
    ...fields,
  };
  return named(name, manifest('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', spec, keys));
}

/** A builder for one pod of the role `first`, and `workers` workers. */
function withRoles(apiVersion, kind, field, first, container) {
  return (keys = {}, { name = 'run', pod = {}, workers = 2, restartPolicy, ...spec } = {}) => {
    const role = (replicas) => ({ replicas, restartPolicy, template: podTemplate({ container, ...pod }) });
    const roles = { [first]: role(1), Worker: role(workers) };
    return named(name, manifest(apiVersion, kind, { [field]: roles, ...spec }, keys));
  };
}

export const mpiJob = withRoles('kubeflow.org/v2beta1', 'MPIJob', 'mpiReplicaSpecs', 'Launcher', 'main');
export const pyTorchJob = withRoles('kubeflow.org/v1', 'PyTorchJob', 'pytorchReplicaSpecs', 'Master', 'pytorch');
export const tfJob = withRoles('kubeflow.org/v1', 'TFJob', 'tfReplicaSpecs', 'Chief', 'tensorflow');
