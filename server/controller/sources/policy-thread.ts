import { parentPort } from 'node:worker_threads';
import { perform, type PolicyTask } from './policy-tasks.ts';

// The thread that policy-reader.ts starts, for one task.

parentPort?.once('message', (task: PolicyTask) => parentPort?.postMessage(perform(task)));
