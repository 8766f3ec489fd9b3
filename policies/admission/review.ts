import { Ajv, type ValidateFunction } from 'ajv';
import type { Operation } from 'fast-json-patch';
import { Refusal } from '../errors.ts';
import type { ConfigMap, KubeObject, Pod } from '../kubernetes.ts';
import type { Workload } from '../workloads/fields.ts';

export interface UserInfo {
  username?: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

export interface AdmissionRequest<T extends KubeObject> {
  readonly uid: string;
  readonly namespace?: string;
  readonly dryRun?: boolean;
  readonly userInfo?: UserInfo;
  readonly object: T;
}

export interface UpdateRequest extends AdmissionRequest<Pod> {
  readonly oldObject: Pod;
  readonly userInfo: UserInfo;
}

export interface WorkloadRequest extends AdmissionRequest<Workload> {
  /** Null at creation. */
  readonly oldObject: Workload | null;
}

type Scale = KubeObject & { readonly spec?: { readonly replicas?: number } };

export interface ScaleRequest extends AdmissionRequest<Scale> {
  readonly name: string;
  readonly resource: { readonly group: string; readonly version: string; readonly resource: string };
}

/** An allowed request. A denial is a thrown `Refusal`. */
export interface Verdict {
  readonly patch?: readonly Operation[];
  readonly warnings?: readonly string[];
}

const text = { type: 'string' };
const texts = { type: 'object', additionalProperties: text };
const object = (properties: object, required: string[] = []): object => ({ type: 'object', properties, required });
const list = (items: object): object => ({ type: 'array', items });

// These schemas cover the fields that podgate reads. The API server has not validated an object under mutation, but
// it has decoded it, so a review that fails them did not come from an API server.
const metadata = object({
  name: text,
  namespace: text,
  uid: text,
  labels: texts,
  annotations: texts,
  ownerReferences: list(object({ uid: text, kind: text, name: text })),
});
const userInfo = object({ username: text, groups: list(text) });
const resources = object({ requests: texts });
const containers = { ...list(object({ resources, ports: list(object({})) })), nullable: true };
const statuses = list(object({ resources, allocatedResources: texts }));
const claims = list(object({ name: text, resourceClaimName: text, resourceClaimTemplateName: text }));
const pod = object(
  {
    metadata,
    spec: object({
      containers,
      initContainers: containers,
      resources,
      overhead: texts,
      tolerations: list(object({})),
      volumes: list(object({})),
      resourceClaims: claims,
      activeDeadlineSeconds: { type: 'integer' },
      priority: { type: 'integer' },
      schedulingGates: list(object({ name: text }, ['name'])),
    }),
    status: object({
      conditions: list(object({})),
      resourceClaimStatuses: claims,
      resources,
      allocatedResources: texts,
      containerStatuses: statuses,
      initContainerStatuses: statuses,
    }),
  },
  ['metadata', 'spec'],
);

export type ReviewReader<Request> = (body: unknown) => Request;

/** `fields` are the schemas of what the request must have, besides its `uid`. */
function reader<Request>(fields: object, optional: object = {}): ReviewReader<Request> {
  let validate: ValidateFunction<{ request: Request }> | undefined;
  const request = object(
    { uid: text, namespace: text, dryRun: { type: 'boolean' }, userInfo, ...optional, ...fields },
    ['uid', ...Object.keys(fields)],
  );
  const review = object({ apiVersion: { const: 'admission.k8s.io/v1' }, request }, ['apiVersion', 'request']);
  return (body) => {
    validate ??= new Ajv({ meta: false, validateSchema: false }).compile<{ request: Request }>(review);
    if (validate(body)) return body.request;
    const { instancePath = '', message = '' } = validate.errors?.[0] ?? {};
    const cause = `${instancePath.slice(0, 200) || 'the body'} ${message}`;
    throw new Refusal('MalformedReview', `${cause}. Send an admission.k8s.io/v1 AdmissionReview.`);
  };
}

export const readPodReview = reader<AdmissionRequest<Pod>>({ object: pod });
export const readUpdateReview = reader<UpdateRequest>({
  object: pod,
  oldObject: pod,
  userInfo,
});
const workload = object({ apiVersion: text, kind: text, metadata });
export const readWorkloadReview = reader<WorkloadRequest>({
  object: workload,
  oldObject: { ...workload, nullable: true },
});
export const readScaleReview = reader<ScaleRequest>({
  name: text,
  resource: object({ group: text, version: text, resource: text }, ['group', 'version', 'resource']),
  object: object({ spec: object({ replicas: { type: 'integer' } }) }),
});
export const readObjectReview = reader<AdmissionRequest<KubeObject>>({ object: object({ metadata }) });
const configMap = object({ metadata, data: texts, binaryData: texts }, ['metadata']);
export const readConfigMapReview = reader<AdmissionRequest<ConfigMap> & { readonly oldObject?: ConfigMap | null }>(
  { object: configMap },
  {
    oldObject: { ...configMap, nullable: true },
  },
);
