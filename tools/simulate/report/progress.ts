import { plain } from '../../commands/terminal/output.ts';

const QUIET_MS = 2000;
const ERASE_LINE = '\r\u001b[K';

interface Progress {
  show(text: string): void;
  clear(): void;
}

/** Silent for a short run. After that, a terminal gets one line that is rewritten, and a log a line now and then. */
export function progressOn(stream: { isTTY: boolean; write(text: string): unknown }, clock: () => number): Progress {
  let dueAt = clock() + QUIET_MS;
  let shown = false;
  return {
    show(text) {
      if (clock() < dueAt) return;
      dueAt = clock() + (stream.isTTY ? 200 : 5000);
      shown = true;
      stream.write(stream.isTTY ? ERASE_LINE + plain(text) : `${plain(text)}\n`);
    },
    clear() {
      if (shown && stream.isTTY) stream.write(ERASE_LINE);
    },
  };
}
