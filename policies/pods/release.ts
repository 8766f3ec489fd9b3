import fastJsonPatch, { type Operation } from 'fast-json-patch';
import { ADMITTED_AT, GATE, GROUP_ID, QUEUE } from '../keys.ts';
import type { PodRecord } from './record.ts';

const pointer = (parent: string, key: string): string => `${parent}/${fastJsonPatch.escapePathComponent(key)}`;

/**
 * The condition of a release: the pod is still the one that was judged. It tests fields, not `resourceVersion`, so a
 * client that edits a pod without pause cannot keep it waiting. A test for `null` passes where the field is absent.
 */
function condition(pod: PodRecord): Operation[] {
  const fields: [string, unknown][] = [
    ['/metadata/uid', pod.uid],
    ['/metadata/generation', pod.generation ?? null],
    ['/metadata/deletionTimestamp', null],
    [pointer('/metadata/labels', QUEUE), pod.queue],
    ['/spec/schedulingGates', pod.gates.map((name) => ({ name }))],
  ];
  if (!pod.annotated) fields.push(['/metadata/annotations', null]);
  return fields.map(([path, value]) => ({ op: 'test', path, value }));
}

/** Whether a release patch made for `judged` could still be applied to `latest`. */
export function conditionHolds(judged: PodRecord, latest: PodRecord): boolean {
  return (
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
  readonly at: number;
}

/** The one write of a release. */
export function releasePatch(release: Release): Operation[] {
  return [...condition(release.pod), ...change(release)];
}

/** A release by hand judges nothing, so it also takes a pod that has no queue label or is being deleted. */
export function forcedReleasePatch(release: Release): Operation[] {
  const reliedOn = ['/metadata/uid', '/metadata/annotations', '/spec/schedulingGates'];
  return [...condition(release.pod).filter(({ path }) => reliedOn.includes(path)), ...change(release)];
}

function change({ pod, groupId, at }: Release): Operation[] {
  const patch: Operation[] = [];
  const stamp = (key: string, value: string): number =>
    patch.push({ op: 'add', path: pointer('/metadata/annotations', key), value });
  patch.push({ op: 'remove', path: `/spec/schedulingGates/${pod.gates.indexOf(GATE)}` });
  if (!pod.annotated) patch.push({ op: 'add', path: '/metadata/annotations', value: {} });
  stamp(GROUP_ID, groupId);
  stamp(ADMITTED_AT, new Date(at).toISOString());
  return patch;
}
