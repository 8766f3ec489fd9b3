/**
 * Resolves at the first SIGTERM or SIGINT. Call it before anything slow: a container's first process does not get a
 * signal that it has no handler for. A second SIGTERM leaves the drain alone; a second Ctrl-C ends the process.
 */
export function untilSignalled(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    process.on('SIGTERM', resolve).once('SIGINT', resolve);
  });
}
