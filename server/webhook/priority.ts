import { priorityOf, refusalOf, type Excess } from '../../policies/admission/priority.ts';
import type { AdmissionRequest } from '../../policies/admission/review.ts';
import type { Surroundings } from '../../policies/admission/surroundings.ts';
import { PRIORITY } from '../../policies/keys.ts';
import type { KubeObject, ObjectMeta } from '../../policies/kubernetes.ts';
import { controllerOf } from '../../policies/pods/identity.ts';
import { kindNamed } from '../../policies/workloads/kinds.ts';
import { Owners } from '../controller/owners.ts';
import type { KubeClient } from '../kube/client.ts';
import { mayOverride } from './rights.ts';
import type { Users } from './users.ts';

/** Refuses an excess, unless the sender may override the guard, or passes on what an owner of the object was allowed. */
export async function checkPriority(
  excess: Excess | undefined,
  request: AdmissionRequest<KubeObject>,
  place: Pick<Surroundings, 'namespace' | 'view'>,
  { client, users }: { client: KubeClient; users: Users },
): Promise<void> {
  if (!excess) return;
  const least = excess.priority;
  const own = { ...request.object.metadata, namespace: place.namespace.name };
  let kind: string | undefined;
  // A known workload's priority overrules the copy in its template, which keeps its first value. A driver's overrules nothing.
  function grants(metadata: ObjectMeta): boolean {
    const isWorkload = kindNamed(kind ?? '') !== undefined && metadata.annotations?.[PRIORITY] !== undefined;
    const isDriver = kind === 'Pod' && priorityOf(metadata) >= least;
    kind = controllerOf(metadata)?.kind;
    return isWorkload || isDriver;
  }
  const actsForOwner = typeof (await users.inherited(request, excess.queue, place)) === 'string';
  if (actsForOwner && (await new Owners(client).nearest(own, grants).catch(() => undefined))) return;
  if (!(await mayOverride(client, request.userInfo ?? {}, [excess.queue]))) throw refusalOf(excess);
}
