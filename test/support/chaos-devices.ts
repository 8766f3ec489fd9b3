import type { KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';

export const deviceClass = 'gpu.example.test';
const driver = 'driver.example.test';

export interface Devices {
  onEachNode: number;
  /** How many devices each ResourceClaimTemplate asks for. */
  templates: Record<string, number>;
}

/** Registers the class, a slice for each node, and the templates in each namespace. */
export async function addDevices(client: KubeClient, devices: Devices, nodes: string[], namespaces: string[]) {
  const create = (resource, name, spec, namespace?) =>
    client.create(resourcePath(`resource.k8s.io/v1/${resource}`, { namespace }), { metadata: { name }, spec });
  await create('deviceclasses', deviceClass, { selectors: [{ cel: { expression: `device.driver == "${driver}"` } }] });
  for (const name of nodes) {
    await create('resourceslices', name, {
      driver,
      nodeName: name,
      pool: { name, generation: 1, resourceSliceCount: 1 },
      devices: Array.from({ length: devices.onEachNode }, (_, index) => ({ name: `gpu-${index}` })),
    });
  }
  for (const [name, count] of Object.entries(devices.templates)) {
    const requests = [{ name: 'devices', exactly: { deviceClassName: deviceClass, count } }];
    for (const namespace of namespaces)
      await create('resourceclaimtemplates', name, { spec: { devices: { requests } } }, namespace);
  }
}
