import { constants, setPriority } from 'node:os';
import { parentPort } from 'node:worker_threads';
import { parsePolicy } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import type { Input } from '../../../policies/engine/input.ts';
import { estimate, type Estimate } from '../../../policies/explain/estimate.ts';

// The thread that estimator.ts starts. Taking in a message holds up the other side, so each is small, and is answered.

export type Order =
  | { readonly kind: 'add'; readonly inputs: readonly Input[] }
  | { readonly kind: 'play'; readonly policyText: string; readonly now: number }
  | { readonly kind: 'take'; readonly count: number };

export type Reply = [uid: string, estimate: Estimate][];

let inputs: Input[] = [];
let results: Reply = [];
let parsed: { text: string; policy: Policy } | undefined;

function follow(order: Order): Reply {
  if (order.kind === 'take') return results.splice(-order.count);
  if (order.kind === 'add') inputs.push(...order.inputs);
  else {
    const text = order.policyText;
    if (parsed?.text !== text) parsed = { text, policy: parsePolicy(text) };
    results = [...estimate([{ kind: 'policy', policy: parsed.policy }, ...inputs], order.now)];
    inputs = [];
  }
  return [];
}

// Reviews must not wait for a core. Only on Linux does a thread have a priority of its own.
if (process.platform === 'linux') setPriority(constants.priority.PRIORITY_LOW);
parentPort?.on('message', (order: Order) => parentPort?.postMessage(follow(order)));
