import type { View } from '../engine/view.ts';
import { listOf } from '../errors.ts';
import { isDevice } from '../nodes/records.ts';
import { isClassResource, requestsWithShared } from '../pods/devices.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Queue } from '../quota/queue.ts';

/** A warning if a pod's devices by class would get past the quota that its queue has for devices. */
export function unchargedDevices(record: PodRecord, queue: Queue | undefined, view: View): string | undefined {
  const pod = view.devices.charged(record);
  if (!pod.devices || pod.devices.missing || !queue) return undefined;
  const limited = new Set([...queue.root.named.keys()].map(({ resource }) => resource).filter(isDevice));
  const mapped = new Set(view.devices.chargedAs.values());
  const plain = [...limited].filter((resource) => !isClassResource(resource));
  const charged = [...requestsWithShared(pod).keys()].filter(
    (resource) => isClassResource(resource) || mapped.has(resource),
  );
  // A shared claim that another pod pays for is in the stamp alone.
  const isCharged =
    charged.length > 0 ? charged.every((resource) => mapped.has(resource) || limited.has(resource)) : pod.devices.stamp;
  if (Boolean(isCharged) || plain.length === 0) return undefined;
  return `devices that it asks for by class are not charged to the quota of ${listOf(plain, 2)}. An operator can add the class to deviceClasses.`;
}

/** A warning if a pod's devices keep it from being pinned in a queue with `placement`. */
export function uncountedDevices(record: PodRecord, queue: Queue | undefined, view: View): string | undefined {
  const { devices } = view.devices.charged(record);
  return devices && !devices.onNode && !devices.missing && queue?.policy.placement && queue.policy.enforce
    ? 'podgate cannot count the devices that it asks for by class, so it pins the pod to no node. The pod may stay Pending.'
    : undefined;
}
