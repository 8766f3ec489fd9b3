import type { LabelSelector, ObjectMeta, PodAffinityTerm, PodSpec } from '../kubernetes.ts';
import { valueOf } from './selector.ts';

/** The pods with these labels, in these namespaces and in those that `namespaceSelector` selects. */
interface Term {
  readonly namespaces: readonly string[];
  readonly namespaceSelector?: LabelSelector | undefined;
  readonly selector: LabelSelector;
}

/** The pods that meet all of some terms. */
export interface PodSelector {
  /** The same for the same terms. */
  readonly key: string;
  readonly terms: readonly Term[];
}

/** What a spread constraint has besides its pods and its level. */
export interface Spread {
  readonly maxSkew: number;
  readonly minDomains: number;
  readonly honorsAffinity: boolean;
  readonly honorsTaints: boolean;
}

/** An affinity, an anti-affinity or a spread constraint. */
export interface PodRule {
  readonly kind: 'affinity' | 'anti-affinity' | 'spread constraint';
  readonly pods: PodSelector;
  /** Its `topologyKey`. */
  readonly level: string;
  /** Set on a rule that is only preferred. */
  readonly weight?: number;
  readonly spread?: Spread;
}

const NO_PODS: Term = { namespaces: [], selector: {} };

const selectorOf = (terms: Term[]): PodSelector => ({ key: JSON.stringify(terms), terms });

function termOf({ labelSelector, namespaces = [], namespaceSelector }: PodAffinityTerm, own: string): Term {
  if (!labelSelector) return NO_PODS;
  const named = namespaces.length > 0 || namespaceSelector ? namespaces : [own];
  return { namespaces: named, namespaceSelector, selector: labelSelector };
}

function affinityRules(
  kind: PodRule['kind'],
  rules: NonNullable<PodSpec['affinity']>['podAffinity'],
  own: string,
): PodRule[] {
  const required = rules?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const ruleOf = ({ topologyKey: level }: PodAffinityTerm, terms: PodAffinityTerm[]): PodRule => ({
    kind,
    level,
    pods: selectorOf(terms.map((term) => termOf(term, own))),
  });
  return [
    // kube-scheduler counts a pod toward a required affinity only if it meets all of the terms.
    ...required.map((term) => ruleOf(term, kind === 'affinity' ? required : [term])),
    ...(rules?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ podAffinityTerm: term, weight }) => ({
      ...ruleOf(term, [term]),
      weight,
    })),
  ];
}

function spreadRule(
  constraint: NonNullable<PodSpec['topologySpreadConstraints']>[number],
  { namespace = '', labels }: ObjectMeta,
): PodRule {
  const { labelSelector, matchLabelKeys = [], maxSkew, minDomains = 1, topologyKey: level } = constraint;
  const own = matchLabelKeys.flatMap((key) => {
    const value = valueOf(labels, key);
    return value === undefined ? [] : { key, operator: 'In', values: [value] };
  });
  const selector = { ...labelSelector, matchExpressions: [...(labelSelector?.matchExpressions ?? []), ...own] };
  // Unlike an affinity's, an empty selector counts no pod here.
  const isEmpty =
    !labelSelector || selector.matchExpressions.length + Object.keys(selector.matchLabels ?? {}).length === 0;
  const honorsAffinity = constraint.nodeAffinityPolicy !== 'Ignore';
  return {
    kind: 'spread constraint',
    level,
    pods: selectorOf([isEmpty ? NO_PODS : { namespaces: [namespace], selector }]),
    ...(constraint.whenUnsatisfiable === 'ScheduleAnyway' && { weight: 100 }),
    spread: { maxSkew, minDomains, honorsAffinity, honorsTaints: constraint.nodeTaintsPolicy === 'Honor' },
  };
}

export function podRulesOf({ affinity, topologySpreadConstraints }: Partial<PodSpec>, metadata: ObjectMeta): PodRule[] {
  const { namespace = '' } = metadata;
  return [
    ...affinityRules('affinity', affinity?.podAffinity, namespace),
    ...affinityRules('anti-affinity', affinity?.podAntiAffinity, namespace),
    ...(topologySpreadConstraints ?? []).map((constraint) => spreadRule(constraint, metadata)),
  ];
}

/** Of a pod's rules, only these bind the pods that come after it. */
export const repels = ({ kind, weight }: PodRule): boolean => kind === 'anti-affinity' && weight === undefined;
