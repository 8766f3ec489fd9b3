import { largest } from '../../../policies/collections.ts';
import { ANSWERS_LAG } from '../../../policies/keys.ts';
import type { Lease } from '../../../policies/kubernetes.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { ifAllowed } from './rights.ts';
import { formatDuration } from '../../../policies/pods/time.ts';

/** Three renewals, of which the API server's times show only whole seconds. */
const SILENT_MS = 7000;
/** The time in a Lease is by its holder's clock, so it counts only where it is far off. */
const FAR_OFF_MS = 60_000;

/** How far behind the cluster the status and the answers may be. */
export interface Delay {
  /** Nobody keeps them, and no pod is released. */
  readonly isDown: boolean;
  readonly ms: number;
}

/** They are written only on a change, so only the Lease shows whether anyone keeps them. */
export async function delayOfAnswers(client: KubeClient, home: string): Promise<Delay> {
  const path = resourcePath('coordination.k8s.io/v1/leases', { namespace: home, name: 'podgate' });
  const { spec, metadata } = (await ifAllowed(client.find<Lease>(path))) ?? {};
  if (!spec) return { isDown: false, ms: 0 };
  const renewedAt = Date.parse(spec.renewTime ?? '');
  const storedAt = largest(metadata?.managedFields ?? [], ({ time = '' }) => Date.parse(time) || 0);
  const silentMs = client.now() - (storedAt > 0 ? storedAt : renewedAt);
  // No replica asks for so long a Lease.
  const isOdd = !(Math.abs(client.now() - renewedAt) <= FAR_OFF_MS) || (spec.leaseDurationSeconds ?? 0) > 60;
  const isDown = !spec.holderIdentity || isOdd || silentMs > SILENT_MS;
  const lagMs = 1000 * (Number(metadata?.annotations?.[ANSWERS_LAG]) || 0);
  return { isDown, ms: lagMs + (isDown ? Math.max(silentMs || 0, 0) : 0) };
}

/** A note, unless they are current. */
export function describeDelay({ isDown, ms }: Delay): string[] {
  const age = ms >= 1000 ? formatDuration(ms) : undefined;
  if (isDown) return [`no replica leads, so these figures may be ${age ? `${age} ` : ''}old.`];
  return age ? [`podgate is behind, so these figures may be ${age} old.`] : [];
}
