import { Ajv, type ErrorObject, type ValidateFunction } from 'ajv';
import { didYouMean, listOf, quote } from '../../policies/errors.ts';
import type { Found } from './documents.ts';
import { KUEUE_GROUP, KUEUE_VERSIONS, SPECS, type Kind, type Specs } from './schema.ts';
import { isRecord } from '../../policies/collections.ts';

export interface Subject {
  /** The kind and name, as messages give them. */
  readonly title: string;
  readonly source: string;
}

export interface KueueObject<Spec> extends Subject {
  readonly name: string;
  readonly namespace: string | undefined;
  readonly spec: Spec;
}

export type Objects = { readonly [K in Kind]: readonly KueueObject<Specs[K]>[] };

/** What a note is about, the weightiest first: how work starts, who may use a queue, other behaviour, or only names. */
export const TOPICS = ['start', 'access', 'behaviour', 'naming'] as const;
export type Topic = (typeof TOPICS)[number];

/** Records something that is not carried over, or that will behave differently. The default topic is `behaviour`. */
export type Note = (about: Pick<Subject, 'title'>, text: string, topic?: Topic) => void;

export const faultIn = ({ source, title }: Subject, text: string): Error => new Error(`${source}: ${title}: ${text}`);

/** As the API server gives a spec back: with sorted keys, and no null fields. */
function asStored(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asStored);
  if (!isRecord(value)) return value;
  const keys = Object.keys(value).filter((key) => value[key] !== null);
  return Object.fromEntries(keys.sort().map((key) => [key, asStored(value[key])]));
}

/** A WorkloadPriorityClass has no spec: its fields are at the top. */
function specOf({ kind, spec, value }: Found['object']): unknown {
  return asStored(kind === 'WorkloadPriorityClass' ? { value: value ?? null } : (spec ?? {}));
}

/** Kueue's own fields that are a few letters from one that is read, and so must not pass for a slip. */
const NOT_SLIPS = ['nodeTaints'];

function judge(error: ErrorObject, subject: Subject, note: Note): void {
  const path = error.instancePath.split('/').slice(1);
  if (error.keyword !== 'additionalProperties') {
    const values = Array.isArray(error.schema) && error.keyword === 'enum' ? `: ${error.schema.join(', ')}` : '';
    throw faultIn(subject, `${path.join('.') || 'it'} ${error.message ?? 'is not valid'}${values}.`);
  }
  const key = String(error.params.additionalProperty);
  const known: unknown = error.parentSchema?.properties;
  const hint = isRecord(known) && !NOT_SLIPS.includes(key) ? didYouMean(key, Object.keys(known)) : '';
  note(
    subject,
    `${[...path, key].join('.')} is not carried over: podgate has no such setting.${hint}`,
    key === 'podSetUpdates' ? 'start' : 'behaviour',
  );
}

function ofKind<Spec>(kind: Kind, found: readonly Found[], note: Note): KueueObject<Spec>[] {
  const options = { allErrors: true, coerceTypes: true, ownProperties: true, verbose: true, meta: false };
  const check: ValidateFunction = new Ajv({ ...options, validateSchema: false }).compile(SPECS[kind]);
  const fits = (spec: unknown, subject: Subject): spec is Spec => {
    if (!check(spec)) for (const error of check.errors ?? []) judge(error, subject, note);
    return isRecord(spec);
  };
  const byTitle = new Map<string, KueueObject<Spec>>();
  for (const { source, object } of found.filter((each) => each.object.kind === kind)) {
    const metadata = isRecord(object.metadata) ? object.metadata : {};
    const { name } = metadata;
    if (typeof name !== 'string' || name === '') throw faultIn({ source, title: kind }, 'it lacks metadata.name.');
    const namespace = kind === 'LocalQueue' && typeof metadata.namespace === 'string' ? metadata.namespace : '';
    const subject = { source, title: `${kind} ${JSON.stringify(namespace ? `${namespace}/${name}` : name)}` };
    if (!KUEUE_VERSIONS.some((version) => object.apiVersion === `${KUEUE_GROUP}/${version}`)) {
      throw faultIn(subject, `its apiVersion must be ${KUEUE_GROUP}/v1beta1 or ${KUEUE_GROUP}/v1beta2.`);
    }
    const spec = specOf(object);
    if (!fits(spec, subject)) throw faultIn(subject, 'its spec must be a map.');
    const earlier = byTitle.get(subject.title);
    if (earlier && JSON.stringify(earlier.spec) !== JSON.stringify(spec)) {
      throw faultIn(subject, `it is also at ${earlier.source}, with other settings. Remove one.`);
    }
    byTitle.set(subject.title, { ...subject, name, namespace: namespace || undefined, spec });
  }
  return [...byTitle.values()].sort((a, b) => (a.title < b.title ? -1 : 1));
}

/** Checks each kind and sorts it by name, so that the input's order does not change the policy. */
export function sortOut(found: readonly Found[], note: Note): Objects {
  const others = new Set(found.map(({ object }) => String(object.kind)).filter((kind) => !Object.hasOwn(SPECS, kind)));
  if (others.size > 0)
    note({ title: 'Input' }, `these kinds were passed over: ${listOf([...others].map(quote))}.`, 'naming');
  return {
    AdmissionCheck: ofKind('AdmissionCheck', found, note),
    ClusterQueue: ofKind('ClusterQueue', found, note),
    Cohort: ofKind('Cohort', found, note),
    LocalQueue: ofKind('LocalQueue', found, note),
    ProvisioningRequestConfig: ofKind('ProvisioningRequestConfig', found, note),
    ResourceFlavor: ofKind('ResourceFlavor', found, note),
    Topology: ofKind('Topology', found, note),
    WorkloadPriorityClass: ofKind('WorkloadPriorityClass', found, note),
  };
}

export function dangling(from: Subject, kind: Kind, name: string, known: Iterable<string>): Error {
  const remedy = didYouMean(name, known) || ' Add it, or remove the reference.';
  return faultIn(from, `it refers to ${kind} ${quote(name)}, which is not in the input.${remedy}`);
}
