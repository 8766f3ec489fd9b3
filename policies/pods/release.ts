import type { Operation } from 'fast-json-patch';
import {
  ADMITTED_AT,
  AVOIDS,
  CHARGED_TO,
  CONSUME_REQUEST,
  DEVICES,
  FLAVOR,
  GATE,
  GROUP_ID,
  NODE,
  PRIORITY,
  PROVISIONING_CLASS,
  QUEUE,
  USER,
  WOULD_WAIT,
} from '../keys.ts';
import type { Flavor, Provisioned } from './flavor.ts';
import { affinityAt, pinPatch, type Pin } from './pin.ts';
import type { PodRecord } from './record.ts';
import { deadlineFor } from './run-limit.ts';
import { pointer } from '../json-patch.ts';

const DEADLINE = '/spec/activeDeadlineSeconds';

/** The pod's deadline once it is released. */
export const deadlineOf = ({ pod, maxRuntime }: Release): number | undefined => deadlineFor(pod, maxRuntime);

/**
 * The condition of a release: the pod is still the one that was judged. It tests fields, not `resourceVersion`, so a
 * client that edits a pod without pause cannot keep it waiting. A test for `null` passes where the field is absent.
 */
function condition(release: Release): Operation[] {
  const { pod, flavor, pin } = release;
  const fields: [string, unknown][] = [
    ['/metadata/uid', pod.uid],
    ['/metadata/generation', pod.generation ?? null],
    ['/metadata/deletionTimestamp', null],
    [pointer('/metadata/labels', QUEUE), pod.queue],
    ['/spec/schedulingGates', pod.gates.map((name) => ({ name }))],
  ];
  if (!pod.annotated) fields.push(['/metadata/annotations', null]);
  if (flavor) fields.push(['/spec/nodeSelector', pod.placement?.nodeSelector ?? null]);
  if ((flavor ?? pin?.tolerations) && !pod.hasTolerations) fields.push(['/spec/tolerations', null]);
  if (deadlineOf(release) !== pod.deadline) fields.push([DEADLINE, pod.deadline ?? null]);
  if (pin) fields.push(affinityAt(pod));
  return fields.map(([path, value]) => ({ op: 'test', path, value }));
}

/** Whether a release patch made for `judged` could still be applied to `latest`. */
export function conditionHolds(release: Release, latest: PodRecord): boolean {
  const { pod: judged, flavor, pin } = release;
  const placing = (pod: PodRecord): string => JSON.stringify([pod.placement?.nodeSelector, pod.hasTolerations]);
  return (
    (!flavor || placing(latest) === placing(judged)) &&
    (!pin || JSON.stringify(affinityAt(latest)) === JSON.stringify(affinityAt(judged))) &&
    (deadlineOf(release) === judged.deadline || latest.deadline === judged.deadline) &&
    latest.generation === judged.generation &&
    latest.deletedAt === undefined &&
    latest.queue === judged.queue &&
    latest.annotated === judged.annotated &&
    latest.gates.join() === judged.gates.join()
  );
}

export interface Release {
  readonly pod: PodRecord;
  readonly groupId: string;
  readonly flavor?: Flavor | undefined;
  readonly pin?: Pin | undefined;
  /** The path of its queue, from the root. A release by hand knows none. */
  readonly chargedTo?: string;
  readonly provisioned?: Provisioned | undefined;
  readonly wouldWait?: string | undefined;
  /** Its queue's. */
  readonly maxRuntime?: number;
  readonly at: number;
}

/** A release by the engine. */
export interface ReleaseDecision extends Release {
  readonly kind: 'release';
  readonly chargedTo: string;
}

/** The one write of a release. */
export function releasePatch(release: Release): Operation[] {
  return [...condition(release), ...change(release)];
}

/** A release by hand judges nothing, so it also takes a pod that has no queue label or is being deleted. */
export function forcedReleasePatch(release: Release, stamped = true): Operation[] {
  const reliedOn = [
    '/metadata/uid',
    '/metadata/annotations',
    '/spec/schedulingGates',
    '/spec/nodeSelector',
    '/spec/tolerations',
  ];
  const changes = change(release).filter(({ path }) => stamped || path.startsWith('/spec/'));
  return [...condition(release).filter(({ path }) => reliedOn.includes(path)), ...changes];
}

function change(release: Release): Operation[] {
  const { pod, groupId, flavor, pin, chargedTo, provisioned, wouldWait, at } = release;
  const patch: Operation[] = [];
  const stamp = (key: string, value: string): number =>
    patch.push({ op: 'add', path: pointer('/metadata/annotations', key), value });
  patch.push({ op: 'remove', path: `/spec/schedulingGates/${pod.gates.indexOf(GATE)}` });
  if (!pod.annotated) patch.push({ op: 'add', path: '/metadata/annotations', value: {} });
  stamp(GROUP_ID, groupId);
  stamp(ADMITTED_AT, new Date(at).toISOString());
  if (chargedTo !== undefined) stamp(CHARGED_TO, chargedTo);
  if (flavor) stamp(FLAVOR, flavor.name);
  if (pod.devices?.stamp) stamp(DEVICES, pod.devices.stamp);
  if (pod.ownTerms && pod.ownTerms.priority !== pod.priority) stamp(PRIORITY, String(pod.priority));
  if (pod.ownTerms && pod.ownTerms.user !== pod.user) stamp(USER, pod.user);
  if (wouldWait) stamp(WOULD_WAIT, wouldWait);
  if (provisioned) stamp(CONSUME_REQUEST, provisioned.request);
  if (provisioned) stamp(PROVISIONING_CLASS, provisioned.className);
  if (pin?.node) stamp(NODE, pin.node);
  if (pin?.avoids) stamp(AVOIDS, pin.avoids);
  if (deadlineOf(release) !== pod.deadline) patch.push({ op: 'add', path: DEADLINE, value: deadlineOf(release) });
  return [...patch, ...toFlavor(release), ...(pin ? pinPatch(pod, pin) : [])];
}

function toFlavor({ pod: { placement, hasTolerations }, flavor, pin }: Release): Operation[] {
  const nodeLabels = flavor?.nodeLabels ?? {};
  const tolerations = [...(flavor?.tolerations ?? []), ...(pin?.tolerations ?? [])];
  const add = (path: string, value: unknown): Operation => ({ op: 'add', path, value });
  const selector = { ...placement?.nodeSelector, ...nodeLabels };
  return [
    ...(Object.keys(nodeLabels).length > 0 ? [add('/spec/nodeSelector', selector)] : []),
    ...(tolerations.length > 0 && !hasTolerations ? [add('/spec/tolerations', [])] : []),
    ...tolerations.map((toleration) => add('/spec/tolerations/-', toleration)),
  ];
}
