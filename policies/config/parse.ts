import { Refusal } from '../errors.ts';
import { POLICY_FILE } from '../keys.ts';
import type { ConfigMap } from '../kubernetes.ts';
import { checkShape } from './check.ts';
import { compile } from './compile.ts';
import { readDocument, type Path, type Problem, type SourceDocument } from './document.ts';
import type { Policy } from './policy.ts';
import { inLineOrder, MOST_PROBLEMS, withPlace } from './problems.ts';

export class InvalidPolicy extends Refusal {
  constructor(
    readonly problems: readonly Problem[],
    file: string,
  ) {
    super('InvalidPolicy', problems.map((problem) => withPlace(file, problem)).join('\n'));
  }
}

/** A valid policy that can say where each of its values was written. */
export interface WrittenPolicy {
  readonly policy: Policy;
  readonly file: string;
  readonly problem: SourceDocument['problem'];
}

/** Throws `InvalidPolicy`, with the line and column of each problem. */
export function readPolicy(text: string, file = POLICY_FILE): WrittenPolicy {
  const document = readDocument(text);
  if (!('data' in document)) throw new InvalidPolicy([document], file);
  return policyFrom(document, file);
}

export const parsePolicy = (text: string, file = POLICY_FILE): Policy => readPolicy(text, file).policy;

const overlap = (path: Path, gap: Path): boolean =>
  path.slice(0, gap.length).every((step, depth) => step === '*' || String(step) === String(gap[depth]));

export function policyFrom(document: SourceDocument, file: string): WrittenPolicy {
  const checked = checkShape(document);
  const problems = [...document.duplicates, ...checked.problems];
  const refusal = (): InvalidPolicy => new InvalidPolicy(inLineOrder(problems, 'errors'), file);
  if (!checked.file) throw refusal();
  const policy = compile(
    checked.file,
    (path, message, at) => {
      if (problems.push(document.problem(checked.asWritten(path), message, at)) > MOST_PROBLEMS) throw refusal();
    },
    (path) => {
      const written = checked.gaps.length > 0 ? checked.asWritten(path) : path;
      return checked.gaps.some((gap) => overlap(written, gap));
    },
  );
  if (problems.length > 0) throw refusal();
  return { policy, file, problem: (...place) => document.problem(...place) };
}

/** UTF-8, UTF-16 with a byte order mark, or else Windows-1252. A stored policy can be in any of these. */
export function decodeText(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder('windows-1252').decode(bytes);
  }
}

/** The policy's text. `kubectl create configmap` puts a file that is not UTF-8 under `binaryData`. */
export function policyTextOf({ data = {}, binaryData = {} }: ConfigMap): string {
  const binary = binaryData[POLICY_FILE];
  const text = data[POLICY_FILE] ?? (binary === undefined ? undefined : decodeText(Buffer.from(binary, 'base64')));
  if (text !== undefined) return text;
  const keys =
    Object.keys({ ...data, ...binaryData })
      .slice(0, 5)
      .join(', ') || 'none';
  const remedy = `Put the policy under that key, as with --from-file=${POLICY_FILE}=FILE.`;
  throw new Refusal('InvalidPolicy', `The ConfigMap has no key ${POLICY_FILE} (its keys: ${keys}). ${remedy}`);
}
