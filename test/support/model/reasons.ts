import { asksOf, choicesOf } from './waiting.ts';

/** The pods of other ReplicaSets that hold quota in the queue of a Deployment's pod. */
export const oldPodsOf = (pod, usage) =>
  usage.charged.filter(
    (old) =>
      pod.revision &&
      old.revision &&
      old.revision !== pod.revision &&
      ['namespace', 'label', 'queue'].every((key) => old[key] === pod[key]),
  );

export const surgeOf = (pod, usage) => (oldPodsOf(pod, usage).length > 0 ? usage.path(pod.queue)[0].surge : 0);

/** Why nothing of this pod's namespace goes in its queue, if that is so. */
function closedReason({ queue, allowed }, usage) {
  if (!queue) return 'UnknownQueue';
  if (!allowed) return 'NamespaceNotAllowed';
  return usage.path(queue)[0].paused ? 'QueuePaused' : undefined;
}

/** Whether a waiting pod's reason is true. `claims` are the pods that hold one, and `hadClaim` tells of its group's past. */
export function isTrue(reason, pod, { pods, usage, claims, hadClaim, budgetsKnown, now }) {
  const closed = closedReason(pod, usage);
  if (closed) return reason === closed;
  const [queue] = usage.path(pod.queue);
  const members = pods.filter(({ group }) => group === pod.group);
  const [waiting, running] = ['waiting', 'running'].map((state) => members.filter((one) => one.state === state));
  const succeeded = members.filter((one) => one.succeeded && one.groupId === pod.groupId).length;
  const all = asksOf(usage, members, succeeded);
  const own = all.filter((ask) => ask.pods.some(({ id }) => id === pod.id));
  const asks = own.length > 0 || running.length > 0 ? own : all;
  const planned = usage
    .without(({ state }) => state === 'leaving')
    .plus(claims.filter(({ group }) => group !== pod.group || running.length > 0));
  const surge = surgeOf(pod, usage);
  const lacksNow = (ask, among = usage) => among.lacks(ask.pods, surge).length > 0;
  const lacks = (ask) => lacksNow(ask) || (claims.length > 0 && planned.lacks(ask.pods).length > 0);
  const inTree = pods.filter((other) => other.queue && usage.path(other.queue).at(-1) === queue.path.at(-1));
  const others = inTree.filter(
    ({ state, group }) => state === 'waiting' && (group !== pod.group || running.length > 0),
  );
  const isBehind = (ask) =>
    others.some((other) =>
      other.queue === pod.queue ? now - other.queuedAt >= queue.backfillFor : usage.beyondQuota(ask.pods).length > 0,
    ) ||
    (queue.surge > 0 &&
      usage.beyond(queue, 'cpu') > 0 &&
      inTree.some((other) => other.queue === pod.queue && other.state !== 'waiting' && surgeOf(other, usage)));
  const possible = asksOf(usage, [{ ...pod, size: 1 }, ...running]).length > 0;
  const old = oldPodsOf(pod, usage);
  const truths = {
    NoMatchingFlavor: () =>
      (running.length > 0 ? [pod] : waiting).some((one) => choicesOf(queue, [one], running).length === 0),
    NeverFits: () => !possible || asks.length === 0,
    Incomplete: () => running.length === 0 && waiting.length + succeeded < pod.size,
    QuotaFull: () => asks.length > 0 && asks.every(lacks),
    BlockedByServices: () =>
      now - waiting[0].queuedAt >= queue.backfillFor &&
      asks.length > 0 &&
      asks.every((ask) =>
        lacksNow(
          ask,
          usage.without((one) => !one.revision || one.state !== 'running'),
        ),
      ),
    PreemptionBlocked: () => !budgetsKnown && truths.QuotaFull(),
    RolloutBlocked: () =>
      old.length > 0 &&
      truths.QuotaFull() &&
      asks.some(
        (ask) =>
          !lacksNow(
            ask,
            usage.without((one) => old.includes(one)),
          ),
      ),
    BehindEarlierWork: () => asks.some((ask) => !lacksNow(ask) && isBehind(ask)),
    AwaitingVictims: () =>
      claims.some(({ group }) => group === pod.group) && inTree.some(({ state }) => state === 'leaving'),
    Recovering: () =>
      running.length > 0 &&
      running.length + succeeded < pod.size &&
      ['QuotaFull', 'BlockedByServices', 'BehindEarlierWork'].some((obstacle) => truths[obstacle]()),
    Backoff: () => hadClaim.has(pod.group),
  };
  return truths[reason]?.() === true;
}
