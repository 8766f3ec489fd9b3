import type { Pod, ResourceClaim, ResourceClaimSpec } from '../kubernetes.ts';
import { addTo, raiseTo, type Amounts } from './amounts.ts';
import { UNIT } from './quantity.ts';

const CLASS_RESOURCE = '.deviceclass.resource.k8s.io/devices';
const EXTENDED_RESOURCE = 'deviceclass.resource.kubernetes.io/';
/** The most devices that one claim can be given. */
const ALL = 32;

/** The name under which ResourceQuota, too, counts a class's devices. */
export const resourceOfClass = (name: string): string => name + CLASS_RESOURCE;
export const isClassResource = (resource: string): boolean => resource.endsWith(CLASS_RESOURCE);

/** The class that a container asks for by an extended resource, if this is one. */
export const classAskedAs = (resource: string): string | undefined =>
  resource.startsWith(EXTENDED_RESOURCE) ? resource.slice(EXTENDED_RESOURCE.length) : undefined;

/** The most devices of each class that a claim might take. */
function devicesOf({ devices }: ResourceClaimSpec): Amounts {
  const total = new Map<string, bigint>();
  for (const { exactly, firstAvailable = [] } of devices?.requests ?? []) {
    const most = new Map<string, bigint>();
    for (const { deviceClassName, allocationMode, count = 1 } of exactly ? [exactly] : firstAvailable)
      raiseTo(most, new Map([[deviceClassName, BigInt(allocationMode === 'All' ? ALL : count) * UNIT]]));
    addTo(total, most);
  }
  return total;
}

/** So many devices of a class that meet these CEL expressions too. */
export interface DeviceRequest {
  readonly className: string;
  readonly count: number;
  readonly selectors: readonly string[];
}

/** All that podgate keeps of a claim or a template. */
export interface ClaimRecord {
  readonly devices: Amounts;
  /** Nothing, if it asks for more than a number of devices that each meet its selectors. */
  readonly requests: readonly DeviceRequest[] | undefined;
  /** The devices that it has been given, as `driver/pool/device`. */
  readonly allocated: readonly string[];
}

export const expressionsOf = (selectors: readonly { cel?: { expression: string } }[] = []): string[] =>
  selectors.map(({ cel }) => cel?.expression ?? '');

/** kube-scheduler makes such a claim for a pod's extended resources, which are counted as those. */
const FOR_EXTENDED_RESOURCES = 'resource.kubernetes.io/extended-resource-claim';

export function claimRecordOf({ metadata, spec = {}, status }: Partial<ResourceClaim>): ClaimRecord {
  const { requests = [], constraints = [] } = spec.devices ?? {};
  const plain = requests.flatMap(({ exactly }) => {
    if (!exactly || exactly.allocationMode === 'All') return [];
    const { deviceClassName: className, count = 1, selectors, adminAccess, capacity, tolerations } = exactly;
    return [adminAccess, capacity, tolerations?.length].some(Boolean)
      ? []
      : { className, count, selectors: expressionsOf(selectors) };
  });
  const results = metadata?.annotations?.[FOR_EXTENDED_RESOURCES] ? [] : (status?.allocation?.devices?.results ?? []);
  return {
    devices: devicesOf(spec),
    requests: plain.length === requests.length && constraints.length === 0 ? plain : undefined,
    allocated: results.flatMap(({ driver, pool, device, adminAccess }) =>
      adminAccess ? [] : `${driver}/${pool}/${device}`,
    ),
  };
}

/** What some requests for devices mean on the nodes. */
export interface DevicesOnNode {
  readonly takes: Amounts;
  /** The nodes where too few devices meet a request, and those where some do not, so that a count proves nothing. */
  readonly unsuited: ReadonlySet<string>;
  readonly doubtful: ReadonlySet<string>;
  /** The same for the same of those two. */
  readonly key: string;
}

/** An object in a pod's namespace that says what devices it gets. */
export interface ClaimSource {
  readonly kind: 'ResourceClaim' | 'ResourceClaimTemplate';
  readonly name: string;
  /** The pod names the claim itself, so other pods may too. */
  readonly shared: boolean;
}

/** Once Kubernetes has made a claim from a template, that claim counts, since the template may change. */
function claimSourcesOf({ spec, status }: Pod): ClaimSource[] {
  return (spec?.resourceClaims ?? []).flatMap(
    ({ name, resourceClaimName, resourceClaimTemplateName }): ClaimSource[] => {
      if (resourceClaimName) return [{ kind: 'ResourceClaim', name: resourceClaimName, shared: true }];
      const made = status?.resourceClaimStatuses?.find((one) => one.name === name);
      const source = made ? made.resourceClaimName : resourceClaimTemplateName;
      return source ? [{ kind: made ? 'ResourceClaim' : 'ResourceClaimTemplate', name: source, shared: false }] : [];
    },
  );
}

/** A pod's devices by class, under the name of each shared claim. Those that are its own stand under the empty name. */
export type DeviceCharge = ReadonlyMap<string, Amounts>;

/** The value of `podgate.dev/devices`, as in `gpu.nvidia.com=2,shared-claim/nic.example.com=1`. */
export const formatDevices = (charge: DeviceCharge): string =>
  [...charge]
    .flatMap(([claim, devices]) =>
      [...devices].map(([name, count]) => `${claim && `${claim}/`}${name}=${count / UNIT}`),
    )
    .sort()
    .join();

export function parseDevices(text: string): DeviceCharge {
  const charge = new Map<string, Map<string, bigint>>();
  for (const [, claim = '', name = '', count = ''] of text.matchAll(
    /(?:^|,)(?:([^,/=]+)\/)?([^,/=]+)=(\d{1,19})(?=,|$)/g,
  ))
    charge.set(claim, (charge.get(claim) ?? new Map<string, bigint>()).set(name, BigInt(count) * UNIT));
  return charge;
}

/** What a pod's record has about devices, if it asks for any by class. The engine works out all but `sources` and `asked`. */
export interface PodDevices {
  readonly sources: readonly ClaimSource[];
  /** Its requests, without what its devices are charged as. */
  readonly asked: Amounts;
  /** What its release stamps, or has stamped. */
  readonly stamp: string | undefined;
  /** The cost of each shared claim that no other pod is charged for. */
  readonly shared?: ReadonlyMap<string, Amounts> | undefined;
  /** The flavor of the pod that is charged for a claim that it shares. It must go there too. */
  readonly flavor?: string | undefined;
  /** What its claims take of a node, if that can be counted. Else it cannot be pinned. */
  readonly onNode?: DevicesOnNode | undefined;
  /** What it waits for, because that does not exist. */
  readonly missing?: ClaimSource | undefined;
}

export function podDevicesOf(pod: Pod, asked: Amounts, stamp: string | undefined): PodDevices | undefined {
  const asks = Boolean(pod.spec?.resourceClaims?.length) || [...asked.keys()].some(classAskedAs);
  return asks ? { sources: claimSourcesOf(pod), asked, stamp } : undefined;
}

/** Its requests, and the shared claims that it would be charged for. */
export function requestsWithShared({
  requests,
  devices,
}: {
  requests: Amounts;
  devices: PodDevices | undefined;
}): Amounts {
  if (!devices?.shared?.size) return requests;
  return [...devices.shared.values()].reduce((all: Map<string, bigint>, cost) => addTo(all, cost), new Map(requests));
}

export const claimKeyOf = (namespace: string, { kind, name }: Omit<ClaimSource, 'shared'>): string =>
  `${kind} ${namespace}/${name}`;
