import type { Operation } from 'fast-json-patch';
import { at, entriesOf, type Workload } from './fields.ts';
import { pointer } from '../json-patch.ts';

/** A place in a workload from which labels and annotations reach its pods. */
export interface Template {
  /** A JSON pointer from the workload's root. */
  readonly path: string;
  /** It has the two maps under `metadata`. */
  readonly value: unknown;
  /** What is made from it: pods, a CronJob's Jobs, or a workload that is reviewed in its turn. */
  readonly makes: 'pods' | 'jobs' | 'workload';
  /** A JSON pointer to the object that holds the two maps, and the patch that creates that object if it is absent. */
  readonly metadataPath: string;
  readonly create: readonly Operation[];
}

export function templateAt(path: string, value: unknown, makes: Template['makes'] = 'pods'): Template {
  const metadataPath = `${path}/metadata`;
  const create: Operation[] = at(value, 'metadata') === undefined ? [{ op: 'add', path: metadataPath, value: {} }] : [];
  return { path, value, makes, metadataPath, create };
}

/** For an object that has `labels` and `annotations` as its own fields. */
export function fieldsTemplate(path: string, holder: unknown, makes: Template['makes']): Template {
  const metadata = { labels: at(holder, 'labels'), annotations: at(holder, 'annotations') };
  const create: Operation[] = holder === undefined ? [{ op: 'add', path, value: {} }] : [];
  return { path, value: { metadata }, makes, metadataPath: path, create };
}

/** A pod template is whatever has a list at `spec.containers`. */
export function podTemplatesIn({ spec }: Workload): Template[] {
  const found: Template[] = [];
  const queue = [{ path: '/spec', value: spec }];
  for (const { path, value } of queue) {
    if (Array.isArray(at(value, 'spec', 'containers'))) found.push(templateAt(path, value));
    else {
      for (const [key, child] of entriesOf(value)) {
        if (typeof child === 'object') queue.push({ path: pointer(path, key), value: child });
      }
    }
  }
  return found;
}

/** A component's template, as it is reached from the workload that wraps the component at `root`. */
export const within = (root: string, template: Template): Template => ({
  ...template,
  path: root + template.path,
  metadataPath: root + template.metadataPath,
  create: template.create.map((operation) => ({ ...operation, path: root + operation.path })),
});
