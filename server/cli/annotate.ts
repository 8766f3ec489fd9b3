import pLimit from 'p-limit';
import { quote } from '../../policies/errors.ts';
import { HOLD, QUEUE } from '../../policies/keys.ts';
import type { Job, KubeObject, Pod } from '../../policies/kubernetes.ts';
import { jobRecordOf } from '../../policies/pods/job.ts';
import { recordOf } from '../../policies/pods/record.ts';
import { ownerOf } from '../../policies/pods/workload.ts';
import { withClient, type KubeClient } from '../kube/client.ts';
import { messageOf } from '../kube/errors.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { resourcePath } from '../kube/paths.ts';
import { WRITES_AT_ONCE } from './cluster/gated-pods.ts';
import { ifAllowed } from './cluster/rights.ts';
import { isKind, podsOf, type Target } from './cluster/target.ts';
import { print, printNotes, table, type OutputOptions } from './terminal/output.ts';

// `hold`, `unhold` and `prioritize` each set one annotation.

export interface AnnotateOptions extends ClusterChoice, OutputOptions {
  namespace?: string;
}

const RESOURCES = { Job: 'batch/v1/jobs', Pod: 'v1/pods' };

interface Subject {
  readonly kind: keyof typeof RESOURCES;
  readonly name: string;
}

const nameOf = ({ metadata }: KubeObject): string => metadata?.name ?? '';

/** Refuses pods whose Job overrules them, since a change to those would do nothing. */
async function unlessOverruled(
  client: KubeClient,
  namespace: string,
  pods: readonly Pod[],
  key: string,
): Promise<Subject[]> {
  const owners = pods.map(({ metadata }) => ownerOf(metadata ?? {}));
  for (const name of new Set(owners.flatMap((owner) => (owner?.kind === 'Job' ? owner.name : [])))) {
    const job = await ifAllowed(client.find<Job>(resourcePath(RESOURCES.Job, { namespace, name })));
    const record = job?.metadata?.labels?.[QUEUE] === undefined ? undefined : jobRecordOf(job);
    if ((key === HOLD ? record?.hold : record?.priority) !== undefined)
      throw new Error(`The Job's own ${key} overrules that of its pods. Run the command on job/${name} instead.`);
  }
  return pods.map((pod) => ({ kind: 'Pod', name: nameOf(pod) }));
}

/** A Job that names its queue passes the annotation on to its later pods too. For all else, the waiting pods get it. */
async function subjectsOf(client: KubeClient, namespace: string, target: Target, key: string): Promise<Subject[]> {
  const { kind, name } = target;
  const pods = await podsOf(client, namespace, target);
  const mayBeJob = kind ? isKind(target, 'Job') : !pods.some((pod) => nameOf(pod) === name);
  const job = mayBeJob
    ? await ifAllowed(client.find<Job>(resourcePath(RESOURCES.Job, { namespace, name })))
    : undefined;
  const waiting = pods.filter((pod) => recordOf(pod).gated);
  if (job?.metadata?.labels?.[QUEUE] !== undefined) {
    if (pods.length > 0 && waiting.length === 0)
      printNotes([`no pod of job/${name} waits. Those that run are left alone, so this is for its later pods only.`]);
    return [{ kind: 'Job', name }];
  }
  if (waiting.length > 0) return unlessOverruled(client, namespace, waiting, key);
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
      async (subject) => {
        const path = resourcePath(RESOURCES[subject.kind], { namespace, name: subject.name });
        const patched = client.mergePatch(path, { metadata: { annotations: { [key]: value } } });
        return { ...subject, error: await patched.then(() => undefined, messageOf) };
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
