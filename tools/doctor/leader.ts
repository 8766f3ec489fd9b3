import { setTimeout as sleep } from 'node:timers/promises';
import type { Lease } from '../../policies/kubernetes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { failed, logsOf, ok, warning, type Finding, type Subject } from './finding.ts';

/** A leader renews every 2 s, and stops acting 10 s after its last renewal. */
const WATCH = { leastMs: 3000, mostMs: 10_000, pauseMs: 250 };
const CLOCK_SLACK_MS = 15_000;

const ageOf = (spec: Lease['spec']): number => Date.now() - Date.parse(spec?.renewTime ?? '');
const secondsIn = (ms: number): string => `${Math.round(Math.abs(ms) / 1000)} s`;

function judgeRenewal(holder: string, age: number): Finding {
  if (Math.abs(age) < CLOCK_SLACK_MS) return ok(`${holder} is renewing the Lease`);
  return warning(`${holder} is renewing the Lease, with a time ${secondsIn(age)} ${age > 0 ? 'ago' : 'from now'}`, {
    cause: "Its node's clock and this machine's disagree.",
    remedy: 'Set the clock that is wrong.',
  });
}

function judgeSilence(spec: Lease['spec'], home: string): Finding {
  const remedy = `Mend the replicas first. If they are ready, read ${logsOf(home)}.`;
  if (!spec?.holderIdentity) {
    return failed('no replica holds the Lease, so no pod is released', { cause: 'No replica is running.', remedy });
  }
  const age = ageOf(spec);
  const since = age > 0 ? `; it last did ${secondsIn(age)} ago` : '';
  return failed(`${spec.holderIdentity} holds the Lease but does not renew it${since}`, {
    cause: 'The leader is gone, frozen or cut off from the API server, and no other replica has taken over.',
    remedy,
  });
}

/** Only a renewal that is seen to happen shows a leader: a holder, a duration and a time all outlive their writer. */
export async function checkLeader({ client, home }: Subject): Promise<Finding> {
  const path = resourcePath('coordination.k8s.io/v1/leases', { namespace: home, name: 'podgate' });
  const first = (await client.find<Lease>(path))?.spec;
  const started = performance.now();
  for (;;) {
    await sleep(WATCH.pauseMs);
    const spec = (await client.find<Lease>(path))?.spec;
    const age = ageOf(spec);
    if (spec?.holderIdentity && spec.renewTime && spec.renewTime !== first?.renewTime) {
      return judgeRenewal(spec.holderIdentity, age);
    }
    const mayStillAct = spec?.holderIdentity && Math.abs(age) < WATCH.mostMs;
    if (performance.now() - started > (mayStillAct ? WATCH.mostMs : WATCH.leastMs)) return judgeSilence(spec, home);
  }
}
