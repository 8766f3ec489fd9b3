import type { Container, PodSpec } from '../kubernetes.ts';
import { addTo } from '../pods/amounts.ts';
import { formatQuantity } from '../pods/quantity.ts';
import { effectiveRequests } from '../pods/requests.ts';
import { at, textAt, textsAt, valuesOf } from './fields.ts';

/** The API server gives a container its limits as requests, but only once the pod is made. */
export const containersOf = (list: unknown): Container[] =>
  valuesOf(list).map((container) => ({
    name: '',
    restartPolicy: textAt(container, 'restartPolicy'),
    resources: {
      requests: { ...textsAt(container, 'resources', 'limits'), ...textsAt(container, 'resources', 'requests') },
    },
  }));

/** What decides the charge of a pod that is made from this template. A LimitRange or another webhook may add to it. */
export const podSpecOf = (template: unknown): PodSpec => ({
  containers: containersOf(at(template, 'spec', 'containers')),
  initContainers: containersOf(at(template, 'spec', 'initContainers')),
  resources: { requests: textsAt(template, 'spec', 'resources', 'requests') },
  nodeSelector: textsAt(template, 'spec', 'nodeSelector'),
});

/** The value of `reserve` that covers these pods. */
export function reserveFor(pods: readonly { readonly spec: PodSpec; readonly count: number }[]): string {
  const total = new Map<string, bigint>();
  for (const { spec, count } of pods) addTo(total, effectiveRequests({ spec }), BigInt(count));
  return [...total].map(([resource, amount]) => `${resource}=${formatQuantity(amount, resource)}`).join();
}
