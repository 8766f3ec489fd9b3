export interface Target {
  namespace?: string;
  name?: string;
  subresource?: string;
}

function segment(text: string): string {
  // Encoding leaves these as they are, and each would address the collection or its parent instead.
  if (['', '.', '..'].includes(text)) throw new Error(`"${text}" cannot name a Kubernetes object or namespace.`);
  return encodeURIComponent(text);
}

export const apiPath = (apiVersion: string): string => `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;

/** The URL path of a resource written as `v1/pods` or `coordination.k8s.io/v1/leases`. */
export function resourcePath(resource: string, { namespace, name, subresource }: Target = {}): string {
  const cut = resource.lastIndexOf('/');
  let path = apiPath(resource.slice(0, cut));
  if (namespace !== undefined) path += `/namespaces/${segment(namespace)}`;
  path += resource.slice(cut);
  if (name !== undefined) path += `/${segment(name)}`;
  if (subresource !== undefined) path += `/${segment(subresource)}`;
  return path;
}

/** The query that narrows a list or watch to one object, which RBAC's `resourceNames` requires. */
export function named(name: string): { fieldSelector: string } {
  return { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}` };
}

/** Tenants write owner references, and `resourcePath` puts an API version into the path as it is. */
export const isApiVersion = (text: string): boolean => /^([a-z\d][a-z\d.-]*\/)?[a-z\d]+$/.test(text);

export type Query = Record<string, string | number | boolean | undefined>;

export function queryString(query: Query = {}): string {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) if (value !== undefined) search.set(key, String(value));
  return search.size > 0 ? `?${search.toString()}` : '';
}
