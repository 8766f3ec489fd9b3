/** Bounds on input, each set above real use. */
export const LIMITS = {
  /** An update's review holds two objects of up to 1.5 MB, and Go's JSON escapes can make each six times larger. */
  reviewBytes: 20 * 2 ** 20,
  reviewValues: 500_000,
  /** Reviews above this weight share `largeReviewsBytes`. The rest are never refused for want of room. */
  largeReviewBytes: 2 ** 20,
  largeReviewsBytes: 64 * 2 ** 20,
  /** For a handshake, and for a whole request. The API server gives up on a review after 10 s. */
  requestSeconds: 10,
  /** Above the API server's 90 s, so that it closes an idle connection first and no call meets a closing one. */
  idleSeconds: 120,
  /** The status ConfigMap holds a copy of the policy, and a ConfigMap holds 1 MiB. */
  policyBytes: 512 * 2 ** 10,
  policyDepth: 32,
  /** YAML's marks of structure. One that is written costs far more to parse than a value that an alias repeats. */
  policyMarks: 100_000,
  /** Values in a policy once its aliases are expanded. */
  policyValues: 200_000,
  queues: 2_000,
  /** Levels in a tree of queues, its root included. */
  queueDepth: 16,
  flavors: 64,
  windows: 200,
  budgetResources: 4,
  topologyLevels: 16,
  /** A resource, or a resource in a flavor, for each queue that names it or has a descendant that does. */
  quotas: 250_000,
  weight: 1_000_000,
  /** Of a new pod. The API server allows 256 KiB, and the stamps of a release and an eviction need the rest. */
  annotationBytes: 252 * 2 ** 10,
  groupSize: 100_000,
  quantityLength: 64,
  quantityExponent: 64,
  durationLength: 64,
  durationDays: 3650,
} as const;

/** The API server gives up on a request after this long, by default, so an older write can no longer land. */
export const REQUEST_LIFETIME_MS = 60_000;

/** The most JSON that a compressed file holds, and so the most that a reader unpacks. */
export const MOST_UNPACKED_BYTES = 64 * 2 ** 20;
