import type { Worker } from 'node:worker_threads';

/** Sends a thread one message, and gives its reply. The thread does not keep the process alive meanwhile. */
export function ask<Reply>(worker: Worker, message: unknown): Promise<Reply> {
  worker.postMessage(message);
  return new Promise<Reply>((resolve, reject) => {
    worker.on('message', resolve).on('error', reject).on('messageerror', reject).unref();
    worker.on('exit', () => reject(new Error('the thread was stopped')));
  }).finally(() => {
    for (const event of ['message', 'error', 'messageerror', 'exit']) worker.removeAllListeners(event);
  });
}
