import { isCollection, isNode, LineCounter, parseAllDocuments, visit } from 'yaml';
import { isRecord } from '../../policies/collections.ts';

/** An object that is not checked yet, and the file or cluster that it came from. */
export interface Found {
  readonly source: string;
  readonly object: Record<string, unknown>;
}

const REMEDIES = new Map([
  ['DUPLICATE_KEY', ' Remove one, or put "---" between objects.'],
  ['TAB_AS_INDENT', ' Indent with spaces.'],
]);

const childOf = (node: unknown, key: string | number): unknown =>
  isCollection(node) ? node.get(key, true) : undefined;

/** `node` is where `value` was written. What an alias repeats is placed at that alias, which is `outer`. */
function objectsOf(value: unknown, node: unknown, at: (offset: number) => string, outer = 0): Found[] {
  if (value === null) return [];
  const offset = (isNode(node) ? node.range?.[0] : undefined) ?? outer;
  if (Array.isArray(value)) return value.flatMap((item, index) => objectsOf(item, childOf(node, index), at, offset));
  const source = at(offset);
  if (!isRecord(value) || typeof value.kind !== 'string') {
    throw new Error(`${source}: this is not a Kubernetes object, since it has no "kind". Give YAML or JSON manifests.`);
  }
  if (!value.kind.endsWith('List')) return [{ source, object: value }];
  return objectsOf(value.items ?? null, childOf(node, 'items'), at, offset);
}

/** The objects in YAML or JSON documents, with lists opened. Numbers stay text, so that none is rounded. */
export function objectsIn(raw: string, file: string): Found[] {
  const text = raw.replace(/\r\n?/g, '\n').replaceAll('\u00A0', ' ');
  const fence = text.split('\n').findIndex((line) => line.startsWith('```'));
  if (fence >= 0) throw new Error(`${file}:${fence + 1}: this line is a Markdown code fence. Remove it.`);
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  return parseAllDocuments(text, { lineCounter, merge: true, prettyErrors: false, logLevel: 'error' }).flatMap(
    (document) => {
      const [error] = document.errors;
      if (error)
        throw new Error(`${at(error.pos[0])}: ${error.message.slice(0, 200)}.${REMEDIES.get(error.code) ?? ''}`);
      visit(document, {
        Scalar: (_, node) => {
          if (typeof node.value === 'number') node.value = node.source;
        },
      });
      const source = at(document.contents?.range[0] ?? 0);
      let value: unknown;
      try {
        // The round trip refuses an alias that contains itself.
        value = JSON.parse(JSON.stringify(document.toJS({ maxAliasCount: 10_000 })));
      } catch (cause) {
        throw new Error(`${source}: an alias here has no anchor, contains itself or repeats too much.`, { cause });
      }
      return objectsOf(value, document.contents, at);
    },
  );
}
