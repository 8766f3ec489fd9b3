/** What every command's exit status means. Scripts rely on these numbers. */
export const EXIT = {
  done: 0,
  /** The command could not do its work, and standard error says why. */
  failed: 1,
  /** The command line is wrong. Nothing was sent to the cluster. */
  usage: 2,
  /** The command ran and printed its report, but some of what was asked for is not done. */
  incomplete: 3,
} as const;
