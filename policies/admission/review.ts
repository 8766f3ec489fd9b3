import type { Operation } from 'fast-json-patch';
import { Refusal } from '../errors.ts';
import type { ConfigMap, KubeObject, Pod } from '../kubernetes.ts';
import type { Workload } from '../workloads/fields.ts';
import { list, map, object, text, validatorOf } from '../json-schema.ts';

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

const texts = map(text);
/** An object that may lack any of these. */
const some = (fields: object = {}): object => object({}, fields);

// These schemas cover the fields that podgate reads. The API server has not validated an object under mutation, but
// it has decoded it, so a review that fails them did not come from an API server.
const metadata = some({
  name: text,
  namespace: text,
  uid: text,
  labels: texts,
  annotations: texts,
  ownerReferences: list(some({ uid: text, kind: text, name: text })),
});
const userInfo = some({ username: text, groups: list(text) });
const resources = some({ requests: texts });
const containers = { ...list(some({ resources, ports: list(some()) })), nullable: true };
const statuses = list(some({ resources, allocatedResources: texts }));
const claims = list(some({ name: text, resourceClaimName: text, resourceClaimTemplateName: text }));
const pod = object(
  {
    metadata,
    spec: some({
      containers,
      initContainers: containers,
      resources,
      overhead: texts,
      tolerations: list(some()),
      volumes: list(some()),
      resourceClaims: claims,
      activeDeadlineSeconds: { type: 'integer' },
      priority: { type: 'integer' },
      schedulingGates: list(object({ name: text })),
    }),
  },
  {
    status: some({
      conditions: list(some()),
      resourceClaimStatuses: claims,
      resources,
      allocatedResources: texts,
      containerStatuses: statuses,
      initContainerStatuses: statuses,
    }),
  },
);

export type ReviewReader<Request> = (body: unknown) => Request;

/** `fields` are the schemas of what the request must have, besides its `uid`. */
function reader<Request>(fields: object, optional: object = {}): ReviewReader<Request> {
  const request = object(
    { uid: text, ...fields },
    { namespace: text, dryRun: { type: 'boolean' }, userInfo, ...optional },
  );
  const validator = validatorOf<{ request: Request }>(
    object({ apiVersion: { const: 'admission.k8s.io/v1' }, request }),
  );
  return (body) => {
    const validate = validator();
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
const workload = some({ apiVersion: text, kind: text, metadata });
export const readWorkloadReview = reader<WorkloadRequest>({
  object: workload,
  oldObject: { ...workload, nullable: true },
});
export const readScaleReview = reader<ScaleRequest>({
  name: text,
  resource: object({ group: text, version: text, resource: text }),
  object: some({ spec: some({ replicas: { type: 'integer' } }) }),
});
export const readObjectReview = reader<AdmissionRequest<KubeObject>>({ object: some({ metadata }) });
const configMap = object({ metadata }, { data: texts, binaryData: texts });
export const readConfigMapReview = reader<AdmissionRequest<ConfigMap> & { readonly oldObject?: ConfigMap | null }>(
  { object: configMap },
  {
    oldObject: { ...configMap, nullable: true },
  },
);
