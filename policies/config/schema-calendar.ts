import { LIMITS } from '../limits.ts';
import { amounts, duration, labels, labelValue, optionalLabelValue, paused, weight } from './schema-values.ts';

// The parts of a policy's schema that are about time.

const allowance = { quota: amounts, borrowLimit: amounts, lendLimit: amounts } as const;

const flavor = {
  type: 'object',
  additionalProperties: false,
  required: ['name'],
  properties: { name: labelValue, ...allowance },
} as const;

export const window = {
  type: 'object',
  additionalProperties: false,
  required: ['for'],
  properties: {
    from: { type: 'string', description: 'When it starts, as in `2030-03-04T08:00:00Z`.' },
    schedule: { type: 'string', maxLength: 200, description: "When it starts again and again, in CronJob's syntax." },
    timeZone: { type: 'string', description: 'For `schedule`, or a `from` with no offset. By default UTC.' },
    for: { ...duration, description: 'How long it lasts.' },
    nodes: { ...labels, additionalProperties: optionalLabelValue, description: 'Labels of the nodes to keep free.' },
    queues: {
      type: 'object',
      propertyNames: labelValue,
      additionalProperties: {
        type: 'object',
        additionalProperties: false,
        properties: { ...allowance, flavors: { type: 'array', items: flavor }, weight, paused },
      },
      description: 'By queue, its `quota`, `borrowLimit`, `lendLimit`, `flavors`, `weight` or `paused` meanwhile.',
    },
  },
} as const;

export const budget = {
  type: 'object',
  additionalProperties: false,
  required: ['per', 'hours'],
  description: 'What the queue and its descendants may use over time. Once that is spent, new work waits.',
  properties: {
    per: { enum: ['month', 'week'], description: 'A calendar `month`, or a `week` from Monday, in UTC.' },
    hours: { ...amounts, maxProperties: LIMITS.budgetResources, description: 'Resource-hours, by resource.' },
  },
} as const;
