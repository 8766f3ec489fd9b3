import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Interruption } from '../../../policies/engine/decision.ts';
import type { PodRecord } from '../../../policies/pods/record.ts';
import { failureOf } from '../../../server/controller/effects/failure.ts';
import { Interrupter, VictimError } from '../../../server/controller/effects/interrupter.ts';
import { WorkloadApi } from '../../../server/controller/workload-api.ts';
import type { KubeClient } from '../../../server/kube/client.ts';
import { ApiError, messageOf } from '../../../server/kube/errors.ts';
import { Backoff } from '../../../server/kube/retry.ts';
import type { PodOutcome } from '../cluster/outcomes.ts';

export type Outcome = PodOutcome<'Evicted' | 'WouldEvict' | 'Kept' | 'Leaving'>;
export type Result = Pick<Outcome, 'result' | 'detail'>;

const TRIES = 4;
const GONE: Result = { result: 'Leaving', detail: 'It was deleted meanwhile.' };

/** Nothing, if the same request may yet succeed. */
function resultOf(error: unknown): Result | undefined {
  const causes = error instanceof ApiError ? error.status?.details?.causes : undefined;
  const budget = causes?.find(({ reason }) => reason === 'DisruptionBudget');
  if (budget) return { result: 'Kept', detail: budget.message };
  const failure = failureOf(error);
  if (failure.kind === 'conflict') return GONE;
  return failure.kind === 'refused' ? { result: 'Failed', detail: failure.message } : undefined;
}

const successOf = ({ owner }: PodRecord, dryRun: boolean): Result => ({
  result: dryRun ? 'WouldEvict' : 'Evicted',
  detail: owner === undefined ? 'No controller replaces it.' : undefined,
});

/** Interrupts pods as the leader does, and gives the result for each. */
export function interrupterFor(
  client: KubeClient,
  dryRun: boolean,
): (victim: Interruption) => Promise<(pod: PodRecord) => Result> {
  const interrupter = new Interrupter(new WorkloadApi(client), () => performance.now());
  const id = randomUUID();
  // Once one victim has outlasted its tries with no answer, the rest would each take as long.
  let outage: string | undefined;

  async function tryAll(victim: Interruption, evicted: Set<string>): Promise<Result | undefined> {
    const progress = {
      leads: () => true,
      stands: () => true,
      isGone: ({ uid }: PodRecord) => evicted.has(uid),
      evicted: ({ uid }: PodRecord) => void evicted.add(uid),
    };
    const backoff = new Backoff();
    for (let tries = 1; outage === undefined; tries++) {
      try {
        await interrupter.interrupt({ victims: [victim], id, dryRun }, progress);
        return undefined;
      } catch (error) {
        const cause = error instanceof VictimError ? error.cause : error;
        const result = resultOf(cause);
        if (result) return result;
        if (tries < TRIES) await sleep(backoff.next(cause));
        else outage = messageOf(cause);
      }
    }
    return { result: 'Failed', detail: outage };
  }

  return async (victim) => {
    const evicted = new Set<string>();
    const failure = await tryAll(victim, evicted);
    const kept = failure && !dryRun ? victim.pods.filter(({ uid }) => !evicted.has(uid)) : [];
    // What cannot be undone here, the leader undoes.
    await Promise.allSettled(kept.map((pod) => interrupter.reprieve(pod)));
    return (pod) => (evicted.has(pod.uid) ? successOf(pod, dryRun) : (failure ?? GONE));
  };
}
