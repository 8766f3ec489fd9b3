import { Ajv, type ValidateFunction } from 'ajv';
import type { PodSpec } from '../kubernetes.ts';

const [text, number] = [{ type: 'string' }, { type: 'number' }];
const object = (properties: object, ...required: string[]): object => ({ type: 'object', properties, required });
const list = (items: object): object => ({ type: 'array', items });

const requirements = list(object({ key: text, operator: text, values: list(text) }, 'key', 'operator'));
const selector = object({
  matchLabels: { type: 'object', additionalProperties: text },
  matchExpressions: requirements,
});
const nodeTerm = object({ matchExpressions: requirements, matchFields: requirements });
const selecting = { topologyKey: text, labelSelector: selector, matchLabelKeys: list(text) };
const podTerm = object({ ...selecting, namespaceSelector: selector, namespaces: list(text) }, 'topologyKey');
const affinity = (required: object, field: string, preferred: object): object =>
  object({
    requiredDuringSchedulingIgnoredDuringExecution: required,
    preferredDuringSchedulingIgnoredDuringExecution: list(
      object({ weight: number, [field]: preferred }, 'weight', field),
    ),
  });
const betweenPods = affinity(list(podTerm), 'podAffinityTerm', podTerm);

const FIELDS = {
  activeDeadlineSeconds: number,
  priorityClassName: text,
  runtimeClassName: text,
  affinity: object({
    nodeAffinity: affinity(object({ nodeSelectorTerms: list(nodeTerm) }, 'nodeSelectorTerms'), 'preference', nodeTerm),
    podAffinity: betweenPods,
    podAntiAffinity: betweenPods,
  }),
  topologySpreadConstraints: list(
    object({ ...selecting, maxSkew: number, minDomains: number }, 'topologyKey', 'maxSkew'),
  ),
  tolerations: list(object({ key: text, operator: text, value: text, effect: text })),
  resourceClaims: list(object({ name: text, resourceClaimName: text, resourceClaimTemplateName: text }, 'name')),
  volumes: list(object({ name: text, persistentVolumeClaim: object({ claimName: text }, 'claimName') })),
};

let validate: ValidateFunction<Partial<PodSpec>> | undefined;

/** What decides when and where a template's pods run, besides their requests. A custom resource may hold anything there. */
export function constraintsIn(fields: readonly [string, unknown][]): Partial<PodSpec> {
  validate ??= new Ajv({ meta: false, validateSchema: false }).compile<Partial<PodSpec>>(object(FIELDS));
  const chosen: unknown = Object.fromEntries(fields.filter(([name]) => Object.hasOwn(FIELDS, name)));
  return validate(chosen) ? chosen : {};
}
