import { hasCode } from '../../../server/kube/errors.ts';

/** Nothing, if the caller lacks the right. */
export function ifAllowed<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (hasCode(error, 403)) return undefined;
    throw error;
  });
}
