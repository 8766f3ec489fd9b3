import { orRefusal, Refusal } from '../errors.ts';
import { GANG, GROUP, GROUP_BY, GROUP_SIZE, QUEUE, RESERVE, STAGE, USER_ANNOTATIONS, USER_LABELS } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { without, type Labels, pick } from '../pods/selector.ts';
import { flag, readTerms } from '../pods/terms.ts';
import { mapOf, typeOf, type Workload } from '../workloads/fields.ts';
import { sizeOf, type Gang, type Replicas } from '../workloads/kind.ts';
import { gangsOf, templatesOf } from '../workloads/kinds.ts';
import { podSpecOf, reserveFor } from '../workloads/template-pod.ts';
import type { Template } from '../workloads/templates.ts';

/** Labels and annotations. Those that are not podgate's are ignored. */
export interface Keys extends Pick<ObjectMeta, 'labels' | 'annotations'> {
  /** Annotations for the pods of one template, by its path. */
  readonly byTemplate?: ReadonlyMap<string, Labels>;
}
export type Wanted = Record<'labels' | 'annotations', Labels>;

/** What each of a workload's templates should carry, by its path. */
export type Plan = ReadonlyMap<string, Wanted>;

export const WORKLOAD_ANNOTATIONS = [...USER_ANNOTATIONS, GANG];

export const keysOf = (template: unknown): Wanted => ({
  labels: pick(mapOf(template, 'labels'), USER_LABELS),
  annotations: pick(mapOf(template, 'annotations'), WORKLOAD_ANNOTATIONS),
});

/** The sizes that a gang's templates were given, by path, unless its author chose them. */
export function settledSizes(old: Workload, { annotations = {} }: Keys): ReadonlyMap<string, string | undefined> {
  const isCounted = orRefusal(() => flag(annotations, GANG)) === true && annotations[GROUP_SIZE] === undefined;
  return new Map(
    isCounted ? templatesOf(old).map(({ path, value }) => [path, keysOf(value).annotations[GROUP_SIZE]]) : [],
  );
}

/** Kinds that a `group-size` alone makes a gang. */
const SIZED = ['Job.batch', 'CronJob.batch', 'StatefulSet.apps', 'MPIJob.kubeflow.org'];

export const waitsForSiblings = ({ labels = {}, annotations = {} }: Keys): boolean =>
  Number(annotations[GROUP_SIZE]) > 1 && (labels[GROUP] ?? annotations[GROUP_BY]) === undefined;

function checkedSize({ kind }: Workload, gang: Gang, given: string | undefined): string {
  const pods = sizeOf(gang);
  const size = given ?? String(pods);
  if (size === '0') {
    throw new Refusal(
      'InvalidValue',
      `A ${kind} of no pods gives its gang no size. Annotate it with ${GROUP_SIZE}, or raise its count.`,
    );
  }
  if (pods === 0 || pods >= readTerms({ [GROUP_SIZE]: size }).groupSize) return size;
  throw new Refusal(
    'GangDeadlock',
    `The gang waits for ${size} pods, and this ${kind} would make only ${pods}. ` +
      `Keep its parallelism or replicas, or annotate it with ${GROUP_SIZE}: "${pods}".` +
      (kind === 'Job' ? ' A Job that has started must be created again.' : ''),
  );
}

/** Members that are made before the rest of their gang reserve its quota, and wait only for each other. */
function sizing(workload: Workload, gang: Gang, member: Replicas, size: string | undefined): Labels {
  const reserve = member.reserve?.();
  if (gang.isUnsized) return reserve === undefined ? {} : { [RESERVE]: reserve };
  const checked = checkedSize(workload, gang, size);
  const first = sizeOf({ members: gang.members.filter(({ isLate }) => !isLate) });
  if (member.isLate === true || first === sizeOf(gang)) return { [GROUP_SIZE]: checked };
  const templates = new Map(templatesOf(workload).map(({ path, value }) => [path, value]));
  return {
    [GROUP_SIZE]: String(Math.min(first, Number(checked))),
    [RESERVE]: reserveFor(gang.members.map(({ path, count }) => ({ spec: podSpecOf(templates.get(path)), count }))),
  };
}

/** The annotations for the pods of each template. */
function annotationsFor(
  workload: Workload,
  keys: Keys,
  settled: ReturnType<typeof settledSizes>,
): (template: Template) => Labels {
  const annotations = pick(keys.annotations, USER_ANNOTATIONS);
  if (!flag(keys.annotations ?? {}, GANG) && !(SIZED.includes(typeOf(workload)) && waitsForSiblings(keys)))
    return () => annotations;
  const { [GROUP_SIZE]: given, ...unsized } = annotations;
  const gangs = gangsOf(workload);
  const [first] = settled.values();
  return ({ path }) => {
    const gang = gangs.find(({ members }) => members.some((one) => one.path === path));
    const member = gang?.members.find((one) => one.path === path);
    if (!gang || !member) return unsized;
    const { groupBy, stage, scales, isUnsized } = gang;
    const kept = scales ? (settled.get(path) ?? first) : undefined;
    // One size cannot serve several gangs, so it is taken as the most that any waits for.
    const chosen = gangs.length > 1 && Number(given) > sizeOf(gang) ? undefined : given;
    const reserves = !isUnsized || member.reserve !== undefined;
    return {
      ...(groupBy !== undefined && keys.labels?.[GROUP] === undefined && { [GROUP_BY]: groupBy }),
      ...(stage !== undefined && { [STAGE]: stage }),
      ...sizing(workload, gang, RESERVE in annotations ? { ...member, reserve: undefined } : member, chosen ?? kept),
      ...(reserves ? unsized : without(unsized, RESERVE)),
    };
  };
}

/** `isQueued` says that its pods are managed, even if the workload itself names no queue. */
export function planFor(
  workload: Workload,
  keys: Keys,
  settled: ReturnType<typeof settledSizes>,
  isQueued = false,
): Plan {
  const labels = pick(keys.labels, USER_LABELS);
  if (labels[QUEUE] === undefined && !isQueued) return new Map();
  const forPods = annotationsFor(workload, keys, settled);
  const wantedIn = (template: Template): Wanted => {
    // So that a CronJob's Jobs can be selected by their queue.
    if (template.makes === 'jobs') return { labels: pick(labels, [QUEUE]), annotations: {} };
    if (template.makes === 'pods')
      return { labels, annotations: { ...keys.byTemplate?.get(template.path), ...forPods(template) } };
    return { labels, annotations: pick(keys.annotations, WORKLOAD_ANNOTATIONS) };
  };
  return new Map(templatesOf(workload).map((template) => [template.path, wantedIn(template)]));
}
