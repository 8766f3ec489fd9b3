import type { NamespaceRecord, Policy } from '../config/policy.ts';
import { GATE } from '../keys.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Budget } from './budgets.ts';
import type { Decision } from './decision.ts';
import { Engine } from './engine.ts';
import { traitsOf } from './reason-traits.ts';
import { explain, type Wait } from './reasons.ts';

/** What the engine would know of a cluster at one moment. */
export interface Snapshot {
  readonly pods: readonly PodRecord[];
  readonly namespaces: readonly NamespaceRecord[];
  /** By Job UID. */
  readonly completionsLeft: ReadonlyMap<string, number>;
  readonly budgets: readonly Budget[];
  readonly now: number;
}

/** The gravest first. */
export const EFFECTS = ['evict', 'block', 'release', 'spare', 'wait'] as const;

export interface Change {
  readonly effect: (typeof EFFECTS)[number];
  readonly namespace: string;
  readonly name: string;
  readonly queue: string;
  /** The rule of an eviction, or the reason for a wait. */
  readonly reason?: string;
  readonly detail?: string;
}

interface Fate {
  readonly released: boolean;
  readonly flavor: string | undefined;
  readonly evictedBy: string | undefined;
  readonly wait: Wait | undefined;
}

/** Runs the engine until it rests, with the clock stopped. Every write succeeds, and victims leave at once. */
function play(snapshot: Snapshot, policy: Policy | undefined): (pod: PodRecord) => Fate {
  const { now } = snapshot;
  let ids = 0;
  const engine = new Engine(() => `diff-${++ids}`);
  if (policy) engine.setPolicy(policy, now);
  for (const { name, labels } of snapshot.namespaces) engine.setNamespace(name, labels);
  for (const [uid, left] of snapshot.completionsLeft) engine.setCompletionsLeft(uid, left);
  for (const budget of snapshot.budgets) engine.setBudget(budget);
  for (const pod of snapshot.pods) engine.setPod(pod, now);

  const released = new Map<string, string | undefined>();
  const evicted = new Map<string, string>();
  const carryOut = (decision: Decision): void => {
    if (decision.kind === 'release') {
      const { pod, groupId } = decision;
      const flavor = decision.flavor?.name;
      released.set(pod.uid, flavor);
      const gates = pod.gates.filter((gate) => gate !== GATE);
      engine.setPod({ ...pod, gates, gated: false, admittedAt: now, groupId, flavor }, now);
    } else if (decision.kind === 'reprieve') {
      engine.setPod({ ...decision.pod, evictedFor: undefined }, now);
    } else if (decision.kind === 'evict') {
      for (const { pods, rule } of decision.victims) {
        for (const pod of pods) {
          evicted.set(pod.uid, rule);
          engine.setPod({ ...pod, evictedFor: decision.evictedFor, deletedAt: now }, now);
          engine.removePod(pod.uid, now);
        }
      }
    }
  };
  for (let busy = true; busy;) {
    const { decisions, wakeAt } = engine.decide(now);
    decisions.forEach(carryOut);
    busy = decisions.length > 0 || wakeAt <= now;
  }
  return ({ uid }) => ({
    released: released.has(uid),
    flavor: released.get(uid),
    evictedBy: evicted.get(uid),
    wait: explain(engine, uid, now),
  });
}

function compare(before: Fate, after: Fate): Pick<Change, 'effect' | 'reason' | 'detail'> | undefined {
  if (after.evictedBy) return before.evictedBy ? undefined : { effect: 'evict', reason: after.evictedBy };
  if (after.released) {
    const detail = after.flavor && `on flavor ${after.flavor}`;
    return before.released && !before.evictedBy ? undefined : { effect: 'release', detail };
  }
  if (!after.wait) return before.evictedBy ? { effect: 'spare', reason: before.evictedBy } : undefined;
  const { reason, figures } = after.wait;
  if (reason === before.wait?.reason) return undefined;
  const blocked = before.released || traitsOf(reason)?.endedBy === 'person';
  return { effect: blocked ? 'block' : 'wait', reason, detail: figures };
}

/** The pods that fare differently under `next`. What would happen under both policies is no change. */
export function diffPolicies(snapshot: Snapshot, current: Policy | undefined, next: Policy): Change[] {
  const [before, after] = [play(snapshot, current), play(snapshot, next)];
  const changes = snapshot.pods.flatMap((pod): Change[] => {
    const change = compare(before(pod), after(pod));
    return change ? [{ namespace: pod.namespace, name: pod.name, queue: pod.queue, ...change }] : [];
  });
  return changes.sort((a, b) => EFFECTS.indexOf(a.effect) - EFFECTS.indexOf(b.effect));
}
