import { setImmediate as nextTurn } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { POLICY_FILE } from '../../../policies/keys.ts';
import { ask } from '../thread.ts';
import { perform, type Outcome, type PolicyTask } from './policy-tasks.ts';

/** What is read in a few tens of milliseconds. With an anchor or a schedule, a short text can take long. */
const SHORT = { plain: 8192, anchored: 2048 };

function isShort(task: PolicyTask): boolean {
  if (task.kind === 'parse') return areShort([task.text]);
  const { data = {}, binaryData = {} } = task.configMap;
  const entries = [...Object.entries(data), ...Object.entries(binaryData)];
  return areShort(entries.flatMap(([key, text]) => (task.kind === 'findUnread' && key === POLICY_FILE ? [] : text)));
}

function areShort(texts: readonly string[]): boolean {
  const length = texts.reduce((sum, text) => sum + text.length, 0);
  return length <= (texts.some((text) => /&|schedule/.test(text)) ? SHORT.anchored : SHORT.plain);
}

async function inThread(task: PolicyTask): Promise<Outcome> {
  const worker = new Worker(new URL('policy-thread.js', import.meta.url));
  const outcome = await ask<Outcome>(worker, task).finally(() => void worker.terminate());
  // Taking in a large policy is a long step, and so is what the caller does with it.
  await nextTurn();
  return outcome;
}

/** Reads a long policy in a thread, which ends with the task and so gives its memory back. Threads take turns. */
export class PolicyReader {
  readonly #inTurn = pLimit(1);

  async run(task: PolicyTask): Promise<Outcome> {
    return isShort(task) ? perform(task) : this.#inTurn(inThread, task);
  }
}
