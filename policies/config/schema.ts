import type { FromSchema } from 'json-schema-to-ts';
import { LIMITS } from '../limits.ts';

// The one description of a policy: its types, its check and its reference page all come from here.
// A `title` beside a `pattern` completes the error "… must be <title>".

const queueName = {
  type: 'string',
  pattern: '^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$',
  title: 'a label value: up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
} as const;

const qualifiedName = {
  type: 'string',
  pattern: '^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$',
  title: 'a Kubernetes name such as "cpu" or "example.com/name"',
} as const;

const namespacePatterns = {
  type: 'array',
  items: {
    type: 'string',
    pattern: '^[a-z0-9*-]{1,63}$',
    title: 'a namespace name, in which "*" stands for any text',
  },
} as const;

const duration = { type: ['string', 'number'] } as const;

const amounts = {
  type: 'object',
  propertyNames: qualifiedName,
  additionalProperties: { type: ['string', 'number'] },
} as const;

const labels = { type: 'object', propertyNames: qualifiedName, additionalProperties: { type: 'string' } } as const;

const selector = {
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

const queue = {
  type: 'object',
  additionalProperties: false,
  properties: {
    namespaces: { ...namespacePatterns, description: 'Namespaces that may use the queue. `*` stands for any text.' },
    namespaceSelector: { ...selector, description: 'A label selector for further namespaces that may use the queue.' },
    quota: { ...amounts, description: 'How much of each resource the queue owns. `pods` counts pods.' },
    backfillFor: {
      ...duration,
      default: '10m',
      description: 'How long later work may pass a blocked group. `0s` is strict order.',
    },
    paused: { type: 'boolean', default: false, description: 'Release nothing. Running pods are left alone.' },
  },
} as const;

export const policySchema = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'podgate policy',
  type: 'object',
  additionalProperties: false,
  required: ['version', 'queues'],
  properties: {
    version: { type: 'integer', enum: [1], description: 'The format of this file.' },
    queues: {
      type: 'object',
      maxProperties: LIMITS.queues,
      propertyNames: queueName,
      additionalProperties: queue,
      description: 'The queues, by name.',
    },
    replacementGrace: {
      ...duration,
      default: '60s',
      description: "How long a lost member's share is held for its replacement.",
    },
    terminatingGrace: {
      ...duration,
      default: '5m',
      description: 'How long past its `deletionTimestamp` a pod is still charged.',
    },
    backoff: {
      type: 'object',
      additionalProperties: false,
      default: {},
      description: 'The wait before another try. It doubles each time.',
      properties: {
        base: { ...duration, default: '1s', description: 'The first wait.' },
        max: { ...duration, default: '5m', description: 'The longest wait.' },
      },
    },
    ignoreGates: {
      type: 'array',
      items: qualifiedName,
      default: [],
      description: "Other controllers' scheduling gates that podgate does not wait for.",
    },
    logLevel: {
      enum: ['debug', 'info', 'warn', 'error'],
      default: 'info',
      description: 'The least severe level that is logged.',
    },
  },
} as const;

/** A policy as written, once checked and given its defaults. */
export type PolicyFile = FromSchema<typeof policySchema>;
export type QueueFile = PolicyFile['queues'][string];
