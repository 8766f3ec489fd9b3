import { until } from '../../../deploy/sandbox/until.ts';
import { resourcePath } from '../../../server/kube/paths.ts';

export const plural = ({ kind }) => `${kind.toLowerCase()}s`;

export const pathOf = (object, target = {}) => resourcePath(`${object.apiVersion}/${plural(object)}`, target);

/** The path of an object that exists. */
export const pathTo = (object, subresource?) => pathOf(object, { ...object.metadata, subresource });

const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** The schema of a status whose conditions are Kubernetes' standard ones, which the API server checks. */
export const standardStatus = {
  ...anything,
  properties: {
    conditions: {
      type: 'array',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
      items: {
        ...anything,
        required: ['type', 'status', 'reason', 'message', 'lastTransitionTime'],
        properties: {
          type: { type: 'string' },
          status: { type: 'string', enum: ['True', 'False', 'Unknown'] },
          reason: { type: 'string', pattern: '^[A-Za-z]([\\w,:]*\\w)?$' },
          message: { type: 'string' },
          lastTransitionTime: { type: 'string', format: 'date-time' },
        },
      },
    },
  },
};

/** Installs a CRD that takes any spec and has a status subresource. `kind` may be a manifest or a framework. */
export async function defineKind(client, kind) {
  const { shortNames, scale, statusSchema = anything } = kind;
  const [group, version] = kind.apiVersion.split('/');
  const schema = { openAPIV3Schema: { ...anything, properties: { status: statusSchema } } };
  await client.create(resourcePath('apiextensions.k8s.io/v1/customresourcedefinitions'), {
    metadata: { name: `${plural(kind)}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved' } },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: kind.kind, plural: plural(kind), shortNames },
      versions: [{ name: version, served: true, storage: true, schema, subresources: { status: {}, scale } }],
    },
  });
  await until(() => client.find(pathOf(kind)), `the API to serve ${kind.kind}`);
}
