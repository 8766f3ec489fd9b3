import fastJsonPatch, { type Operation } from 'fast-json-patch';
import type { NamespaceRecord, Policy } from '../config/policy.ts';
import { orRefusal, quote, Refusal } from '../errors.ts';
import { GANG, GROUP, GROUP_BY, GROUP_SIZE, QUEUE, USER_ANNOTATIONS, USER_LABELS } from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { controllerOf } from '../pods/identity.ts';
import type { Labels } from '../pods/selector.ts';
import { flag, readTerms } from '../pods/terms.ts';
import { gangRuleFor } from './gang.ts';
import { editMap } from './mutate.ts';
import type { Verdict } from './review.ts';
import { checkKeys, checkQueue } from './validate.ts';
import { at, mapOf, podTemplatesOf, typeOf, type Template, type Workload } from './workloads-templates.ts';

/** Labels and annotations. Those that are not podgate's are ignored. */
type Keys = Pick<ObjectMeta, 'labels' | 'annotations'>;

export interface WorkloadChange {
  readonly workload: Workload;
  /** Absent at creation. */
  readonly old?: Workload | undefined;
  /** What `workload` asks for, and what `old` did. By default their own metadata. */
  readonly keys?: Keys | undefined;
  readonly oldKeys?: Keys | undefined;
  readonly namespace: NamespaceRecord;
  readonly policy: Policy | undefined;
}

const PLACES = ['labels', 'annotations'] as const;
const WORKLOAD_ANNOTATIONS = [...USER_ANNOTATIONS, GANG];
const JOB_TEMPLATE = '/spec/jobTemplate';

type Wanted = Record<(typeof PLACES)[number], Labels>;
/** What the template at a path should carry. */
type Plan = (path: string) => Wanted;

const NOTHING: Wanted = { labels: {}, annotations: {} };

const pick = (map: Labels | undefined, names: readonly string[]): Labels =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => names.includes(key)));

const keysOf = (template: unknown): Wanted => ({
  labels: pick(mapOf(template, 'labels'), USER_LABELS),
  annotations: pick(mapOf(template, 'annotations'), USER_ANNOTATIONS),
});

const same = (a: unknown, b: unknown): boolean => fastJsonPatch.compare([a], [b]).length === 0;

/** The size that a gang's templates were given, unless its author chose it. */
function settledSize(old: Workload, { annotations = {} }: Keys): string | undefined {
  if (orRefusal(() => flag(annotations, GANG)) !== true || annotations[GROUP_SIZE] !== undefined) return undefined;
  return keysOf(podTemplatesOf(old)[0]?.value).annotations[GROUP_SIZE];
}

/** Kinds whose pods all have one controller, so that a `group-size` makes them a gang. */
const ONE_OWNER = ['Job.batch', 'CronJob.batch', 'StatefulSet.apps'];

const waitsForSiblings = ({ labels = {}, annotations = {} }: Keys): boolean =>
  Number(annotations[GROUP_SIZE]) > 1 && (labels[GROUP] ?? annotations[GROUP_BY]) === undefined;

function planFor(workload: Workload, keys: Keys, settled: string | undefined): Plan {
  const queue = keys.labels?.[QUEUE];
  if (queue === undefined) return () => NOTHING;
  const labels = pick(keys.labels, USER_LABELS);
  const annotations = pick(keys.annotations, USER_ANNOTATIONS);
  // podgate reads a gang's remaining completions from the Jobs that have a queue label.
  const plain: Plan = (path) =>
    path === JOB_TEMPLATE ? { ...NOTHING, labels: { [QUEUE]: queue } } : { labels, annotations };
  if (!flag(keys.annotations ?? {}, GANG) && !(ONE_OWNER.includes(typeOf(workload)) && waitsForSiblings(keys)))
    return plain;

  const { count, groupBy, within = '/spec/', scales } = gangRuleFor(workload);
  const pods = count(workload.spec);
  const size = annotations[GROUP_SIZE] ?? (scales ? settled : undefined) ?? String(pods);
  if (size === '0') {
    throw new Refusal(
      'InvalidValue',
      `A ${workload.kind} of no pods gives its gang no size. Annotate it with ${GROUP_SIZE}, or raise its count.`,
    );
  }
  if (pods > 0 && pods < readTerms({ [GROUP_SIZE]: size }).groupSize) {
    throw new Refusal(
      'GangDeadlock',
      `The gang waits for ${size} pods, and this ${workload.kind} would make only ${pods}. ` +
        `Keep its parallelism or replicas, or annotate it with ${GROUP_SIZE}: "${pods}".` +
        (workload.kind === 'Job' ? ' A Job that has started must be created again.' : ''),
    );
  }
  const named = groupBy !== undefined && labels[GROUP] === undefined;
  const gang = { ...(named && { [GROUP_BY]: groupBy }), ...annotations, [GROUP_SIZE]: size };
  const outside = Object.fromEntries(Object.entries(annotations).filter(([key]) => key !== GROUP_SIZE));
  return (path) =>
    path === JOB_TEMPLATE ? plain(path) : { labels, annotations: path.startsWith(within) ? gang : outside };
}

/** An old object that podgate would have refused got in without it, so it was given nothing. */
function earlierPlan(old: Workload | undefined, keys: Keys, settled: string | undefined): Plan {
  const plan = old && orRefusal(() => planFor(old, keys, settled));
  return typeof plan === 'function' ? plan : () => NOTHING;
}

function targetsOf(workload: Workload): Template[] {
  const value = typeOf(workload) === 'CronJob.batch' ? at(workload.spec, 'jobTemplate') : undefined;
  return [...podTemplatesOf(workload), ...(value === undefined ? [] : [{ path: JOB_TEMPLATE, value }])];
}

/** A template's own keys, less those that the workload has dropped, under those that it has now. */
function merge(own: Wanted, was: Wanted, wanted: Wanted): Wanted {
  const merged = (place: keyof Wanted): Labels => ({
    ...Object.fromEntries(Object.entries(own[place]).filter(([key, value]) => was[place][key] !== value)),
    ...wanted[place],
  });
  return { labels: merged('labels'), annotations: merged('annotations') };
}

function patchTo({ path, value }: Template, next: Wanted): Operation[] {
  const own = keysOf(value);
  const patch = PLACES.flatMap((place) => {
    const edits = Object.keys({ ...own[place], ...next[place] }).map((key) => [key, next[place][key]] as const);
    return editMap(`${path}/metadata/${place}`, mapOf(value, place), new Map(edits));
  });
  const bare = patch.length > 0 && at(value, 'metadata') === undefined;
  return bare ? [{ op: 'add', path: `${path}/metadata`, value: {} }, ...patch] : patch;
}

function overruled({ path, value }: Template, was: Wanted, wanted: Wanted): string[] {
  const own = keysOf(value);
  return PLACES.flatMap((place) =>
    Object.entries(own[place])
      .filter(([key, text]) => text !== was[place][key] && text !== (wanted[place][key] ?? text))
      .map(([key, text]) => `${key} is ${quote(text)} in ${quote(path)}, and the workload's value replaces it.`),
  );
}

/** A queue is checked only when it is chosen, so that its removal from the policy blocks no other update. */
function checkWorkload(keys: Keys, oldKeys: Keys, { old, namespace, policy }: WorkloadChange): void {
  const queue = keys.labels?.[QUEUE];
  if (queue === undefined && !old && flag(keys.annotations ?? {}, GANG)) {
    throw new Refusal(
      'InvalidValue',
      `${GANG} is read only beside the label ${QUEUE}. Put that label on the workload itself.`,
    );
  }
  if (queue === undefined) return;
  checkKeys(keys, USER_LABELS, WORKLOAD_ANNOTATIONS);
  if (queue !== oldKeys.labels?.[QUEUE]) checkQueue(queue, namespace, policy);
}

function checkTemplate(template: unknown, { labels, annotations }: Wanted): void {
  checkKeys({ labels: mapOf(template, 'labels') ?? {}, annotations: mapOf(template, 'annotations') ?? {} });
  readTerms(annotations);
  if (labels[GROUP] === '')
    throw new Refusal('InvalidValue', `${GROUP} is empty. Name the group, or remove the label.`);
}

function refuseIfFrozen(old: Workload): void {
  const neverStarted = at(old.spec, 'suspend') === true && at(old.status, 'startTime') === undefined;
  if (typeOf(old) !== 'Job.batch' || neverStarted) return;
  throw new Refusal(
    'FrozenTemplate',
    "A Job's pod template cannot change unless the Job is suspended and has never started, so its podgate keys " +
      'cannot either. Delete the Job and create it again.',
  );
}

function doubtsAbout(workload: Workload, keys: Keys): string[] {
  if (keys.labels?.[QUEUE] === undefined) return [];
  if (targetsOf(workload).length === 0)
    return [`this ${workload.kind} has no pod template, so ${QUEUE} reaches no pod.`];
  const doubt = flag(keys.annotations ?? {}, GANG) && gangRuleFor(workload).doubt?.(workload);
  if (doubt) return [doubt];
  const rolls = typeOf(workload) === 'Deployment.apps' && at(at(workload.spec, 'strategy'), 'type') !== 'Recreate';
  if (!rolls || !waitsForSiblings(keys)) return [];
  return [
    `each ReplicaSet is a group, so a rollout stalls unless it makes ${GROUP_SIZE} pods at once. Use the strategy Recreate.`,
  ];
}

/**
 * The patch that copies a workload's keys into its pod templates, or a `Refusal`. A template is left alone by an
 * update that changes neither it nor what it should carry, and one that lost its keys gets the same ones back.
 */
export function stampWorkload(change: WorkloadChange): Verdict {
  const { workload, old, keys = workload.metadata ?? {}, oldKeys = old?.metadata ?? {} } = change;
  if (controllerOf(workload.metadata ?? {})) return {};
  const queue = keys.labels?.[QUEUE];
  checkWorkload(keys, oldKeys, change);
  const settled = old && settledSize(old, oldKeys);
  const plan = planFor(workload, keys, settled);
  const oldPlan = earlierPlan(old, oldKeys, settled);
  const before = new Map((old ? targetsOf(old) : []).map(({ path, value }) => [path, value]));
  const targets = targetsOf(workload);

  const patch: Operation[] = [];
  const warnings = doubtsAbout(workload, keys);
  for (const target of targets) {
    const { path, value } = target;
    const [was, wanted] = [oldPlan(path), plan(path)];
    if (same(was, wanted) && same(before.get(path), value)) continue;
    const next = merge(keysOf(value), was, wanted);
    if (queue !== undefined && path !== JOB_TEMPLATE) checkTemplate(value, next);
    if (old && !same(next, keysOf(before.get(path)))) refuseIfFrozen(old);
    patch.push(...patchTo(target, next));
    warnings.push(...overruled(target, was, wanted));
  }
  return { patch, warnings };
}
