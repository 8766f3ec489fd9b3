import fc from 'fast-check';
import { expect, test } from 'vitest';
import { explainer } from '../../../../policies/explain/reasons.ts';
import { statusOf } from '../../../../policies/explain/status.ts';
import { cpuOf, histories, LaggingStory, queueOf } from '../../../support/model/lagging.ts';
import { isGated, isOver, stamp } from '../../../support/engine.ts';

const isAlive = (pod) => !isOver(pod) && !pod.metadata.deletionTimestamp;
const groupOf = (pod) =>
  pod.metadata.labels['podgate.dev/group'] ?? pod.metadata.ownerReferences?.[0].uid ?? pod.metadata.uid;
const together = (a, b) => queueOf(a) === queueOf(b) && groupOf(a) === groupOf(b);
const total = (pods) => pods.reduce((sum, pod) => sum + cpuOf(pod), 0);

/** A new engine does not know since when a gang has been broken, and starts that clock afresh. */
const timeless = ({ recovering = [], ...rest }) => ({
  ...rest,
  recovering: recovering.map(({ groupId, figures }) => `${groupId} ${figures.replace(/since \S+/, '')}`).sort(),
});

function audit(cluster, decisions) {
  const { pods, seen, unanswered, quotas, engine, view } = cluster;
  // A write that is in flight, or that will be repeated, counts as long as it could still be applied.
  cluster.reserved ??= new WeakMap();
  const reserved = cluster.reserved.get(engine) ?? new Set();
  cluster.reserved.set(engine, reserved);
  const fresh = decisions.filter((decision) => !reserved.has(decision));
  for (const decision of fresh) reserved.add(decision);
  const standing = [...reserved].filter((decision) => view.stands(decision) || unanswered.includes(decision));
  const mayRun = (pod) =>
    isGated(pod) &&
    isAlive(pod) &&
    standing.some((d) => d.pod.uid === pod.metadata.uid && d.pod.generation === pod.metadata.generation);

  for (const decision of fresh) {
    const pod = seen.get(decision.pod.uid);
    const quota = quotas[queueOf(pod)];
    expect(quota.paused).not.toBe(7);
    const charged = [...pods.values()].filter(
      (p) => queueOf(p) === queueOf(pod) && (cluster.isCharged(p) || mayRun(p)),
    );
    if (cpuOf(pod) > 0) expect(total(charged), 'never over quota').toBeLessThanOrEqual(quota.cpu);

    const members = [...seen.values()].filter((other) => together(other, pod));
    const decided = (among) => members.filter(({ metadata }) => among.some((d) => d.pod.uid === metadata.uid));
    const started =
      members.some((m) => isAlive(m) && !isGated(m)) || decided(standing.filter((d) => !fresh.includes(d))).length > 0;
    const succeeded = members.filter(
      (m) => m.status.phase === 'Succeeded' && stamp(m, 'group-id') === decision.groupId,
    );
    const size = Number(stamp(pod, 'group-size') ?? 1);
    if (!started) expect(decided(fresh).length + succeeded.length, 'whole groups').toBeGreaterThanOrEqual(size);
  }

  // A pod that fits has no reason while it waits for the writer, or for the engine's next call.
  if (unanswered.length > 0 || cluster.wakeAt <= cluster.now) return;
  const explain = explainer(view, cluster.now);
  for (const [uid, pod] of seen) {
    if (!isGated(pod) || !isAlive(pod) || standing.some((d) => d.pod.uid === uid)) continue;
    expect(explain(uid), 'no silent wait').toBeDefined();
  }
}

test('under any history, nothing exceeds its quota, groups go whole, no wait is silent and a rebuild agrees', () => {
  let releases = 0;
  fc.assert(
    fc.property(histories, ({ quotas, steps }) => {
      const cluster = new LaggingStory(quotas, audit);
      for (const step of steps) cluster.run(step);
      cluster.calm();

      const rebuilt = cluster.listed();
      expect(
        rebuilt.decide(cluster.now, 1).decisions.filter(({ kind }) => kind === 'release'),
        'every wait has an event or timer that ends it',
      ).toEqual([]);
      expect(timeless(statusOf(rebuilt.view()))).toEqual(timeless(statusOf(cluster.view)));
      const pods = [...cluster.pods.values()];
      for (const { name, resources } of statusOf(rebuilt.view()).queues) {
        expect(Number(resources[0].used)).toBe(total(pods.filter((p) => queueOf(p) === name && cluster.isCharged(p))));
      }
      releases += pods.filter((pod) => !isGated(pod)).length;
    }),
    { seed: 2, numRuns: 400 },
  );
  expect(releases).toBeGreaterThan(1000);
}, 300_000);
