import { orElse } from '../errors.ts';
import { GROUP, QUEUED_AT, USER_ANNOTATIONS } from '../keys.ts';
import type { ObjectMeta, PodSpec } from '../kubernetes.ts';
import { controllerOf } from '../pods/identity.ts';
import { readTerms } from '../pods/terms.ts';
import type { Owner } from '../pods/workload.ts';
import { at, entriesOf, mapOf, numberAt, type Workload } from './fields.ts';
import type { Kind } from './kind.ts';
import { gangsOf, kindOf, partsOf, templatesOf } from './kinds.ts';
import { podSpecOf } from './template-pod.ts';
import { list, map, number, object, text, validatorOf } from '../json-schema.ts';

const requirements = list(object({ key: text, operator: text }, { values: list(text) }));
const selector = object({}, { matchLabels: map(text), matchExpressions: requirements });
const nodeTerm = object({}, { matchExpressions: requirements, matchFields: requirements });
const selecting = { labelSelector: selector, matchLabelKeys: list(text) };
const podTerm = object({ topologyKey: text }, { ...selecting, namespaceSelector: selector, namespaces: list(text) });
const affinity = (required: object, preferred: object): object =>
  object(
    {},
    {
      requiredDuringSchedulingIgnoredDuringExecution: required,
      preferredDuringSchedulingIgnoredDuringExecution: list(object({ weight: number, ...preferred })),
    },
  );
const nodeAffinity = affinity(object({ nodeSelectorTerms: list(nodeTerm) }), { preference: nodeTerm });
const podAffinity = affinity(list(podTerm), { podAffinityTerm: podTerm });
const FIELDS = {
  activeDeadlineSeconds: number,
  priorityClassName: text,
  runtimeClassName: text,
  affinity: object({}, { nodeAffinity, podAffinity, podAntiAffinity: podAffinity }),
  topologySpreadConstraints: list(object({ topologyKey: text, maxSkew: number }, { ...selecting, minDomains: number })),
  tolerations: list(object({}, { key: text, operator: text, value: text, effect: text })),
  resourceClaims: list(object({ name: text }, { resourceClaimName: text, resourceClaimTemplateName: text })),
  volumes: list(object({}, { name: text, persistentVolumeClaim: object({ claimName: text }) })),
};
const validator = validatorOf<Partial<PodSpec>>(object({}, FIELDS));

/** What decides when and where a template's pods run, besides their requests. A custom resource may hold anything there. */
function constraintsIn(fields: readonly [string, unknown][]): Partial<PodSpec> {
  const validate = validator();
  const chosen: unknown = Object.fromEntries(fields.filter(([name]) => Object.hasOwn(FIELDS, name)));
  return validate(chosen) ? chosen : {};
}

/** The pods that a workload makes as soon as it is active, as far as its templates tell. */
export interface FirstPods {
  readonly owner: Owner;
  readonly templates: readonly { readonly metadata: ObjectMeta; readonly spec: PodSpec; readonly count: number }[];
  readonly hasDeadline: boolean;
  /** When it was parked, or else the start of the second in which it was created. Unset under review. */
  readonly queuedAt: number | undefined;
}

const MOST_TEMPLATES = 64;
const DEADLINES = [['activeDeadlineSeconds'], ['runPolicy', 'activeDeadlineSeconds'], ['preRunningDeadlineSeconds']];

/** The fields with which a workload would fail by waiting too long for its pods to start. */
export function deadlinesOf(workload: Workload): { field: string; seconds: number }[] {
  const parts = partsOf(workload);
  const specs = [...parts.map(({ spec }) => spec), ...parts.flatMap((part) => kindOf(part)?.jobSpecs?.(part) ?? [])];
  return specs.flatMap((spec) =>
    DEADLINES.flatMap((field) => {
      const seconds = numberAt(spec, ...field);
      return seconds ? { field: field.join('.'), seconds } : [];
    }),
  );
}

function firstStageOf(kind: Kind, workload: Workload): { template: unknown; count: number }[] {
  const templates = new Map(templatesOf(workload).map(({ path, value }) => [path, value]));
  const most = kind.mostPods?.(workload) ?? Infinity;
  const ofFirstGang = (): ReturnType<typeof firstStageOf> =>
    (gangsOf(workload)[0]?.members ?? []).flatMap(({ path, count, isLate }) =>
      isLate ? [] : { template: templates.get(path), count: Math.min(count, most) },
    );
  return orElse(() => kind.firstPods?.(workload) ?? ofFirstGang(), []);
}

function metadataOf(template: unknown): ObjectMeta {
  const annotations = Object.entries(mapOf(template, 'annotations') ?? {});
  return {
    labels: mapOf(template, 'labels'),
    annotations: Object.fromEntries(annotations.filter(([key]) => USER_ANNOTATIONS.includes(key))),
  };
}

/** Whether its pods could be in one group with another workload's, and so cannot be judged alone. */
function sharesGroup(templates: FirstPods['templates']): boolean {
  const pods = templates.reduce((sum, { count }) => sum + count, 0);
  return templates.some(({ metadata: { labels, annotations = {} } }) => {
    const { groupSize } = readTerms(annotations, true);
    return groupSize > pods || (labels?.[GROUP] !== undefined && groupSize === 1);
  });
}

/** Nothing, for a workload that cannot be parked. One that another has made is left to that, unless a schedule made it. */
export function firstPodsOf(workload: Workload): FirstPods | undefined {
  const { apiVersion = '', metadata = {} } = workload;
  const kind = kindOf(workload);
  const maker = controllerOf(metadata);
  if (!kind?.suspension || (maker && kindOf(maker)?.runs !== 'onSchedule')) return undefined;
  const templates = firstStageOf(kind, workload)
    .filter(({ template, count }) => template !== undefined && Number.isSafeInteger(count) && count > 0)
    .map(({ template, count }) => ({
      metadata: metadataOf(template),
      spec: { ...constraintsIn(entriesOf(at(template, 'spec'))), ...podSpecOf(template) },
      count,
    }));
  if (templates.length === 0 || templates.length > MOST_TEMPLATES || sharesGroup(templates)) return undefined;
  const { name = '', uid = '', annotations = {}, creationTimestamp = '' } = metadata;
  // A tenant can write the stamp, so it makes no workload older than it is.
  const queuedAt = Math.max(Date.parse(annotations[QUEUED_AT] ?? '') || 0, Date.parse(creationTimestamp));
  return {
    owner: { apiVersion, kind: kind.name, name, uid },
    templates,
    hasDeadline: deadlinesOf(workload).length > 0 || kind.waitWarning?.(workload) !== undefined,
    queuedAt: Number.isNaN(queuedAt) ? undefined : queuedAt,
  };
}
