import { resourcePath } from '../../server/kube/paths.ts';
import type { Cluster, Team } from './cluster.ts';

/** What 1.34 needs for the parts of DRA that later versions have on by default. */
export const withDeviceGates = {
  version: '1.34.3',
  scheduler: true,
  controllerManager: true,
  apiServerFlags: [
    '--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true',
    '--runtime-config=resource.k8s.io/v1alpha3=true',
  ],
  schedulerFlags: ['--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true'],
};

export const DRIVER = 'gpu.nvidia.com';
export const devicePath = (resource, namespace?, name?) =>
  resourcePath(`resource.k8s.io/v1/${resource}`, { namespace, name });
export const selecting = (expression) => ({ selectors: [{ cel: { expression } }] });

/** NVIDIA's own class. */
export function addClass({ client }: Cluster, more = {}) {
  const spec = {
    ...selecting(`device.driver == '${DRIVER}' && device.attributes['${DRIVER}'].type == 'gpu'`),
    ...more,
  };
  return client.create(devicePath('deviceclasses'), { metadata: { name: DRIVER }, spec });
}

/** With `tainted`, its first device is. */
export function addSlice({ client }: Cluster, name: string, { count = 2, large = false, tainted = false } = {}) {
  const devices = Array.from({ length: count }, (_, i) => ({
    name: `gpu-${i}`,
    attributes: { type: { string: 'gpu' }, index: { int: i } },
    capacity: { memory: { value: large ? '80Gi' : '24Gi' } },
    taints: tainted && i === 0 ? [{ key: 'broken', effect: 'NoSchedule' }] : undefined,
  }));
  const spec = { driver: DRIVER, nodeName: name, pool: { name, generation: 1, resourceSliceCount: 1 }, devices };
  return client.create(devicePath('resourceslices'), { metadata: { name }, spec });
}

/** The templates `one`, `two` and `large`. */
export async function addTemplates({ client }: Cluster, team: Team) {
  const large = selecting(`device.capacity['${DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0`);
  for (const [name, more] of Object.entries({ one: {}, two: { count: 2 }, large })) {
    const requests = [{ name: 'gpus', exactly: { deviceClassName: DRIVER, ...more } }];
    await client.create(devicePath('resourceclaimtemplates', team.name), {
      metadata: { name },
      spec: { spec: { devices: { requests } } },
    });
  }
}
