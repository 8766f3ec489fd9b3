import { Ajv, type Options, type ValidateFunction } from 'ajv';
import { policySchema, type PolicyFile } from './schema.ts';

export const AJV_OPTIONS: Options = {
  allErrors: true,
  allowUnionTypes: true,
  coerceTypes: true,
  ownProperties: true,
  useDefaults: true,
  verbose: true,
  meta: false,
  validateSchema: false,
  // A command checks one policy, and optimizing the checker takes longer than running it.
  code: { optimize: false },
};

let validate: ValidateFunction<PolicyFile> | undefined;

/** The schema as a function. For `policy check`, deploy/bundle.ts replaces this file with that function's code. */
export const policyValidator = (): ValidateFunction<PolicyFile> =>
  (validate ??= new Ajv(AJV_OPTIONS).compile<PolicyFile>(policySchema));
