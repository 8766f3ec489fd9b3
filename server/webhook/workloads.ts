import fastJsonPatch from 'fast-json-patch';
import type { Surroundings } from '../../policies/admission/surroundings.ts';
import { isStamped, stampKueueWorkload } from '../../policies/admission/kueue-workloads.ts';
import { isNeverManaged, namesQueue } from '../../policies/admission/mutate.ts';
import { outlookOf } from '../../policies/admission/outlook.ts';
import { newExcessOf } from '../../policies/admission/priority.ts';
import type { ScaleRequest, Verdict, WorkloadRequest } from '../../policies/admission/review.ts';
import { runLimitWarnings } from '../../policies/admission/run-limits.ts';
import { queueOfPods, stampOf, stampPatch, takesNewStamp } from '../../policies/admission/users.ts';
import { checkScale } from '../../policies/admission/scale.ts';
import { mapOf, type Workload } from '../../policies/workloads/fields.ts';
import { stampWorkload } from '../../policies/admission/workloads.ts';
import type { ObjectMeta } from '../../policies/kubernetes.ts';
import type { Controller } from '../controller/controller.ts';
import { resourcePath } from '../kube/paths.ts';
import { checkPriority } from './priority.ts';
import type { Users } from './users.ts';
import type { Newcomers } from '../../policies/admission/newcomers.ts';
import { hasParkedStamp, isStarting, keepParked, parkPatch } from '../../policies/admission/parking.ts';
import { job } from '../../policies/workloads/job.ts';
import { kindOf, KINDS, templatesOf } from '../../policies/workloads/kinds.ts';

/** Nothing, in a namespace that podgate never manages. */
async function surroundingsOf(
  name: string,
  metadata: ObjectMeta,
  controller: Controller,
): Promise<Surroundings | undefined> {
  if (isNeverManaged({}, name, controller.context.namespace)) return undefined;
  const { kueueLabels } = controller.install;
  const namespace = await controller.namespaces.forReview(name, { metadata }, kueueLabels);
  return { namespace, kueueLabels, view: controller.engine.view() };
}

export async function reviewWorkload(request: WorkloadRequest, controller: Controller, users: Users): Promise<Verdict> {
  const { object: workload, oldObject, namespace: name = '' } = request;
  const surroundings = await surroundingsOf(name, workload.metadata ?? {}, controller);
  if (!surroundings) return {};
  const { namespace, kueueLabels, view } = surroundings;
  const stamp = kueueLabels ? stampKueueWorkload : stampWorkload;
  const { patch = [], warnings = [] } = stamp({
    workload,
    old: oldObject ?? undefined,
    namespace,
    policy: view.policy,
  });
  const stamped = fastJsonPatch.applyPatch(workload, structuredClone(patch), false, false).newDocument;
  const excess = newExcessOf(stamped, oldObject ?? undefined, surroundings);
  await checkPriority(excess, request, surroundings, { ...controller.context, users });
  // Of updates, only one that first queues the workload has news.
  if (oldObject && (patch.length === 0 || isStamped(oldObject))) return { patch, warnings };
  return { patch, warnings: [...warnings, ...outlookOf(stamped, surroundings, controller.context.client.now())] };
}

/** Any workload whose pods will be queued, whoever made it and whatever labels it has itself, or that has a stamp. */
export async function reviewUser(request: WorkloadRequest, controller: Controller, users: Users): Promise<Verdict> {
  const { object: workload, oldObject, namespace: name = '' } = request;
  const { metadata = {} } = workload;
  const old = oldObject ?? undefined;
  const kept = stampOf(old?.metadata);
  const surroundings = await surroundingsOf(name, metadata, controller);
  if (!surroundings) return {};
  const queue = queueOfPods(workload, surroundings) ?? '';
  await checkPriority(newExcessOf(workload, old, surroundings), request, surroundings, {
    ...controller.context,
    users,
  });
  if (!takesNewStamp(workload, old, surroundings)) {
    const written = stampOf(metadata);
    // Kubernetes copies a Deployment's annotations to its ReplicaSet, and tries again for as long as they differ.
    const isOwners =
      written !== undefined && written !== kept && written === (await users.inherited(request, queue, surroundings));
    return { patch: isOwners ? [] : stampPatch(workload, kept) };
  }
  const user = await users.of(request, queue, surroundings);
  // One that names its queue is warned once its keys are in its templates.
  const warnings = namesQueue(metadata, surroundings.kueueLabels) ? [] : runLimitWarnings(workload, surroundings);
  return { patch: stampPatch(workload, user), warnings };
}

/**
 * Sees each workload that can be suspended, once its templates have their keys. It also warns of any new Job whose pods
 * will be queued, whoever made it and whatever labels it has itself.
 */
export async function reviewParking(
  request: WorkloadRequest,
  controller: Controller,
  newcomers: Newcomers,
): Promise<Verdict> {
  const { object: workload, oldObject: old, namespace = '', dryRun = false } = request;
  const kind = kindOf(workload);
  if (!kind) return {};
  if (old && hasParkedStamp(old)) return keepParked(kind, workload, old);
  // After a policy edit, one step is enough for all but a long backlog.
  if (controller.engine.view().behind) controller.engine.advance(controller.context.client.now());
  const labels = mapOf(templatesOf(workload)[0]?.value, 'labels');
  const surroundings = await surroundingsOf(namespace, { labels }, controller);
  if (!surroundings || !controller.install.hasGates) return {};
  const now = controller.context.client.now();
  const warnings = kind === job && !old ? outlookOf(workload, surroundings, now) : [];
  const because = isStarting(kind, workload, old ?? undefined)
    ? newcomers.judge(kind, workload, surroundings, now, dryRun)
    : undefined;
  // A leader resumes only the kinds that it watches. A copy of a parked workload comes parked.
  const isToPark = because !== undefined || hasParkedStamp(workload);
  const isWatched = !isToPark || dryRun || (await controller.announce(kind));
  return { patch: because !== undefined && isWatched ? parkPatch(kind, workload, because, now) : [], warnings };
}

export async function reviewScale(request: ScaleRequest, { context }: Controller): Promise<Verdict> {
  const {
    name,
    namespace = '',
    resource: { group, version, resource },
    object,
  } = request;
  const field = KINDS.find((kind) => kind.group === group && kind.resource === resource)?.scaled;
  if (!field || !/^v\w+$/.test(version)) return {};
  const path = resourcePath(`${group}/${version}/${resource}`, { namespace, name });
  const workload = await context.client.find<Workload>(path, { timeoutMs: 1500 });
  if (workload) checkScale(workload, field, object.spec?.replicas ?? 0);
  return {};
}
