import { table } from '../terminal/output.ts';
import { counted } from '../../../policies/errors.ts';

/** What a command did to one pod. */
export interface PodOutcome<Result extends string> {
  namespace: string;
  name: string;
  /** Empty for a pod with no queue label. */
  queue: string;
  result: Result | 'NotFound' | 'Failed';
  detail?: string;
}

const WORDS = {
  release: { done: 'Released', planned: 'WouldRelease' },
  evict: { done: 'Evicted', planned: 'WouldEvict' },
  adopt: { done: 'Adopted', planned: 'WouldAdopt' },
};

export const isFailure = ({ result }: PodOutcome<string>): boolean => result === 'Failed' || result === 'NotFound';

/** An outcome for each of `names` that no pod in `found` has. */
export function notFound(namespace: string, names: Set<string>, found: { name: string }[]): PodOutcome<never>[] {
  const seen = new Set(found.map(({ name }) => name));
  return [...names]
    .filter((name) => !seen.has(name))
    .map((name) => ({ namespace, name, queue: '', result: 'NotFound', detail: 'Check the name and --namespace.' }));
}

export function describeOutcomes(verb: keyof typeof WORDS, pods: PodOutcome<string>[], dryRun: boolean): string[] {
  const { done, planned } = WORDS[verb];
  const rows = pods.map((pod) => [pod.namespace, pod.name, pod.queue || '<none>', pod.result, pod.detail ?? '']);
  const changed = counted(pods.filter(({ result }) => result === done || result === planned).length, 'pod');
  const failures = pods.filter(isFailure).length;
  return [
    ...table(['NAMESPACE', 'POD', 'QUEUE', 'RESULT', 'DETAIL'], rows),
    dryRun ? `Would ${verb} ${changed}. This was a dry run: nothing changed.` : `${done} ${changed}.`,
    ...(failures > 0 ? [`${counted(failures, 'pod')} could not be ${done.toLowerCase()}.`] : []),
  ];
}
