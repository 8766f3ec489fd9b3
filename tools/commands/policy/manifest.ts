import { orRefusal, quote, Refusal } from '../../../policies/errors.ts';
import { POLICY_FILE } from '../../../policies/keys.ts';
import { LIMITS } from '../../../policies/limits.ts';
import { readDocument, type Problem, type SourceDocument } from '../../../policies/config/document.ts';
import {
  InvalidPolicy,
  policyFrom,
  policyTextOf,
  readPolicy,
  type WrittenPolicy,
} from '../../../policies/config/parse.ts';
import { inLineOrder } from '../../../policies/config/problems.ts';
import { isRecord } from '../../../policies/collections.ts';

/** A ConfigMap indents or escapes its policy, and may hold a copy in kubectl's last-applied annotation. */
export const MANIFEST_BYTES = 4 * LIMITS.policyBytes;

/** A policy from a file, with what it takes to store it. */
export interface FiledPolicy extends WrittenPolicy {
  /** The policy itself, without a ConfigMap around it. */
  readonly text: string;
  /** That of the ConfigMap, if the file was saved from a cluster. */
  readonly resourceVersion?: string | undefined;
}

/** By a scalar's first character: its header, and what spells one character in it. Group 1 is a visible one. */
const STYLES = [
  { header: /^[|>].*/, unit: /\s|(.)/gu },
  { header: /^'/, unit: /\s|(''|.)/gu },
  {
    header: /^"/,
    unit: /\\[\snrtfv_LP]|\\(?:u00|x)(?:0[9A-Da-d]|[2Aa]0)|\\u(?:FEFF|feff)|\s|(\\u[Dd][89ABab]..\\u....|\\U.{8}|\\u....|\\x..|\\?.)/gu,
  },
];

/** Moves problems in a string to where the file spells them. Only white space differs in count between the two. */
function relocator(value: string, written: ReturnType<SourceDocument['written']>): (problem: Problem) => Problem {
  const { header, unit } = STYLES.find((style) => style.header.test(written.text)) ?? { header: /^/, unit: /(\S)/gu };
  const body = written.text.replace(header, (text) => ' '.repeat(text.length));
  let offsets: number[] | undefined;
  return (problem) => {
    const lines = value.split(/\r\n?|\n/).slice(0, problem.line);
    const before = lines.map((line, i) => (i === problem.line - 1 ? line.slice(0, problem.column - 1) : line));
    const visible = before.join('').match(/\S/gu)?.length ?? 0;
    offsets ??= [...body.matchAll(unit)].filter((match) => match[1]).map(({ index }) => index);
    const passed = body.slice(0, offsets[visible] ?? body.trimEnd().length).split('\n');
    const column = (passed.length === 1 ? written.column : 1) + (passed.at(-1)?.length ?? 0);
    return { ...problem, line: written.line + passed.length - 1, column };
  };
}

function textsOf(value: unknown): Record<string, string> {
  const entries = Object.entries(isRecord(value) ? value : {});
  return Object.fromEntries(entries.map(([key, text]) => [key, typeof text === 'string' ? text : '']));
}

function embedded(document: SourceDocument, manifest: Record<string, unknown>, file: string): FiledPolicy {
  if (document.duplicates.length > 0) throw new InvalidPolicy(inLineOrder(document.duplicates, 'errors'), file);
  const refuse = (path: string[], message: string): InvalidPolicy =>
    new InvalidPolicy([document.problem(path, message, 'key')], file);
  const { kind, data, binaryData } = manifest;
  if (kind !== 'ConfigMap') {
    const found = typeof kind === 'string' ? quote(kind) : 'missing';
    const isKueue = typeof manifest.apiVersion === 'string' && manifest.apiVersion.startsWith('kueue.');
    const remedy = isKueue
      ? 'Make a policy of it with podgate import kueue'
      : 'Give a policy, or the one ConfigMap that holds it';
    throw refuse(['kind'], `the kind is ${found}. ${remedy}.`);
  }
  const inline = isRecord(data) ? data[POLICY_FILE] : undefined;
  if (inline !== undefined && typeof inline !== 'string') {
    throw refuse(['data', POLICY_FILE], `${POLICY_FILE} must be text. Write "${POLICY_FILE}: |" above the policy.`);
  }
  const text = orRefusal(() => policyTextOf({ data: textsOf(data), binaryData: textsOf(binaryData) }));
  if (text instanceof Refusal) throw refuse(['data'], text.detail);
  const source = { text, resourceVersion: textsOf(manifest.metadata).resourceVersion };
  if (inline === undefined) return { ...readPolicy(text, `${file} (binaryData, decoded)`), ...source };
  const relocate = relocator(text, document.written(['data', POLICY_FILE]));
  const inner = orRefusal(() => readPolicy(text));
  if (inner instanceof InvalidPolicy) throw new InvalidPolicy(inner.problems.map(relocate), file);
  if (inner instanceof Refusal) throw inner;
  return { ...source, policy: inner.policy, file, problem: (...place) => relocate(inner.problem(...place)) };
}

/** Reads a bare policy or its ConfigMap. Throws `InvalidPolicy`, with lines and columns of `text` itself. */
export function readPolicyOrConfigMap(text: string, file: string): FiledPolicy {
  const document = readDocument(text, MANIFEST_BYTES);
  if (!('data' in document)) throw new InvalidPolicy([document], file);
  const { data } = document;
  if (isRecord(data) && !('queues' in data) && ('kind' in data || 'data' in data))
    return embedded(document, data, file);
  const written = Buffer.byteLength(text) > LIMITS.policyBytes ? readPolicy(text, file) : policyFrom(document, file);
  return { ...written, text };
}
