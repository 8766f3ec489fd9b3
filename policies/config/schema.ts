import type { FromSchema } from 'json-schema-to-ts';
import { LIMITS } from '../limits.ts';
import { budget, window } from './schema-calendar.ts';
import {
  allowance,
  amounts,
  duration,
  labels,
  labelValue,
  NAME,
  namespacePatterns,
  optionalLabelValue,
  paused,
  qualifiedName,
  selector,
  subdomain,
  toleration,
  weight,
} from './schema-values.ts';

// The one description of a policy: its types, its check and its reference page all come from here.

const off = { type: 'boolean', default: false } as const;

const topology = { type: 'array', items: qualifiedName, uniqueItems: true, maxItems: LIMITS.topologyLevels } as const;

const flavor = {
  type: 'object',
  additionalProperties: false,
  properties: {
    nodeLabels: {
      ...labels,
      additionalProperties: optionalLabelValue,
      description: "Added to a pod's `nodeSelector` at release.",
    },
    tolerations: { type: 'array', items: toleration, description: "Added to a pod's `tolerations` at release." },
    topology: { ...topology, description: "The levels of its nodes, in place of the policy's." },
    autoscaled: { type: 'boolean', description: 'Its nodes come on demand, so its pods are released on quota alone.' },
    provisioning: {
      type: 'object',
      additionalProperties: false,
      required: ['className'],
      description: 'Ask the autoscaler for all of a group first, and release it only then. It implies `autoscaled`.',
      properties: {
        className: { ...subdomain, description: "The ProvisioningRequest's `provisioningClassName`." },
        parameters: {
          type: 'object',
          maxProperties: 100,
          additionalProperties: { type: ['string', 'number', 'boolean'], maxLength: 255 },
          description: "The ProvisioningRequest's `parameters`.",
        },
        timeout: {
          ...duration,
          description: 'How long a request may hold its quota with no answer: by default `1h`, and `0s` for ever.',
        },
      },
    },
  },
} as const;

const queue = {
  type: 'object',
  additionalProperties: false,
  properties: {
    parent: { ...labelValue, description: 'The queue through which it lends and borrows.' },
    namespaces: { ...namespacePatterns, description: 'Namespaces that may use the queue. `*` stands for any text.' },
    namespaceSelector: { ...selector, description: 'A label selector for further namespaces that may use the queue.' },
    ...allowance,
    flavors: {
      type: 'array',
      items: {
        type: 'object',
        additionalProperties: false,
        required: ['name'],
        properties: {
          name: labelValue,
          ...allowance,
          paused: { ...paused, description: 'Release nothing in this flavor, here or in any descendant.' },
        },
      },
      description:
        'The flavors it may use, tried in order. Each has a `name`, and takes `quota`, `borrowLimit`, `lendLimit` and `paused`.',
    },
    borrowBeforeNextFlavor: {
      ...off,
      description: 'Borrow an earlier flavor before using its own quota of a later one.',
    },
    weight: { ...weight, default: 1, description: 'Its part of what siblings compete to borrow.' },
    aliases: {
      type: 'array',
      items: {
        ...labelValue,
        pattern: `^([a-z0-9-]{1,63}/)?${NAME}$`,
        title: 'a queue name, or "namespace/name"',
      },
      description: 'Other names for the queue in its namespaces. `namespace/name` gives one in that namespace only.',
    },
    rolloutSurge: {
      ...amounts,
      description: 'How far past its quota the new pods of a rolling Deployment or LeaderWorkerSet may take the queue.',
    },
    backfillFor: {
      ...duration,
      default: '10m',
      description: 'How long later work may pass a blocked group. `0s` is strict order.',
    },
    maxWaitingPods: {
      type: 'integer',
      minimum: 0,
      default: 100,
      description: 'Once so many wait, new work is parked.',
    },
    maxRuntime: {
      ...duration,
      description: 'The run limit of its pods: the default, and the most that one may ask for.',
    },
    maxPriority: {
      type: 'integer',
      minimum: -(2 ** 31),
      maximum: 2 ** 31 - 1,
      description: 'The highest `priority` annotation that its users may write.',
    },
    usageHalfLife: {
      ...duration,
      description: 'Its children borrow in order of their use over time, which counts half after this long.',
    },
    budget,
    users: {
      type: 'object',
      additionalProperties: false,
      default: {},
      description: 'How the people in the queue share it.',
      properties: {
        limit: { ...amounts, description: 'The most that one user may hold at once.' },
        fair: { ...off, description: 'Within a priority, users take turns, lowest use first.' },
        label: { ...qualifiedName, description: "A pod label that names the user, in place of the pod's creator." },
      },
    },
    preemption: {
      type: 'object',
      additionalProperties: false,
      default: {},
      description: "Whom the queue's waiting work may evict.",
      properties: {
        lowerPriority: { ...off, description: 'Work of a lower priority in the same queue.' },
        reclaim: { ...off, description: 'Borrowers, for work within the quota of the queue or of an ancestor.' },
        lowerPriorityBorrowers: {
          ...off,
          description: 'Borrowers of a lower `spec.priority`, also for work that must borrow.',
        },
        fairShare: { ...off, description: 'Borrowers that hold more than their weighted share.' },
        after: {
          ...duration,
          description: 'How long work waits before it evicts: by default 30s with fairShare, and else 0s.',
        },
        minRuntime: {
          ...duration,
          default: '0s',
          description: "How long a victim must have run. The larger of the two queues' values applies.",
        },
      },
    },
    startTimeout: {
      type: 'object',
      additionalProperties: false,
      default: {},
      description: 'What happens to a released group with a member that gets no node.',
      properties: {
        after: { ...duration, default: '10m', description: 'How long after its release it is reported.' },
        evict: {
          ...off,
          description: 'Evict its whole group too. The pods that replace it wait before they are tried again.',
        },
      },
    },
    recovery: {
      type: 'object',
      additionalProperties: false,
      default: {},
      description: 'What happens to a gang that ran whole, and now has a member that is missing or cannot run.',
      properties: {
        after: { ...duration, default: '5m', description: 'How long it has to become whole again.' },
        evict: {
          type: 'boolean',
          default: true,
          description:
            'Then interrupt all of it, if its workload runs to completion, so that it is placed afresh. Also for a gang that starts only in part.',
        },
      },
    },
    placement: { ...off, description: 'Release a group only when the nodes have room for it, and pin it there.' },
    enforce: {
      type: 'boolean',
      description:
        "With `false`, podgate makes no pod wait for quota or room, evicts nothing, and notes what would have waited. The default is the parent's, or else `true`.",
    },
    paused: {
      ...paused,
      default: false,
      description:
        'With `true`, or a text that waiting users are shown, release nothing here or in any descendant. Running pods are left alone.',
    },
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
    topology: {
      ...topology,
      description: 'Node labels, widest first, such as a block and a rack. The host is always the last level.',
    },
    flavors: {
      type: 'object',
      maxProperties: LIMITS.flavors,
      propertyNames: labelValue,
      additionalProperties: flavor,
      description: 'Kinds of node, by name.',
    },
    deviceClasses: {
      type: 'object',
      propertyNames: subdomain,
      additionalProperties: qualifiedName,
      description:
        'For a device class, the resource that its devices are charged as, by default `nvidia.com/gpu` for `gpu.nvidia.com`.',
    },
    queues: {
      type: 'object',
      maxProperties: LIMITS.queues,
      propertyNames: labelValue,
      additionalProperties: queue,
      description: 'The queues, by name.',
    },
    windows: {
      type: 'object',
      maxProperties: LIMITS.windows,
      propertyNames: labelValue,
      additionalProperties: window,
      description: 'Times at which nodes are kept free, or queues have other settings, by name.',
    },
    exempt: {
      type: 'array',
      description: 'Pods that a `default-queue` does not apply to. An entry selects those that meet all that it gives.',
      items: {
        type: 'object',
        additionalProperties: false,
        properties: {
          namespaces: { ...namespacePatterns, description: 'Their namespaces. `*` stands for any text.' },
          selector: { ...selector, description: 'A selector on their labels.' },
        },
      },
    },
    priorityClasses: {
      type: 'object',
      propertyNames: labelValue,
      additionalProperties: { type: 'integer', minimum: -(2 ** 31), maximum: 2 ** 31 - 1 },
      description: "The priority for each value of Kueue's `priority-class` label, with the chart's `kueueLabels`.",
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
export type AllowanceFile = Pick<QueueFile, keyof typeof allowance>;
export type FlavorFile = FromSchema<typeof flavor>;
export type WindowFile = FromSchema<typeof window>;
