import { Ajv, type ErrorObject, type ValidateFunction } from 'ajv';
import { KINDS, pathOf, validKeysOf } from '../../policies/config/check.ts';
import { readDocument, type Path, type Problem } from '../../policies/config/document.ts';
import { withPlace } from '../../policies/config/problems.ts';
import { didYouMean, listOf, orRefusal, quote, Refusal } from '../../policies/errors.ts';
import { HOSTNAME } from '../../policies/keys.ts';
import { nodeRecordOf, type NodeRecord } from '../../policies/nodes/records.ts';
import { parseQuantity } from '../../policies/pods/quantity.ts';
import { resourceProblem } from '../../policies/pods/resources.ts';
import type { Labels } from '../../policies/pods/selector.ts';
import { listSchema, poolsSchema, type ListedNode, type Pool } from './nodes-schema.ts';
import { isRecord } from '../../policies/collections.ts';

// Reads the nodes of a simulation: a cluster's own list, or pools of equal nodes.

const MOST_NODES = 100_000;
/** The kubelet's default. */
const PODS_A_NODE = '110';
const FORMS = 'Give the output of "kubectl get nodes -o json", or YAML with a list under "pools".';

interface Source {
  readonly data: unknown;
  readonly refuse: (path: Path, message: string, at?: 'key') => never;
}

/** A cluster's JSON can run to 100 MB, which is too much for the YAML parser, so its faults have no line. */
function sourceOf(text: string, file: string): Source {
  const fail = (detail: string): never => {
    throw new Refusal('InvalidValue', detail);
  };
  if (/^\s*[[{]\s*["{]/.test(text)) {
    try {
      return { data: JSON.parse(text), refuse: (_, message) => fail(`${file}: ${message}`) };
    } catch (error) {
      return fail(`${file}: this is not valid JSON (${error instanceof Error ? error.message : ''}). ${FORMS}`);
    }
  }
  if (!/^[ \t]*[^#\s]/m.test(text)) return fail(`${file}: the file is empty. ${FORMS}`);
  const at = (problem: Problem): never => fail(withPlace(file, problem));
  const document = readDocument(text);
  if (!('data' in document)) return at({ ...document, message: `${document.message} ${FORMS}` });
  document.duplicates.forEach(at);
  return { data: document.data, refuse: (...place) => at(document.problem(...place)) };
}

function refuseShape({ refuse }: Source, error: ErrorObject): never {
  const path = pathOf(error);
  const where = path.join('.') || 'the file';
  const param = (name: string): string => String(error.params[name]);
  if (error.keyword === 'additionalProperties') {
    const key = param('additionalProperty');
    const known = validKeysOf(error);
    const hint = didYouMean(key, known) || ` Valid keys: ${listOf(known)}.`;
    return refuse([...path, key], `unknown key ${quote(key)} in ${where}.${hint}`, 'key');
  }
  if (error.keyword === 'required') return refuse(path, `${where} lacks ${quote(param('missingProperty'))}. Add it.`);
  if (error.keyword === 'enum') return refuse(path, `${where} must be one of ${param('allowedValues')}.`);
  const rule = error.keyword === 'type' ? `must be ${KINDS.get(param('type')) ?? 'a single value'}` : error.message;
  return refuse(path, `${where} ${rule ?? 'is not valid'}.`);
}

const newAjv = (): Ajv =>
  new Ajv({ coerceTypes: true, allErrors: true, verbose: true, meta: false, validateSchema: false });

function checked<T>(source: Source, check: ValidateFunction<T>, data = source.data): T {
  if (check(data)) return data;
  // A misspelt key is also a missing one, and the first has the better remedy.
  const error = check.errors?.find(({ keyword }) => keyword === 'additionalProperties') ?? check.errors?.[0];
  return error ? refuseShape(source, error) : source.refuse([], FORMS);
}

function checkAmounts({ refuse }: Source, path: Path, amounts: Labels): void {
  for (const [resource, text] of Object.entries(amounts)) {
    const amount = orRefusal(() => parseQuantity(text));
    if (amount instanceof Refusal) refuse([...path, resource], `${[...path, resource].join('.')}: ${amount.detail}`);
  }
}

function checkPool(source: Source, { allocatable }: Pool, index: number): void {
  const path = ['pools', index, 'allocatable'];
  checkAmounts(source, path, allocatable);
  for (const resource of Object.keys(allocatable)) {
    const problem = resourceProblem(resource);
    if (problem) source.refuse([...path, resource], `${path.join('.')}: ${problem}`, 'key');
  }
}

function nodesOfPool({ name: pool, count, allocatable, labels, taints, nodesPer = {} }: Pool): ListedNode[] {
  return Array.from({ length: count }, (_, index) => {
    const name = `${pool}-${index}`;
    const domains = Object.entries(nodesPer).map(
      ([level, size]) => [level, `${pool}-${Math.floor(index / size)}`] as const,
    );
    return {
      metadata: { name, labels: { ...labels, ...Object.fromEntries(domains), [HOSTNAME]: name } },
      spec: { ...(taints && { taints }) },
      status: { allocatable: { pods: PODS_A_NODE, ...allocatable }, conditions: [{ type: 'Ready', status: 'True' }] },
    };
  });
}

function fromPools(source: Source): ListedNode[] {
  const { pools } = checked(source, newAjv().compile<{ pools: Pool[] }>(poolsSchema));
  const names = new Set<string>();
  let total = 0;
  for (const [index, pool] of pools.entries()) {
    if (names.has(pool.name))
      source.refuse(['pools', index, 'name'], `two pools are named ${quote(pool.name)}. Rename one.`);
    if ((total += pool.count) > MOST_NODES)
      source.refuse(['pools', index, 'count'], `the pools have more than ${MOST_NODES} nodes. Use fewer.`);
    names.add(pool.name);
    checkPool(source, pool, index);
  }
  return pools.flatMap(nodesOfPool);
}

function fromList(source: Source, list: Record<string, unknown>): ListedNode[] {
  const objects: unknown[] = Array.isArray(list.items) ? list.items : [list];
  const other = objects.filter(isRecord).find(({ kind = 'Node' }) => kind !== 'Node');
  if (other) source.refuse([], `this holds a ${quote(String(other.kind))}, not nodes. ${FORMS}`);
  const { items } = checked(source, newAjv().compile<{ items: ListedNode[] }>(listSchema), { items: objects });
  items.forEach(({ status }, index) =>
    checkAmounts(source, ['items', index, 'status', 'allocatable'], status.allocatable),
  );
  return items;
}

/** Throws a `Refusal` that names the file, and the line where it has one. */
export function readNodes(text: string, file: string): NodeRecord[] {
  const source = sourceOf(text, file);
  const { data } = source;
  if (!isRecord(data)) return source.refuse([], `this is no list of nodes. ${FORMS}`);
  const nodes = ('items' in data || 'kind' in data ? fromList(source, data) : fromPools(source)).map(nodeRecordOf);
  if (nodes.every(({ unusable }) => unusable))
    source.refuse([], `there is no node here that is Ready and not cordoned. ${FORMS}`);
  return nodes;
}
