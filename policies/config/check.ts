import type { ErrorObject } from 'ajv';
import { didYouMean, quote } from '../errors.ts';
import type { Path, Problem, SourceDocument } from './document.ts';
import type { PolicyFile } from './schema.ts';
import { policyValidator } from './validator.ts';

export const MOST_PROBLEMS = 10;

const KINDS = new Map([
  ['object', 'a map of keys and values'],
  ['array', 'a list, such as [a, b]'],
  ['boolean', 'true or false'],
  ['integer', 'a whole number'],
  ['number', 'a number'],
]);

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const pathOf = ({ instancePath }: ErrorObject): string[] =>
  instancePath
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));

export const nameOf = (path: Path): string => path.join('.').slice(0, 200) || 'the policy';

function describe(error: ErrorObject, document: SourceDocument): Problem {
  const path = pathOf(error);
  const where = nameOf(path);
  const param = (name: string): string => String(error.params[name]);
  const schema: Record<string, unknown> = error.parentSchema ?? {};
  const written = typeof error.data === 'string' ? error.data : '';
  switch (error.keyword) {
    case 'additionalProperties': {
      const key = param('additionalProperty');
      const valid = isRecord(schema.properties) ? Object.keys(schema.properties) : [];
      const hint = didYouMean(key, valid) || ` Valid keys: ${valid.join(', ')}.`;
      return document.problem([...path, key], `unknown key ${quote(key)} in ${where}.${hint}`, 'key');
    }
    case 'required':
      return document.problem(path, `${where} lacks ${quote(param('missingProperty'))}. Add it.`, 'key');
    case 'pattern': {
      const message = `${quote(written)} in ${where} must be ${String(schema.title)}.`;
      return error.propertyName === undefined
        ? document.problem(path, message)
        : document.problem([...path, error.propertyName], message, 'key');
    }
    case 'enum': {
      const valid = Array.isArray(error.schema) ? error.schema.map(String) : [];
      return document.problem(path, `${where} must be ${valid.join(' or ')}.${written && didYouMean(written, valid)}`);
    }
    case 'type':
      if (error.data === null)
        return document.problem(path, `${where} is blank. Fill it in, or remove the key.`, 'key');
      return document.problem(path, `${where} must be ${KINDS.get(param('type')) ?? 'a single value'}.`);
    case 'exclusiveMinimum':
      return document.problem(path, `${where} must be more than ${param('limit')}.`);
    case 'maxProperties':
      return document.problem(path, `${where} has more than ${param('limit')} entries. Merge or remove some.`, 'key');
    default:
      return document.problem(path, `${where} ${error.message ?? 'is not valid'}.`);
  }
}

/**
 * A key with nothing after it, where a map or a list belongs, is an empty one. Says whether `error` was that.
 * Not so in a selector, where an empty one would select everything.
 */
function fillEmpty(data: unknown, error: ErrorObject): boolean {
  if (error.keyword !== 'type' || error.data !== null || error.schemaPath.includes('Selector/')) return false;
  const path = pathOf(error);
  const key = path.pop();
  const parent = path.reduce((value: unknown, step): unknown => Reflect.get(Object(value), step), data);
  if (key === undefined || !isRecord(parent)) return false;
  return Reflect.set(parent, key, error.schema === 'array' ? [] : {});
}

/** Checks a document against the schema and fills in its defaults. */
export function checkShape(document: SourceDocument): PolicyFile | Problem[] {
  const validate = policyValidator();
  const { data } = document;
  // ajv coerces the text "Infinity" to a number and skips its bounds. A second pass refuses it.
  const passes = (value: unknown): value is PolicyFile => [1, 2].every(() => validate(value));
  if (passes(data)) return data;
  const filled = (validate.errors ?? []).filter((error) => fillEmpty(data, error));
  if (filled.length > 0 && passes(data)) return data;
  const errors = (validate.errors ?? []).filter(({ keyword }) => keyword !== 'propertyNames');
  return errors.slice(0, MOST_PROBLEMS).map((error) => describe(error, document));
}
