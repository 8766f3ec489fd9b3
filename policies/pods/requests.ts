import type { Container, ContainerStatus, Pod } from '../kubernetes.ts';
import { addTo, raiseTo, type Amounts } from './amounts.ts';
import { parseQuantity, UNIT } from './quantity.ts';

type Parse = (text: string) => bigint;
type Reported = Pick<ContainerStatus, 'resources' | 'allocatedResources'>;

function amountsOf(list: Record<string, string> | undefined, parse: Parse): Map<string, bigint> {
  const amounts = new Map<string, bigint>();
  for (const [resource, text] of Object.entries(list ?? {})) amounts.set(resource, parse(text));
  return amounts;
}

const byName = (statuses: ContainerStatus[] = []): Map<string, ContainerStatus> =>
  new Map(statuses.map((status) => [status.name, status]));

/** Only what `asked` names can peak during its turn: the sidecars' other resources are in the total anyway. */
const beside = (asked: Amounts, sidecars: Amounts): Amounts =>
  new Map([...asked].map(([resource, amount]) => [resource, amount + (sidecars.get(resource) ?? 0n)]));

function resizeIsInfeasible({ status }: Pod): boolean {
  return (
    status?.resize === 'Infeasible' ||
    (status?.conditions ?? []).some(({ type, reason }) => type === 'PodResizePending' && reason === 'Infeasible')
  );
}

/** What kube-scheduler charges a node for this pod, and 1 of `pods`. Resources at 0 are left out. */
export function effectiveRequests(pod: Pod, parse: Parse = parseQuantity): Amounts {
  const { spec, status } = pod;
  const infeasible = resizeIsInfeasible(pod);
  const sidecars = byName(status?.initContainerStatuses);
  const containers = byName(status?.containerStatuses);

  // During a resize, a container or a pod holds the most of what it asks for, was given, and really has.
  const heldBy = (resources: Container['resources'], actual: Reported | undefined): Amounts => {
    const asked = amountsOf(resources?.requests, parse);
    if (!actual?.resources) return asked;
    const given = raiseTo(amountsOf(actual.resources.requests, parse), amountsOf(actual.allocatedResources, parse));
    return infeasible ? given : raiseTo(given, asked);
  };

  const total = new Map<string, bigint>();
  const startPeak = new Map<string, bigint>();
  for (const init of spec?.initContainers ?? []) {
    if (init.restartPolicy === 'Always') addTo(total, heldBy(init.resources, sidecars.get(init.name)));
    else raiseTo(startPeak, beside(amountsOf(init.resources?.requests, parse), total));
  }
  for (const { name, resources } of spec?.containers ?? []) addTo(total, heldBy(resources, containers.get(name)));
  raiseTo(total, startPeak);

  // The client library's types are older than these fields of a pod's own status.
  const own: (Pod['status'] & Reported) | undefined = status;
  const whole = spec?.resources;
  for (const resource of amountsOf(whole?.requests, parse).keys()) {
    if (/^(cpu$|memory$|hugepages-)/.test(resource)) total.set(resource, heldBy(whole, own).get(resource) ?? 0n);
  }
  addTo(total, amountsOf(spec?.overhead, parse));
  for (const [resource, amount] of total) if (amount === 0n) total.delete(resource);
  return total.set('pods', UNIT);
}
