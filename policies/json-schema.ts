// Builds the schemas of JSON that podgate reads and people do not write. A policy's schema is in config/.
import { Ajv, type ValidateFunction } from 'ajv';

export const text = { type: 'string' };
export const number = { type: 'number' };
export const list = (items: object): object => ({ type: 'array', items });
export const map = (values: object): object => ({ type: 'object', additionalProperties: values });

/** It may have other fields too. */
export const object = (required: object, optional: object = {}): object => ({
  type: 'object',
  properties: { ...required, ...optional },
  required: Object.keys(required),
});

/** The schema is compiled at its first use, since a command needs few of them. */
export function validatorOf<Value>(schema: object): () => ValidateFunction<Value> {
  let validate: ValidateFunction<Value> | undefined;
  return () =>
    (validate ??= new Ajv({ meta: false, validateSchema: false, code: { optimize: false } }).compile<Value>(schema));
}

/** Nothing, if the text is not JSON. The parser's error is dropped, since it quotes the text. */
export function parseJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
