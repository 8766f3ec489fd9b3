import type { FromSchema } from 'json-schema-to-ts';

const text = { type: 'string' } as const;
const texts = { type: 'object', additionalProperties: text } as const;
/** Not from 0, which is what a blank is coerced to. */
const count = { type: 'integer', minimum: 1 } as const;

const taints = {
  type: 'array',
  items: {
    type: 'object',
    required: ['key', 'effect'],
    properties: { key: text, value: text, effect: { enum: ['NoSchedule', 'PreferNoSchedule', 'NoExecute'] } },
  },
} as const;

const pool = {
  type: 'object',
  additionalProperties: false,
  required: ['name', 'count', 'allocatable'],
  properties: {
    name: { ...text, minLength: 1 },
    count,
    allocatable: texts,
    labels: texts,
    taints,
    nodesPer: { type: 'object', additionalProperties: count },
  },
} as const;

export const poolsSchema = {
  type: 'object',
  additionalProperties: false,
  required: ['pools'],
  properties: { pools: { type: 'array', items: pool } },
} as const;

const condition = { type: 'object', required: ['type', 'status'], properties: { type: text, status: text } } as const;

/** The fields of a Node that podgate reads. */
const node = {
  type: 'object',
  required: ['metadata', 'status'],
  properties: {
    metadata: { type: 'object', required: ['name'], properties: { name: text, labels: texts } },
    spec: { type: 'object', properties: { taints, unschedulable: { type: 'boolean' } } },
    status: {
      type: 'object',
      required: ['allocatable'],
      properties: { allocatable: texts, conditions: { type: 'array', items: condition } },
    },
  },
} as const;

export const listSchema = {
  type: 'object',
  required: ['items'],
  properties: { items: { type: 'array', items: node } },
} as const;

export type Pool = FromSchema<typeof pool>;
export type ListedNode = FromSchema<typeof node>;
