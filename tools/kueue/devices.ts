import { at, valuesOf } from '../../policies/workloads/fields.ts';
import { quote } from '../../policies/errors.ts';
import { objectsIn, type Found } from './documents.ts';
import { faultIn, type KueueObject, type Note, type Objects } from './objects.ts';
import type { Specs } from './schema.ts';

/** Where Kueue's own install keeps its Configuration. */
export const KUEUE_CONFIGMAP = { namespace: 'kueue-system', name: 'kueue-manager-config' };
const CONFIG_FILE = 'controller_manager_config.yaml';

const isText = (value: unknown): value is string => typeof value === 'string';

export const isConfiguration = ({ object }: Found): boolean =>
  object.kind === 'Configuration' && String(object.apiVersion).startsWith('config.kueue.x-k8s.io/');

/** Kueue's ConfigMap stands for the Configuration in it. */
export function unwrapped(found: Found): Found[] {
  const text = found.object.kind === 'ConfigMap' ? at(found.object, 'data', CONFIG_FILE) : undefined;
  return isText(text) ? objectsIn(text, `${found.source} ${CONFIG_FILE}`) : [found];
}

/** In a policy, only a name with a slash can count devices. */
const fullNameOf = (resource: string): string =>
  resource.includes('/') ? resource : `devices.podgate.dev/${resource}`;

/** For each device class, the name that Kueue's quotas give it. */
function mappingsIn(found: readonly Found[], note: Note): Map<string, string> {
  const resources = new Map<string, string>();
  for (const { source, object } of found.filter(isConfiguration)) {
    const subject = { source, title: 'Configuration' };
    for (const mapping of valuesOf(at(object, 'resources', 'deviceClassMappings'))) {
      const name = at(mapping, 'name');
      const classes = at(mapping, 'deviceClassNames');
      if (!isText(name) || !Array.isArray(classes) || !classes.every(isText))
        throw faultIn(subject, 'each of resources.deviceClassMappings needs a name and a list of deviceClassNames.');
      if (valuesOf(at(mapping, 'sources')).length > 0) {
        note(
          subject,
          `${quote(name)} is charged to no pod: podgate counts whole devices, not their counters or capacity.`,
        );
        continue;
      }
      for (const each of classes) {
        if ((resources.get(each) ?? name) !== name)
          throw faultIn(subject, `device class ${quote(each)} is mapped to two resources. Remove one.`);
        resources.set(each, name);
      }
      if (fullNameOf(name) !== name)
        note(
          subject,
          `${quote(name)} is named ${quote(fullNameOf(name))} in the policy, since a device needs a full name.`,
          'naming',
        );
    }
  }
  return resources;
}

/** The policy's `deviceClasses`, and the objects with their quotas under the same names. */
export function withDeviceClasses(
  objects: Objects,
  found: readonly Found[],
  note: Note,
): { objects: Objects; deviceClasses: Map<string, string> } {
  const mappings = mappingsIn(found, note);
  const mapped = new Set(mappings.values());
  const renamed = <T extends KueueObject<Pick<Specs['Cohort'], 'resourceGroups'>>>(owner: T): T => {
    const copy = structuredClone(owner);
    for (const { resources } of copy.spec.resourceGroups?.flatMap(({ flavors }) => flavors) ?? [])
      for (const resource of resources) if (mapped.has(resource.name)) resource.name = fullNameOf(resource.name);
    return copy;
  };
  return {
    objects: { ...objects, ClusterQueue: objects.ClusterQueue.map(renamed), Cohort: objects.Cohort.map(renamed) },
    deviceClasses: new Map([...mappings].sort().map(([name, resource]) => [name, fullNameOf(resource)])),
  };
}
