import { Composer, CST, isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, Parser, visit } from 'yaml';
import type { Document, Node, Pair, YAMLError } from 'yaml';
import { ensure } from '../collections.ts';
import { quote } from '../errors.ts';
import { LIMITS } from '../limits.ts';

export type Path = readonly (string | number)[];

export type Report = (path: Path, message: string, at?: 'key' | 'value') => void;

export interface Problem {
  readonly line: number;
  readonly column: number;
  readonly message: string;
}

/** A YAML file as plain data, which can say where each value was written. */
export interface SourceDocument {
  readonly data: unknown;
  /** Keys that a map has twice. `data` has the first of each. */
  readonly duplicates: readonly Problem[];
  problem(path: Path, message: string, at?: 'key' | 'value'): Problem;
  /** Where the value at `path` starts, and its text as written, with quotes and escapes. */
  written(path: Path): Omit<Problem, 'message'> & { readonly text: string };
}

class SyntaxProblem extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

const TOO_DEEP = `values are nested more than ${LIMITS.policyDepth} deep. Check for an unclosed bracket or an alias to itself.`;
const TOO_MANY = `the file has more than ${LIMITS.policyValues} values, with its aliases expanded. Use fewer.`;
const TOO_DENSE = `the file has more than ${LIMITS.policyMarks} colons, commas, dashes and brackets. Share settings with anchors.`;

/** So many mistakes follow the first that leaving the rest of the text unread cannot change which one that is. */
const ENOUGH_MISTAKES = 1000;

/**
 * The parser builds its whole tree before anything can be checked, so its lexer screens the text first. Returns where
 * the text has had `ENOUGH_MISTAKES`, if it has: a "*" or "&" with no name, or a third value with no mark in between.
 */
function screen(text: string): number | undefined {
  let offset = 0;
  let brackets = 0;
  let indicators = 0;
  let marks = 0;
  let values = 0;
  let mistakes = 0;
  let previous = '';
  let enoughAt: number | undefined;
  for (const token of new Lexer().lex(text)) {
    if (token === '[' || token === '{') brackets++;
    else if (token === ']' || token === '}') brackets--;
    else if (token === '-' || token === '?' || (token === ':' && brackets === 0)) indicators++;
    else if (token.endsWith('\n')) indicators = 0;
    if (brackets + indicators > LIMITS.policyDepth) throw new SyntaxProblem(offset, TOO_DEEP);
    if (/^([-?,:[{]|---|\.\.\.)$/.test(token)) {
      if (++marks > LIMITS.policyMarks) throw new SyntaxProblem(offset, TOO_DENSE);
      values = 0;
    } else if (previous !== CST.SCALAR && isMistake(token) && ++mistakes === ENOUGH_MISTAKES) enoughAt = offset;
    if (token >= ' ' || token.trim() === '') offset += token.length;
    previous = token;
  }
  return enoughAt;

  function isMistake(token: string): boolean {
    const startsValue = token === CST.SCALAR || /^["'*]/.test(token);
    return (startsValue && ++values > 2) || token === '*' || token === '&';
  }
}

const offsetOf = (node: unknown): number => (isNode(node) ? (node.range?.[0] ?? 0) : 0);

/** Numbers keep their spelling, so `0.1` and `9007199254740993` stay exact and the label value `1.10` stays itself. */
function textOf(node: unknown): string {
  if (!isScalar(node)) throw new SyntaxProblem(offsetOf(node), 'a key must be plain text.');
  return typeof node.value === 'string' || typeof node.value === 'boolean' ? String(node.value) : (node.source ?? '');
}

/** Reads a document by hand because `toJS` rounds numbers, and the library's checks of keys and aliases are quadratic. */
class Reader {
  readonly duplicates = new Set<unknown>();
  readonly #located = new Map<unknown, Map<string, Pair>>();
  readonly #targets = new Map<Node, Node | undefined>();
  #values = 0;

  constructor(document: Document) {
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_, node) => {
        if (isAlias(node)) this.#targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
  }

  follow(node: unknown, depth = 0): unknown {
    if (depth > LIMITS.policyDepth) throw new SyntaxProblem(offsetOf(node), TOO_DEEP);
    if (!isAlias(node)) return node;
    const target = this.#targets.get(node);
    if (target) return target;
    const remedy = 'Define it above with "&", or put quotes around text that starts with "*".';
    throw new SyntaxProblem(offsetOf(node), `there is no anchor ${quote(node.source)}. ${remedy}`);
  }

  /** A map's pairs by key, with those that `<<` merges in. */
  pairs(node: unknown, depth = 0): Map<string, Pair> {
    const map = this.follow(node, depth);
    if (!isMap(map)) throw new SyntaxProblem(offsetOf(node), '"<<" takes an alias to a map.');
    const pairs = new Map<string, Pair>();
    for (const pair of map.items) {
      const key = textOf(this.follow(pair.key));
      if (pairs.has(key)) this.duplicates.add(pair.key);
      else pairs.set(key, pair);
    }
    this.#count(map, map.items.length + 1);
    const merge = this.follow(pairs.get('<<')?.value);
    if (!pairs.delete('<<')) return pairs;
    for (const source of isSeq(merge) ? merge.items : [merge]) {
      for (const [key, pair] of this.pairs(source, depth + 1)) if (!pairs.has(key)) pairs.set(key, pair);
    }
    return pairs;
  }

  data(source: unknown, depth = 0): unknown {
    const node = this.follow(source, depth);
    if (isMap(node)) {
      return Object.fromEntries([...this.pairs(node)].map(([key, { value }]) => [key, this.data(value, depth + 1)]));
    }
    if (!isSeq(node)) return isScalar(node) && node.value !== null ? textOf(node) : null;
    this.#count(node, node.items.length);
    return node.items.map((item) => this.data(item, depth + 1));
  }

  locate(root: unknown, path: Path, at: 'key' | 'value'): unknown {
    this.#values = 0;
    let key = root;
    let value = root;
    for (const step of path) {
      const node = this.follow(value);
      const pair = isMap(node) ? ensure(this.#located, node, () => this.pairs(node)).get(String(step)) : undefined;
      if (pair) {
        key = pair.key;
        value = pair.value;
      } else if (isSeq(node)) key = value = node.items[Number(step)];
      else break;
    }
    return at === 'key' ? key : (value ?? key);
  }

  #count(node: unknown, values: number): void {
    if ((this.#values += values) > LIMITS.policyValues) throw new SyntaxProblem(offsetOf(node), TOO_MANY);
  }
}

const SYNTAX_REMEDIES = new Map([
  ['TAB_AS_INDENT', ' Indent with spaces.'],
  ['BAD_ALIAS', ' Put quotes around "*".'],
]);

function syntaxProblem(offset: number, message: string, code = ''): SyntaxProblem {
  return new SyntaxProblem(offset, `${message.slice(0, 200)}.${SYNTAX_REMEDIES.get(code) ?? ''}`);
}

function refuseFirst([error]: readonly YAMLError[]): void {
  if (error) throw syntaxProblem(error.pos[0], error.message, error.code);
}

/** The documents that are not empty, up to the first mistake. */
function* documentsOf(text: string): Generator<Document.Parsed> {
  let stray: CST.ErrorToken | undefined;
  function* tokens(): Generator<CST.Token> {
    for (const token of new Parser().parse(text)) {
      if (token.type === 'error') {
        stray = token;
        return;
      }
      yield token;
    }
  }
  const composer = new Composer({ uniqueKeys: false });
  for (const document of composer.compose(tokens())) {
    const { contents, errors } = document;
    refuseFirst(errors);
    if (stray) break;
    if (contents && !(isScalar(contents) && contents.value === null)) yield document;
  }
  refuseFirst(composer.streamInfo().errors);
  if (stray) throw syntaxProblem(stray.offset, [stray.message, stray.source && quote(stray.source)].join(' ').trim());
}

function firstTwoDocuments(text: string): (Document.Parsed | undefined)[] {
  // The library makes an Error for every bad token, and their stack traces would fill the heap.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    const [first, second] = documentsOf(text);
    return [first, second];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Every scalar comes back as text or null; the schema says which are numbers and booleans. */
export function readDocument(raw: string, mostBytes: number = LIMITS.policyBytes): SourceDocument | Problem {
  // Text copied from a web page is often indented with no-break spaces.
  const text = raw
    .replace(/^\uFEFF/, '')
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00A0', ' ');
  const lines = new LineCounter();
  for (let start = 0; start >= 0; start = text.indexOf('\n', start) + 1 || -1) lines.addNewLine(start);
  const problemAt = (offset: number, message: string): Problem => {
    const { line, col } = lines.linePos(offset);
    return { line, column: col, message };
  };
  try {
    if (Buffer.byteLength(raw) > mostBytes) {
      throw new SyntaxProblem(0, `the file is larger than ${mostBytes / 1024} KiB. Share settings with anchors.`);
    }
    const fence = text.search(/^```/m);
    if (fence >= 0) throw new SyntaxProblem(fence, 'this line is a Markdown code fence. Remove it.');
    const enoughAt = screen(text);
    // The library keeps every mistake, so it gets no more of a hopeless text than it needs to name the first.
    if (enoughAt !== undefined) firstTwoDocuments(text.slice(0, enoughAt));
    const [document, second] = firstTwoDocuments(text);
    if (!document) throw new SyntaxProblem(0, 'the file is empty. It needs "version: 1" and "queues".');
    if (second) throw new SyntaxProblem(second.range[0], 'a second YAML document starts here. Remove this "---".');
    const reader = new Reader(document);
    return {
      data: reader.data(document.contents),
      duplicates: [...reader.duplicates].map((key) =>
        problemAt(offsetOf(key), `duplicate key ${quote(textOf(reader.follow(key)))}. Remove one.`),
      ),
      problem: (path, message, at = 'value') =>
        problemAt(offsetOf(reader.locate(document.contents, path, at)), message),
      written: (path) => {
        const node = reader.follow(reader.locate(document.contents, path, 'value'));
        const { line, column } = problemAt(offsetOf(node), '');
        return { line, column, text: text.slice(offsetOf(node), isNode(node) ? node.range?.[1] : 0) };
      },
    };
  } catch (error) {
    if (error instanceof SyntaxProblem) return problemAt(error.offset, error.message);
    throw error;
  }
}
