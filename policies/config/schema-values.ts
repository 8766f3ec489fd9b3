import { LIMITS } from '../limits.ts';

// The kinds of value that a policy's schema is made of.
// A `title` beside a `pattern` completes the error "… must be <title>".

export const NAME = '[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?';
const DNS_LABEL = '[a-z0-9]([a-z0-9-]*[a-z0-9])?';

export const labelValue = {
  type: 'string',
  pattern: `^${NAME}$`,
  title: 'a label value: up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
} as const;

const LABEL_VALUE = new RegExp(labelValue.pattern);
export const isLabelValue = (text: string): boolean => LABEL_VALUE.test(text);

export const optionalLabelValue = { ...labelValue, pattern: `^(${NAME})?$` } as const;

export const qualifiedName = {
  type: 'string',
  pattern: `^((?=[^/]{1,253}/)${DNS_LABEL}(\\.${DNS_LABEL})*/)?${NAME}$`,
  title: 'a Kubernetes name such as "cpu" or "example.com/name"',
} as const;

export const subdomain = {
  type: 'string',
  pattern: `^(?=.{1,253}$)${DNS_LABEL}(\\.${DNS_LABEL})*$`,
  title: 'a name such as "gpu.example.com", in lower case',
} as const;

export const namespacePatterns = {
  type: 'array',
  items: {
    type: 'string',
    pattern: '^[a-z0-9*-]{1,63}$',
    title: 'a namespace name, in which "*" stands for any text',
  },
} as const;

export const duration = { type: ['string', 'number'] } as const;

export const amounts = {
  type: 'object',
  propertyNames: qualifiedName,
  additionalProperties: { type: ['string', 'number'] },
} as const;

export const labels = {
  type: 'object',
  propertyNames: qualifiedName,
  additionalProperties: { type: 'string' },
} as const;

export const selector = {
  type: 'object',
  additionalProperties: false,
  properties: {
    matchLabels: labels,
    matchExpressions: {
      type: 'array',
      items: {
        type: 'object',
        additionalProperties: false,
        required: ['key', 'operator'],
        properties: {
          key: qualifiedName,
          operator: { enum: ['In', 'NotIn', 'Exists', 'DoesNotExist'] },
          values: { type: 'array', items: { type: 'string' } },
        },
      },
    },
  },
} as const;

export const toleration = {
  type: 'object',
  additionalProperties: false,
  properties: {
    key: qualifiedName,
    operator: { enum: ['Equal', 'Exists'] },
    value: optionalLabelValue,
    effect: { enum: ['NoSchedule', 'PreferNoSchedule', 'NoExecute'] },
    tolerationSeconds: { type: 'integer', minimum: 0, maximum: LIMITS.durationDays * 86_400 },
  },
} as const;

export const paused = { type: ['boolean', 'string'], maxLength: 200 } as const;

export const allowance = {
  quota: {
    ...amounts,
    description:
      "How much of each resource the queue owns. `pods` counts pods. A parent's is a pool for its descendants. `25%` is a part of what the nodes offer.",
  },
  borrowLimit: {
    ...amounts,
    description: 'The most it may use beyond its quota, in each flavor. A resource left out has no limit.',
  },
  lendLimit: {
    ...amounts,
    description: 'The most of its idle quota that others may use. A resource left out has no limit.',
  },
} as const;

export const weight = { type: 'number', exclusiveMinimum: 0, maximum: LIMITS.weight } as const;
