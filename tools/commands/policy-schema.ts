import { policySchema } from '../../policies/config/schema.ts';
import { isRecord } from '../../policies/collections.ts';

type Schema = Record<string, unknown>;

/**
 * podgate reads every scalar as text and lets the schema give it a type, while an editor keeps YAML's own types.
 * So a label value may be `true` or `4`, and a number or boolean may be in quotes.
 */
const SPELLINGS = new Map<unknown, Schema>([
  ['string', { type: ['string', 'number', 'boolean'] }],
  ['integer', { type: ['integer', 'string'], pattern: '^[+-]?\\d+$' }],
  ['number', { type: ['number', 'string'], pattern: '^\\+?[\\d.]+([eE][+-]?\\d+)?$' }],
  ['boolean', { type: ['boolean', 'string'], pattern: '^(true|false)$' }],
]);

/** A map or list may be left blank, except in a selector, where that would select everything. */
function widen(schema: unknown, mayBeBlank: boolean, inSelector = false): unknown {
  if (!isRecord(schema)) return schema;
  const wide: Schema = { ...schema, ...SPELLINGS.get(schema.type) };
  if (mayBeBlank && !inSelector && ['object', 'array'].includes(String(schema.type))) wide.type = [schema.type, 'null'];
  if (schema.type === 'integer' && Array.isArray(schema.enum)) {
    wide.enum = schema.enum.flatMap((value: unknown) => [value, String(value)]);
  }
  if (schema.items) wide.items = widen(schema.items, false, inSelector);
  if (schema.additionalProperties) wide.additionalProperties = widen(schema.additionalProperties, true, inSelector);
  if (isRecord(schema.properties)) {
    wide.properties = Object.fromEntries(
      Object.entries(schema.properties).map(([key, value]) => [
        key,
        widen(value, true, inSelector || /selector$/i.test(key)),
      ]),
    );
  }
  return wide;
}

/** The text of deploy/policy.schema.json. */
export const editorSchema = (): string => `${JSON.stringify(widen(policySchema, false), undefined, 2)}\n`;

export function printSchema(): void {
  process.stdout.write(editorSchema());
}
