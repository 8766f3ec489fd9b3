import type { ErrorObject } from 'ajv';
import { didYouMean, quote } from '../errors.ts';
import type { Path, Problem, SourceDocument } from './document.ts';
import { MOST_PROBLEMS } from './problems.ts';
import { Pruner, valueAt } from './prune.ts';
import type { PolicyFile } from './schema.ts';
import { policyValidator } from './validator.ts';
import { PREEMPTIBLE, PRIORITY } from '../keys.ts';
import { isRecord } from '../collections.ts';

/** For each key of the policy, where it stands and Kueue's words for it. */
const KUEUE_WORDS = [
  { key: 'parent', place: "a queue's", words: ['cohort', 'cohortName', 'parentName'] },
  { key: 'quota', place: "a queue's", words: ['nominalQuota', 'resourceGroups', 'coveredResources', 'resources'] },
  { key: 'borrowLimit', place: "a queue's", words: ['borrowingLimit'] },
  { key: 'lendLimit', place: "a queue's", words: ['lendingLimit'] },
  { key: 'weight', place: "a queue's", words: ['fairSharing'] },
  { key: 'paused', place: "a queue's", words: ['stopPolicy'] },
  { key: 'backfillFor', place: "a queue's", words: ['queueingStrategy'] },
  { key: 'borrowBeforeNextFlavor', place: "a queue's", words: ['flavorFungibility', 'whenCanBorrow'] },
  { key: 'aliases', place: "a queue's", words: ['localQueue', 'localQueues'] },
  { key: 'startTimeout', place: "a queue's", words: ['waitForPodsReady'] },
  { key: 'lowerPriority', place: "preemption's", words: ['withinClusterQueue'] },
  { key: 'reclaim', place: "preemption's", words: ['reclaimWithinCohort'] },
  { key: 'lowerPriorityBorrowers', place: "preemption's", words: ['borrowWithinCohort'] },
  { key: 'queues', place: 'the top-level', words: ['clusterQueues', 'cohorts'] },
  { key: 'flavors', place: 'the top-level', words: ['resourceFlavors'] },
  { key: 'priorityClasses', place: 'the top-level', words: ['workloadPriorityClasses'] },
];

/** What pods say of themselves. The key with the nearest spelling does something else. */
const POD_SETTINGS = [
  {
    pattern: /preempt[ai]ble/i,
    hint: ` A queue has no such setting. To keep a pod from being preempted, annotate it ${PREEMPTIBLE}: "false".`,
  },
  {
    pattern: /^priority$/i,
    hint: ` A queue has no priority. Give it a "weight", or give its pods the annotation ${PRIORITY}.`,
  },
];

/** What to say of an unknown key, and which of the `valid` ones its author probably meant. */
function meaningOf(written: string, valid: readonly string[]): { key?: string; hint: string } {
  const setting = POD_SETTINGS.find(({ pattern }) => pattern.test(written));
  if (setting) return { hint: setting.hint };
  const known = KUEUE_WORDS.find(({ words }) => words.some((word) => word.toLowerCase() === written.toLowerCase()));
  if (known) return { key: known.key, hint: ` That is Kueue's word. Use ${known.place} ${quote(known.key)}.` };
  const hint = didYouMean(written, valid);
  return { key: valid.find((key) => hint.includes(quote(key))), hint: hint || ` Valid keys: ${valid.join(', ')}.` };
}

export const KINDS = new Map([
  ['object', 'a map of keys and values'],
  ['array', 'a list, such as [a, b]'],
  ['boolean', 'true or false'],
  ['boolean,string', 'true, false or a text'],
  ['integer', 'a whole number'],
  ['number', 'a number'],
]);

export const pathOf = ({ instancePath }: ErrorObject): string[] =>
  instancePath
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));

export const nameOf = (path: Path): string => path.join('.').slice(0, 200) || 'the policy';

export function validKeysOf({ parentSchema }: ErrorObject): string[] {
  const properties: unknown = parentSchema?.properties;
  return isRecord(properties) ? Object.keys(properties) : [];
}

function describe(error: ErrorObject, document: SourceDocument, asWritten: Checked['asWritten']): Problem {
  const path = asWritten(pathOf(error));
  const where = nameOf(path);
  const param = (name: string): string => String(error.params[name]);
  const schema: Record<string, unknown> = error.parentSchema ?? {};
  const written = typeof error.data === 'string' ? error.data : '';
  switch (error.keyword) {
    case 'additionalProperties': {
      const key = param('additionalProperty');
      const { hint } = meaningOf(key, validKeysOf(error));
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
  const parent = valueAt(data, path);
  if (key === undefined || !isRecord(parent)) return false;
  return Reflect.set(parent, key, error.schema === 'array' ? [] : {});
}

/** The key or value that an error is about. */
function culpritOf(error: ErrorObject): Path {
  const key: unknown = error.params.additionalProperty ?? error.propertyName;
  return typeof key === 'string' ? [...pathOf(error), key] : pathOf(error);
}

/** An unknown key also leaves a gap where the key that was meant belongs. */
function gapsOf(error: ErrorObject): Path[] {
  const key: unknown = error.params.additionalProperty;
  const meant = typeof key === 'string' ? meaningOf(key, validKeysOf(error)).key : undefined;
  return [culpritOf(error), ...(meant === undefined ? [] : [[...pathOf(error), meant]])];
}

/** The sound part of a document, with its defaults, and what is wrong with the rest. */
export interface Checked {
  readonly file: PolicyFile | undefined;
  readonly problems: readonly Problem[];
  /** Where `file` lacks something that its author wrote or meant to. */
  readonly gaps: readonly Path[];
  /** Turns a path in `file` into one in the document. */
  readonly asWritten: (path: Path) => Path;
}

/** Checks a document against the schema. What fails is taken out, so that the later checks can judge the rest. */
export function checkShape(document: SourceDocument): Checked {
  const validate = policyValidator();
  const { data } = document;
  const pruner = new Pruner(data);
  const asWritten = (path: Path): Path => pruner.asWritten(path);
  // ajv coerces the text "Infinity" to a number and skips its bounds. A second pass refuses it.
  const passes = (value: unknown): value is PolicyFile => [1, 2].every(() => validate(value));
  const lastErrors = (): ErrorObject[] => (validate.errors ?? []).filter(({ keyword }) => keyword !== 'propertyNames');
  const problems: Problem[] = [];
  const gaps: Path[] = [];
  if (passes(data)) return { file: data, problems, gaps, asWritten };
  for (const error of lastErrors()) fillEmpty(data, error);
  for (let isFirst = true; !passes(data); isFirst = false) {
    const errors = lastErrors();
    // After the first round, a key is missing only because it was taken out.
    for (const error of errors.filter(({ keyword }) => isFirst || keyword !== 'required').slice(0, MOST_PROBLEMS + 1)) {
      problems.push(describe(error, document, asWritten));
      gaps.push(
        ...gapsOf(error)
          .map(asWritten)
          .filter(({ length }) => length > 0),
      );
    }
    if (!isRecord(data) || problems.length > MOST_PROBLEMS) return { file: undefined, problems, gaps, asWritten };
    pruner.remove(errors.map(culpritOf));
    data.version ??= 1;
    data.queues ??= {};
  }
  return { file: data, problems, gaps, asWritten };
}
