import pLimit from 'p-limit';
import { quote } from '../../policies/errors.ts';
import { Workloads } from '../../policies/groups/workloads.ts';
import { HOLD } from '../../policies/keys.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { formatWorkload, type WorkloadName } from '../../policies/pods/workload.ts';
import { KINDS } from '../../policies/workloads/kinds.ts';
import { job } from '../../policies/workloads/job.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { refTo, workloadRecordOf } from '../../policies/workloads/record.ts';
import { WorkloadApi, type Stored } from '../../server/controller/workload-api.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import { messageOf } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { WRITES_AT_ONCE } from './cluster/gated-pods.ts';
import { ifAllowed } from './cluster/rights.ts';
import { isKind, podsOf, type Target } from './cluster/target.ts';
import { readWorkloads } from './cluster/workloads.ts';
import { print, printNotes, table, type OutputOptions } from './terminal/output.ts';

// `hold`, `unhold` and `prioritize` each set one annotation.

export interface AnnotateOptions extends ClusterChoice, OutputOptions {
  namespace?: string;
}

interface Subject extends WorkloadName {
  readonly path: string;
}

/** A bare name is that of a pod, or else of the pods' workload, or else of a Job. */
async function workloadNamed(
  client: KubeClient,
  namespace: string,
  target: Target,
  pods: readonly PodRecord[],
): Promise<Stored | undefined> {
  const { name } = target;
  if (!target.kind && pods.some((pod) => pod.name === name)) return undefined;
  const above = target.kind
    ? []
    : await readWorkloads(
        client,
        pods.flatMap(({ workloadRef }) => workloadRef ?? []),
      );
  const named = above.findLast(({ ref }) => ref.name === name)?.ref.kind ?? job.name;
  const kind = KINDS.find((one) => (target.kind ? isKind(target, one.name) : one.name === named));
  return kind && ifAllowed(new WorkloadApi(client).read(refTo(kind, namespace, name, undefined)));
}

/** Refuses a change that would do nothing, since a workload above the subject has its own value. */
async function refuseIfOverruled(
  client: KubeClient,
  pods: readonly PodRecord[],
  key: string,
  subject?: WorkloadName,
): Promise<void> {
  const refs = pods.flatMap(({ workloadRef }) => workloadRef ?? []);
  const workloads = new Workloads();
  for (const record of await readWorkloads(client, refs))
    workloads.apply({ kind: 'workload', ref: record.ref, record });
  for (const ref of refs) {
    const { authorities } = workloads.peek(ref);
    const own = authorities.findIndex(({ ref }) => ref.kind === subject?.kind && ref.name === subject.name);
    const above = authorities
      .slice(0, own < 0 ? undefined : own)
      .find((one) => (key === HOLD ? one.hold : one.priority) !== undefined);
    if (above) {
      const whose = subject ? `the ${subject.kind}` : 'its pods';
      throw new Error(
        `The ${above.ref.kind}'s own ${key} overrules that of ${whose}. Run the command on ${formatWorkload(above.ref)} instead.`,
      );
    }
  }
}

/** A workload passes the annotation on to its waiting pods and its later ones. For all else, the waiting pods get it. */
async function subjectsOf(client: KubeClient, namespace: string, target: Target, key: string): Promise<Subject[]> {
  const { kind, name } = target;
  const pods = (await podsOf(client, namespace, target)).map((pod) => recordOf(pod));
  const waiting = pods.filter(({ gated }) => gated);
  const stored = await workloadNamed(client, namespace, target, pods);
  const record = stored && workloadRecordOf(stored.kind, stored.workload);
  if (stored && record && ((record.queue ?? record.user) !== undefined || pods.some(({ queue }) => queue))) {
    await refuseIfOverruled(client, waiting, key, record.ref);
    if (key === HOLD && pods.length > 0 && waiting.length === 0) {
      const what = formatWorkload(record.ref);
      printNotes([`no pod of ${what} waits. Those that run are left alone, so this is for its later pods only.`]);
    }
    return [{ kind: stored.kind.name, name, path: stored.path }];
  }
  await refuseIfOverruled(client, waiting, key);
  if (waiting.length > 0)
    return waiting.map((pod) => ({ kind: 'Pod', name: pod.name, path: resourcePath('v1/pods', pod) }));
  const what = quote(kind ? `${kind}/${name}` : name);
  throw new Error(
    pods.length > 0
      ? `No pod of ${what} waits, and a released pod cannot be changed.`
      : `Namespace ${quote(namespace)} has no pod of ${what}. Check the name and --namespace.`,
  );
}

export async function annotate(target: Target, key: string, value: string, options: AnnotateOptions): Promise<void> {
  await withClient(options, async (client) => {
    const { namespace = client.namespace } = options;
    const items = await pLimit(WRITES_AT_ONCE).map(
      await subjectsOf(client, namespace, target, key),
      async ({ kind, name, path }) => {
        const patched = client.mergePatch(path, { metadata: { annotations: { [key]: value } } });
        return { kind, name, error: await patched.then(() => undefined, messageOf) };
      },
    );
    const rows = items.map(({ kind, name, error }) => [kind, name, error ?? `${key}: ${value}`]);
    const complete = items.every(({ error }) => error === undefined);
    print(
      { data: { namespace, key, value, items }, lines: table(['KIND', 'NAME', 'RESULT'], rows), complete },
      options,
    );
  });
}
