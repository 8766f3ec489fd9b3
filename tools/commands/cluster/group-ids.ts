import { derivedId } from '../../../policies/pods/identity.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';

/**
 * One id for each group key, for releases made without the engine. A running member's id is final, so it wins.
 * Otherwise the oldest waiting member's does. A pod that got in while the webhook was skipped has none to offer.
 */
export function settledIds(pods: readonly PodRecord[], newId: () => string): Map<string, string> {
  const members = pods
    .filter(({ gated, outcome, deletedAt }) => gated || (outcome === undefined && deletedAt === undefined))
    .sort((a, b) => Number(a.gated) - Number(b.gated) || a.queuedAt - b.queuedAt);
  const ids = new Map<string, string>();
  for (const { group, groupId } of members) {
    if (groupId !== undefined && !ids.has(group.key)) ids.set(group.key, groupId);
  }
  for (const { group } of members) {
    if (!ids.has(group.key)) ids.set(group.key, group.kind === 'owned' ? derivedId(group.key) : newId());
  }
  return ids;
}
