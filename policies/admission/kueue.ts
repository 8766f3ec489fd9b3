import type { Policy } from '../config/policy.ts';
import { didYouMean, listOf, orRefusal, quote, Refusal } from '../errors.ts';
import {
  GROUP,
  GROUP_BY,
  GROUP_SIZE,
  MAX_RUNTIME,
  PREFER_TOPOLOGY,
  PRIORITY,
  QUEUE,
  REQUIRE_TOPOLOGY,
  SLICES,
} from '../keys.ts';
import type { ObjectMeta } from '../kubernetes.ts';
import { LIMITS } from '../limits.ts';
import { derivedId } from '../pods/identity.ts';
import type { Labels } from '../pods/selector.ts';
import { readTerms } from '../pods/terms.ts';
import { numberAt, textAt, valuesOf } from '../workloads/fields.ts';
import { isLabelValue } from '../config/schema-values.ts';
import { parseJson } from '../json-schema.ts';

export const KUEUE_QUEUE = 'kueue.x-k8s.io/queue-name';
/** A label or an annotation. For Kueue the annotation wins. */
const KUEUE_GROUP = 'kueue.x-k8s.io/pod-group-name';
export const KUEUE_PRIORITY_CLASS = 'kueue.x-k8s.io/priority-class';
export const KUEUE_MAX_SECONDS = 'kueue.x-k8s.io/max-exec-time-seconds';
export const KUEUE_DEFAULT_CLASS = 'default';
const KUEUE_GROUP_SIZE = 'kueue.x-k8s.io/pod-group-total-count';
/** Marks a group whose members come one after another, so that waiting for all of them would never end. */
const KUEUE_FAST_ADMISSION = 'kueue.x-k8s.io/pod-group-fast-admission';
const SLICE_LEVEL = 'kueue.x-k8s.io/podset-slice-required-topology';
const SLICE_SIZE = 'kueue.x-k8s.io/podset-slice-size';
const SLICE_LAYERS = 'kueue.x-k8s.io/podset-slice-required-topology-constraints';
/** For each of podgate's keys, those of Kueue's that give it its value. */
export const KUEUE_TOPOLOGY: ReadonlyMap<string, readonly string[]> = new Map([
  [REQUIRE_TOPOLOGY, ['kueue.x-k8s.io/podset-required-topology']],
  [PREFER_TOPOLOGY, ['kueue.x-k8s.io/podset-preferred-topology']],
  [SLICES, [SLICE_LAYERS, SLICE_LEVEL]],
]);

/** The chart makes the webhook of this name only with `kueueLabels`, which is how podgate learns of that value. */
export const KUEUE_WEBHOOK = 'kueue.podgate.dev';

/** With no policy, pods are gated and wait, at the lowest cost to others: priority 0. */
function priorityOf(name: string, policy: Policy | undefined): string {
  if (!policy) return '0';
  const value = policy.priorityClasses.get(name);
  if (value !== undefined) return String(value);
  const known = [...policy.priorityClasses.keys()];
  const others = known.length > 0 ? `, or use one of ${listOf(known)}` : '';
  throw new Refusal(
    'InvalidValue',
    `${KUEUE_PRIORITY_CLASS} names ${quote(name)}, which the policy lacks.${didYouMean(name, known)} ` +
      `Ask an operator to add it to priorityClasses${others}.`,
  );
}

function checkedSize(text: string): string {
  const terms = orRefusal(() => readTerms({ [GROUP_SIZE]: text }));
  if (terms instanceof Refusal) throw new Refusal(terms.code, terms.detail.replace(GROUP_SIZE, KUEUE_GROUP_SIZE));
  return text;
}

function runLimitOf(seconds: string): string {
  if (/^\d+$/.test(seconds) && Number(seconds) > 0)
    return `${Math.min(Number(seconds), LIMITS.durationDays * 86_400)}s`;
  throw new Refusal(
    'InvalidValue',
    `${KUEUE_MAX_SECONDS} is ${quote(seconds)}. Write a whole number of seconds above 0.`,
  );
}

/** The annotation holds names that a label cannot, so such a name is replaced by its hash. */
function groupOf({ labels, annotations }: ObjectMeta): string | undefined {
  const name = annotations?.[KUEUE_GROUP];
  if (!name) return labels?.[KUEUE_GROUP];
  return isLabelValue(name) ? name : derivedId(name);
}

/** The metadata with podgate's key added for each of Kueue's. Where both are present, podgate's wins. */
export function fromKueue(meta: ObjectMeta, policy: Policy | undefined): ObjectMeta {
  const labels = { ...meta.labels };
  const annotations = { ...meta.annotations };
  const { [KUEUE_QUEUE]: queue, [KUEUE_PRIORITY_CLASS]: priorityClass, [KUEUE_MAX_SECONDS]: seconds } = labels;
  const group = groupOf(meta);
  const size = annotations[KUEUE_FAST_ADMISSION] === 'true' ? undefined : annotations[KUEUE_GROUP_SIZE];
  if (queue) labels[QUEUE] ??= queue;
  if (group && annotations[GROUP_BY] === undefined) labels[GROUP] ??= group;
  if (size !== undefined) annotations[GROUP_SIZE] ??= checkedSize(size);
  if (priorityClass) annotations[PRIORITY] ??= priorityOf(priorityClass, policy);
  if (seconds) annotations[MAX_RUNTIME] ??= runLimitOf(seconds);
  return { ...meta, labels, annotations };
}

/**
 * `fromKueue`, with Kueue's class for work that names none. That is given to pods and not to their workload, where it
 * would overrule a template's own priority, and change a running Job's template when the policy changes.
 */
export function podFromKueue(meta: ObjectMeta, policy: Policy | undefined): ObjectMeta {
  const translated = fromKueue(meta, policy);
  const value = policy?.priorityClasses.get(KUEUE_DEFAULT_CLASS);
  if (value === undefined) return translated;
  return { ...translated, annotations: { [PRIORITY]: String(value), ...translated.annotations } };
}

function layersIn(text: string): string {
  const layers = valuesOf(parseJson(text));
  if (layers.length === 0 || !layers.every((layer) => textAt(layer, 'topology') && numberAt(layer, 'size'))) {
    const remedy = 'Write it as in [{"topology": "example.com/rack", "size": 16}].';
    throw new Refusal('InvalidValue', `${SLICE_LAYERS} is ${quote(text)}. ${remedy}`);
  }
  return layers.map((layer) => `${textAt(layer, 'topology')}=${numberAt(layer, 'size')}`).join();
}

/** Kueue takes a JobSet's slice to be one of its Jobs, unless a size is given. `jobSize` is that. */
function slicesFromKueue(annotations: Labels, jobSize?: number): string | undefined {
  const { [SLICE_LAYERS]: layers, [SLICE_LEVEL]: level, [SLICE_SIZE]: size = jobSize } = annotations;
  if (layers) return layersIn(layers);
  return level && size !== undefined ? `${level}=${size}` : undefined;
}

export function checkSliceSize(annotations: Labels): void {
  if (annotations[SLICE_LEVEL] && annotations[SLICE_SIZE] === undefined)
    throw new Refusal('InvalidValue', `${SLICE_LEVEL} needs a size. Add the annotation ${SLICE_SIZE}.`);
}

/**
 * Only for a queue with placement. Any other refuses podgate's keys, and ignores Kueue's. A level that has become a slice of
 * one template is not required of the whole group.
 */
export function topologyFromKueue(annotations: Labels, jobSize?: number): Labels {
  const slices = annotations[SLICES] ?? slicesFromKueue(annotations, jobSize);
  const levels = [REQUIRE_TOPOLOGY, PREFER_TOPOLOGY].flatMap((own) => {
    const level = KUEUE_TOPOLOGY.get(own)
      ?.map((key) => annotations[key])
      .find(Boolean);
    return level && !(own === REQUIRE_TOPOLOGY && annotations[SLICES]?.startsWith(`${level}=`))
      ? [[own, level] as const]
      : [];
  });
  return { ...Object.fromEntries(levels), ...(slices && { [SLICES]: slices }), ...annotations };
}
