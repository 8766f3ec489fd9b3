import type { Operation } from 'fast-json-patch';
import type { NodeSelectorTerm } from '../kubernetes.ts';
import type { PodRecord } from './record.ts';
import type { Toleration } from './flavor.ts';
import type { Requirement } from './selector.ts';

/** Where a release sends a pod. */
export interface Pin {
  /** With none, kube-scheduler chooses. */
  readonly node: string | undefined;
  /** With this, the pod is only steered to its node, and can bind to any other that meets these. */
  readonly within?: readonly Requirement[] | undefined;
  /** The names of the windows that `within` keeps it out of. */
  readonly avoids?: string | undefined;
  /** What its node should meet, if one that does has room. */
  readonly prefers?: readonly Requirement[] | undefined;
  /** Those of its gang's flavors, for a member that has no flavor and must share their domain. */
  readonly tolerations?: readonly Toleration[] | undefined;
}

const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';
const PATHS = ['/spec/affinity', '/spec/affinity/nodeAffinity', `/spec/affinity/nodeAffinity/${REQUIRED}`] as const;

/** The field that a pin writes, and what the pod has there now. */
export function affinityAt({ affinityDepth, placement }: PodRecord): [path: string, value: unknown] {
  return [PATHS[affinityDepth] ?? PATHS[0], placement?.terms ? { nodeSelectorTerms: placement.terms } : null];
}

const narrowed = (term: NodeSelectorTerm, { node = '', within }: Pin): NodeSelectorTerm =>
  within
    ? { ...term, matchExpressions: [...(term.matchExpressions ?? []), ...within] }
    : { ...term, matchFields: [...(term.matchFields ?? []), { key: 'metadata.name', operator: 'In', values: [node] }] };

export const isPinnedTo = (node: string, terms: readonly NodeSelectorTerm[] = []): boolean =>
  terms.some(({ matchFields }) =>
    matchFields?.some(({ operator, values }) => operator === 'In' && values?.[0] === node),
  );

export const isEmptyTerm = ({ matchExpressions, matchFields }: NodeSelectorTerm): boolean =>
  !matchExpressions?.length && !matchFields?.length;

/** The API server lets a gated pod's affinity only be narrowed, term by term. An empty term matches no node, and must stay. */
export function pinPatch(pod: PodRecord, pin: Pin): Operation[] {
  const terms = pod.placement?.terms?.map((term) => (isEmptyTerm(term) ? term : narrowed(term, pin)));
  const preference = { weight: 100, preference: { matchExpressions: pin.prefers } };
  const fields = {
    ...(pin.within?.length !== 0 && { [REQUIRED]: { nodeSelectorTerms: terms ?? [narrowed({}, pin)] } }),
    ...(pin.prefers?.length && { [PREFERRED]: [...(pod.needs?.preferred ?? []), preference] }),
  };
  const add = (path: string, value: unknown): Operation => ({ op: 'add', path, value });
  if (Object.keys(fields).length === 0) return [];
  if (pod.affinityDepth < 2) return [add(affinityAt(pod)[0], pod.affinityDepth ? fields : { nodeAffinity: fields })];
  return Object.entries(fields).map(([field, value]) => add(`${PATHS[1]}/${field}`, value));
}
