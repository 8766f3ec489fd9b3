/** Bounds on input, each set above real use. */
export const LIMITS = {
  /** An update's review holds two objects of up to 1.5 MB, and Go's JSON escapes can make each six times larger. */
  reviewBytes: 20 * 2 ** 20,
  /** The status ConfigMap holds a copy of the policy, and a ConfigMap holds 1 MiB. */
  policyBytes: 512 * 2 ** 10,
  policyDepth: 32,
  /** Values in a policy once its aliases are expanded. */
  policyValues: 200_000,
  queues: 2_000,
  groupSize: 100_000,
  quantityLength: 64,
  quantityExponent: 64,
} as const;
