import type { FromSchema } from 'json-schema-to-ts';

// The fields of Kueue's objects that the import reads, under their v1beta1 and v1beta2 names.
// Any other field of a spec is reported as not carried over.

const text = { type: 'string' } as const;
const labels = { type: 'object', additionalProperties: text } as const;
const closed = { type: 'object', additionalProperties: false } as const;

const resource = {
  ...closed,
  required: ['name', 'nominalQuota'],
  properties: { name: text, nominalQuota: text, borrowingLimit: text, lendingLimit: text },
} as const;

const resourceGroup = {
  ...closed,
  required: ['flavors'],
  properties: {
    coveredResources: { type: 'array', items: text },
    flavors: {
      type: 'array',
      items: {
        ...closed,
        required: ['name', 'resources'],
        properties: { name: text, resources: { type: 'array', items: resource } },
      },
    },
  },
} as const;

const sharing = {
  resourceGroups: { type: 'array', items: resourceGroup },
  fairSharing: { ...closed, properties: { weight: text } },
} as const;

const stopPolicy = { enum: ['None', 'Hold', 'HoldAndDrain'] } as const;

const texts = { type: 'array', items: text } as const;
const checkRule = { ...closed, required: ['name'], properties: { name: text, onFlavors: texts } } as const;

const clusterQueue = {
  ...sharing,
  admissionChecks: texts,
  admissionChecksStrategy: { ...closed, properties: { admissionChecks: { type: 'array', items: checkRule } } },
  cohort: text,
  cohortName: text,
  stopPolicy,
  queueingStrategy: { enum: ['BestEffortFIFO', 'StrictFIFO'] },
  // The policy's own check reads the selector, and refuses a key that it does not know.
  namespaceSelector: { type: 'object' },
  flavorFungibility: {
    ...closed,
    properties: {
      whenCanBorrow: { enum: ['Borrow', 'MayStopSearch', 'TryNextFlavor'] },
      whenCanPreempt: { enum: ['Preempt', 'MayStopSearch', 'TryNextFlavor'] },
    },
  },
  preemption: {
    ...closed,
    properties: {
      withinClusterQueue: { enum: ['Never', 'LowerPriority', 'LowerOrNewerEqualPriority'] },
      reclaimWithinCohort: { enum: ['Never', 'LowerPriority', 'Any'] },
      borrowWithinCohort: {
        ...closed,
        properties: { policy: { enum: ['Never', 'LowerPriority'] }, maxPriorityThreshold: { type: 'integer' } },
      },
    },
  },
} as const;

const cohort = { ...sharing, parent: text, parentName: text } as const;
const localQueue = { clusterQueue: text, stopPolicy } as const;
const toleration = { ...labels, properties: { tolerationSeconds: { type: 'integer' } } } as const;
const flavor = { topologyName: text, nodeLabels: labels, tolerations: { type: 'array', items: toleration } } as const;
const priorityClass = { value: { type: 'integer' }, description: text } as const;
const level = { ...closed, required: ['nodeLabel'], properties: { nodeLabel: text } } as const;

const admissionCheck = {
  controllerName: text,
  parameters: { ...closed, properties: { apiGroup: text, kind: text, name: text } },
  // Kueue fills it in, and no longer reads it.
  retryDelayMinutes: { type: 'integer' },
} as const;
const requestConfig = {
  provisioningClassName: text,
  parameters: labels,
  managedResources: texts,
  retryStrategy: { type: 'object' },
} as const;

export const SPECS = {
  AdmissionCheck: { ...closed, required: ['controllerName'], properties: admissionCheck },
  ClusterQueue: { ...closed, properties: clusterQueue },
  Cohort: { ...closed, properties: cohort },
  LocalQueue: { ...closed, required: ['clusterQueue'], properties: localQueue },
  ProvisioningRequestConfig: { ...closed, required: ['provisioningClassName'], properties: requestConfig },
  ResourceFlavor: { ...closed, properties: flavor },
  Topology: { ...closed, required: ['levels'], properties: { levels: { type: 'array', items: level } } },
  WorkloadPriorityClass: { ...closed, required: ['value'], properties: priorityClass },
} as const;

export type Kind = keyof typeof SPECS;

export interface Specs {
  AdmissionCheck: FromSchema<typeof SPECS.AdmissionCheck>;
  ClusterQueue: FromSchema<typeof SPECS.ClusterQueue>;
  Cohort: FromSchema<typeof SPECS.Cohort>;
  LocalQueue: FromSchema<typeof SPECS.LocalQueue>;
  ProvisioningRequestConfig: FromSchema<typeof SPECS.ProvisioningRequestConfig>;
  ResourceFlavor: FromSchema<typeof SPECS.ResourceFlavor>;
  Topology: FromSchema<typeof SPECS.Topology>;
  WorkloadPriorityClass: FromSchema<typeof SPECS.WorkloadPriorityClass>;
}

export type ResourceGroup = FromSchema<typeof resourceGroup>;
export type ResourceQuota = FromSchema<typeof resource>;

export const KUEUE_GROUP = 'kueue.x-k8s.io';
/** The newest first. Some releases of Kueue serve Cohorts and Topologies only as v1alpha1. */
export const KUEUE_VERSIONS = ['v1beta2', 'v1beta1', 'v1alpha1'];
