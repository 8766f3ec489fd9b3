import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import type { Selection } from '../../server/kube/kubeconfig.ts';

/** One pod, or a workload as `namespace/Kind/name`. */
export type Subject = { namespace: string; pod: string } | { workload: string };

/** What a thread is given. The cluster is the one that was chosen at the start, whatever the kubeconfig says by now. */
export interface EstimateOrder {
  selection: Omit<Selection, 'server'> & { server: string };
  home: string;
  subject: Subject;
}

/** When the subject starts, in words. */
export type Estimator = (subject: Subject, signal: AbortSignal) => Promise<string>;

function inThread(order: EstimateOrder, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const worker = new Worker(new URL('estimate-thread.js', import.meta.url));
  worker.postMessage(order);
  return new Promise<string>((resolve, reject) => {
    worker.on('message', resolve).on('error', reject);
    worker.on('exit', () => reject(new Error('it was stopped')));
    signal.addEventListener('abort', () => void worker.terminate());
  }).finally(() => void worker.terminate());
}

/** An estimate can compute for seconds, so it has a thread. It holds a copy of the cluster's pods, so they take turns. */
export function estimatorFor({ server, env, ...rest }: Selection, home: string): Estimator {
  const inTurn = pLimit(1);
  const selection = { ...rest, server: server.href, env: { ...env } };
  return (subject, signal) => inTurn(inThread, { selection, home, subject }, signal);
}
