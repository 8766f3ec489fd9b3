import { isGated } from '../../../deploy/sandbox/pods.ts';
import { until } from '../../../deploy/sandbox/until.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { pathOf, pathTo } from './kinds.ts';
import { conditionOf, holds, isDeleted } from './objects.ts';

const NAME_LABELS = {
  Job: 'batch.kubernetes.io/job-name',
  JobSet: 'jobset.sigs.k8s.io/jobset-name',
  LeaderWorkerSet: 'leaderworkerset.sigs.k8s.io/name',
};

/** Creates a Job or a framework's workload in the team's namespace, and returns the means to follow it. */
export async function submit(team, manifest) {
  const { client } = team;
  const created = await client.create(pathOf(manifest, { namespace: team.name }), manifest);
  const { name, uid } = created.metadata;
  const labelSelector = `${NAME_LABELS[manifest.kind] ?? 'training.kubeflow.org/job-name'}=${name}`;
  const get = () => client.get(pathTo(created));
  /** In the order of their names, with those that have ended or terminate. */
  const pods = () => client.list(team.path(), { labelSelector });
  const running = async () => (await pods()).filter((pod) => pod.status.phase === 'Running' && !isDeleted(pod));
  const waiting = async () => (await pods()).filter((pod) => isGated(pod) && !isDeleted(pod));
  const events = async (reason) => {
    const fieldSelector = `involvedObject.kind=${manifest.kind},involvedObject.name=${name},source=podgate,reason=${reason}`;
    return client.list(resourcePath('v1/events', { namespace: team.name }), { fieldSelector });
  };

  return {
    name,
    uid,
    get,
    pods,
    running,
    waiting,
    events,
    status: async () => (await get()).status ?? {},
    holds: async (type) => holds(await get(), type),
    edit: (patch) => client.mergePatch(pathTo(created), patch),
    editStatus: (status) => client.mergePatch(pathTo(created, 'status'), { status }),
    delete: () => client.delete(pathTo(created), { propagationPolicy: 'Background' }),

    /** Waits until exactly `count` pods run, none of them among `former`, and returns them. */
    untilRunning: (count, former = []) =>
      until(async () => {
        const found = await running();
        const isNew = (pod) => !former.some(({ metadata }) => metadata.uid === pod.metadata.uid);
        return found.length === count && found.every(isNew) && found;
      }, `${count} running pods of ${name}`),

    /** Waits until it has exactly `count` pods, and all of them have the gate. */
    untilWaiting: (count) =>
      until(async () => {
        const found = await pods();
        return found.length === count && found.every((pod) => isGated(pod) && !isDeleted(pod)) && found;
      }, `${count} waiting pods of ${name}`),

    /** Waits for `count` Events with this reason on the workload itself, and returns their messages. */
    untilEvents: (reason, count = 1) =>
      until(async () => {
        const messages = (await events(reason)).flatMap(({ message, count = 1 }) => Array(count).fill(message));
        return messages.length >= count && messages;
      }, `${count} ${reason} Events of ${name}`),

    untilNoPods: () => until(async () => (await pods()).length === 0, `the last pod of ${name} to go`),

    /** Waits until the condition is True, and returns it. */
    untilCondition: (type) =>
      until(async () => {
        const workload = await get();
        return holds(workload, type) && conditionOf(workload, type);
      }, `${name} to be ${type}`),
  };
}
