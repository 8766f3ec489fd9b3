import { ApiError, hasCause } from '../../kube/errors.ts';

/**
 * How a write to a pod ended, if it did not succeed.
 *
 * - `refused`: nothing was written, and the same write would be refused again. Only this frees a release's quota.
 * - `conflict`: the pod is gone, or is no longer the one that the write was made for.
 * - `unknown`: it may have been written, or may be yet.
 */
export type WriteFailure =
  { readonly kind: 'conflict' | 'unknown' } | { readonly kind: 'refused'; readonly message: string };

/** The API server gives these only before it stores anything. An admission webhook may choose any code. */
const REFUSING_CODES = [400, 403, 404, 409, 413, 422];

/** A webhook that denies with 500, and a pod under two disruption budgets, differ from a timeout of etcd only in these words. */
const REFUSING_WORDS = /^admission webhook ".*" denied the request|^This pod has more than one PodDisruptionBudget/;

export function failureOf(error: unknown): WriteFailure {
  if (!(error instanceof ApiError) || !error.status) return { kind: 'unknown' };
  if (isConflict(error)) return { kind: 'conflict' };
  const refused =
    REFUSING_WORDS.test(error.status.message ?? '') ||
    REFUSING_CODES.includes(error.code) ||
    hasCause(error, 'DisruptionBudget') ||
    isAdmissionFault(error);
  // A refused pod update ends with a diff of its spec, from the second line on.
  const message = error.status.message?.split('\n', 1)[0]?.slice(0, 300) ?? '';
  return refused ? { kind: 'refused', message } : { kind: 'unknown' };
}

/** A webhook's denial has only the details that the webhook gave it, which tells it from the API server's own answer. */
function isConflict({ code, status }: ApiError): boolean {
  const details = status?.details;
  if (!details) return false;
  // A failed JSON Patch `test` names no object and no field.
  if (code === 422) return status.reason === 'Invalid' && !details.kind && !details.causes?.length;
  return (code === 404 || code === 409) && ['pods', 'Pod', 'namespaces'].includes(details.kind ?? '');
}

/**
 * Whether the API server failed on its way to storage, as when it cannot call a webhook. A failure of etcd, which can
 * follow a write, has no reason or is a timeout.
 */
export function isAdmissionFault(error: unknown): boolean {
  const status = error instanceof ApiError ? error.status : undefined;
  return status?.reason === 'InternalError' && Boolean(status.details?.causes?.length);
}
