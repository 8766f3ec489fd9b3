import { orRefusal, quote, Refusal } from '../errors.ts';
import { POLICY_FILE } from '../keys.ts';
import { LIMITS } from '../limits.ts';
import { isRecord } from './check.ts';
import { readDocument, type Problem, type SourceDocument } from './document.ts';
import { InvalidPolicy, parsePolicy, policyFrom, policyTextOf } from './parse.ts';
import type { Policy } from './policy.ts';

/** A ConfigMap indents or escapes its policy, and may hold a copy in kubectl's last-applied annotation. */
export const MANIFEST_BYTES = 4 * LIMITS.policyBytes;

/** By a scalar's first character: its header, and what spells one character in it. Group 1 is a visible one. */
const STYLES = [
  { header: /^[|>].*/, unit: /\s|(.)/gu },
  { header: /^'/, unit: /\s|(''|.)/gu },
  {
    header: /^"/,
    unit: /\\[\snrtfv_LP]|\\(?:u00|x)(?:0[9A-Da-d]|[2Aa]0)|\\u(?:FEFF|feff)|\s|(\\u[Dd][89ABab]..\\u....|\\U.{8}|\\u....|\\x..|\\?.)/gu,
  },
];

/** Moves a problem in a string to where the file spells it. Only white space differs in count between the two. */
function relocate(problem: Problem, value: string, written: ReturnType<SourceDocument['written']>): Problem {
  const lines = value.split(/\r\n?|\n/).slice(0, problem.line);
  const before = lines.map((line, i) => (i === problem.line - 1 ? line.slice(0, problem.column - 1) : line));
  const visible = before.join('').match(/\S/gu)?.length ?? 0;
  const { header, unit } = STYLES.find((style) => style.header.test(written.text)) ?? { header: /^/, unit: /(\S)/gu };
  const body = written.text.replace(header, (text) => ' '.repeat(text.length));
  const offset = [...body.matchAll(unit)].filter((match) => match[1])[visible]?.index ?? body.trimEnd().length;
  const passed = body.slice(0, offset).split('\n');
  const column = (passed.length === 1 ? written.column : 1) + (passed.at(-1)?.length ?? 0);
  return { ...problem, line: written.line + passed.length - 1, column };
}

function textsOf(value: unknown): Record<string, string> {
  const entries = Object.entries(isRecord(value) ? value : {});
  return Object.fromEntries(entries.map(([key, text]) => [key, typeof text === 'string' ? text : '']));
}

function embedded(document: SourceDocument, manifest: Record<string, unknown>, file: string): Policy {
  const refuse = (path: string[], message: string): InvalidPolicy =>
    new InvalidPolicy([document.problem(path, message, 'key')], file);
  const { kind, data, binaryData } = manifest;
  if (kind !== 'ConfigMap') {
    const found = typeof kind === 'string' ? quote(kind) : 'missing';
    throw refuse(['kind'], `the kind is ${found}. Give a policy, or the one ConfigMap that holds it.`);
  }
  const inline = isRecord(data) ? data[POLICY_FILE] : undefined;
  if (inline !== undefined && typeof inline !== 'string') {
    throw refuse(['data', POLICY_FILE], `${POLICY_FILE} must be text. Write "${POLICY_FILE}: |" above the policy.`);
  }
  const text = orRefusal(() => policyTextOf({ data: textsOf(data), binaryData: textsOf(binaryData) }));
  if (text instanceof Refusal) throw refuse(['data'], text.detail);
  if (inline === undefined) return parsePolicy(text, `${file} (binaryData, decoded)`);
  const policy = orRefusal(() => parsePolicy(text));
  if (!(policy instanceof Refusal)) return policy;
  if (!(policy instanceof InvalidPolicy)) throw policy;
  const written = document.written(['data', POLICY_FILE]);
  throw new InvalidPolicy(
    policy.problems.map((problem) => relocate(problem, text, written)),
    file,
  );
}

/** Reads a bare policy or its ConfigMap. Throws `InvalidPolicy`, with lines and columns of `text` itself. */
export function parsePolicyOrConfigMap(text: string, file: string): Policy {
  const document = readDocument(text, MANIFEST_BYTES);
  if (!('data' in document)) throw new InvalidPolicy([document], file);
  const { data } = document;
  if (isRecord(data) && !('queues' in data) && ('kind' in data || 'data' in data))
    return embedded(document, data, file);
  return Buffer.byteLength(text) > LIMITS.policyBytes ? parsePolicy(text, file) : policyFrom(document, file);
}
