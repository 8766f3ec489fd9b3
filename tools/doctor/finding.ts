import type { KubeClient } from '../../server/kube/client.ts';
import { ApiError, messageOf } from '../../server/kube/errors.ts';

/** The install under examination. `home` is its namespace. */
export interface Subject {
  client: KubeClient;
  home: string;
}

export interface Advice {
  cause: string;
  remedy: string;
}

export interface Finding extends Partial<Advice> {
  result: 'ok' | 'warning' | 'failed' | 'unknown';
  /** What was seen. */
  detail: string;
}

export interface Check extends Finding {
  name: string;
}

export const ok = (detail: string): Finding => ({ result: 'ok', detail });
export const warning = (detail: string, advice: Advice): Finding => ({ result: 'warning', detail, ...advice });
export const failed = (detail: string, advice: Advice): Finding => ({ result: 'failed', detail, ...advice });
export const unknown = (detail: string, advice: Advice): Finding => ({ result: 'unknown', detail, ...advice });

export const logsOf = (home: string): string => `kubectl --namespace ${home} logs deployment/podgate`;

/** A request that is refused says nothing of the install, and must not hide the other checks. */
export async function attempt(name: string, check: Promise<Finding>): Promise<Check> {
  try {
    return { name, ...(await check) };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const advice =
      error.code === 403
        ? { cause: 'You lack a right that this check needs.', remedy: 'Ask an administrator to run podgate doctor.' }
        : { cause: 'The API server did not answer this check.', remedy: 'Run podgate doctor again.' };
    return { name, ...unknown(error.status?.message ?? messageOf(error), advice) };
  }
}
