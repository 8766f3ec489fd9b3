import { isDeepStrictEqual } from 'node:util';
import { pino } from 'pino';
import { hasCode, messageOf } from '../../../server/kube/errors.ts';
import { Watcher } from '../../../server/kube/watcher.ts';
import { pathOf, pathTo } from './kinds.ts';
import { isDeleted, JOB, POD, STATEFUL_SET } from './objects.ts';

const retryMs = 200;

/**
 * Calls `framework.reconcile(workload, { client, pods, jobs, statefulSets })` whenever anything in the workload's
 * namespace changes, one call at a time for each workload. The call may change `workload.status`, which is then saved.
 *
 * As in a real controller, the lists come from watches: they can be behind, and can skip a short-lived state.
 * A call that fails is made again. The returned set collects the errors, apart from those of a stale list.
 */
export async function startLoop({ client, workspace }, frameworks) {
  const caches = new Map([POD, JOB, STATEFUL_SET, ...frameworks].map((kind) => [kind, new Map()]));
  const listed = (kind, namespace) =>
    [...caches.get(kind).values()].filter(({ metadata }) => metadata.namespace === namespace);
  const [busy, due, errors] = [new Set(), new Set(), new Set()];
  let isRunning = false;

  async function reconcile(framework, stored) {
    const [pods, jobs, statefulSets] = [POD, JOB, STATEFUL_SET].map((kind) => listed(kind, stored.metadata.namespace));
    const workload = structuredClone({ status: {}, ...stored });
    await framework.reconcile(workload, { client, pods, jobs, statefulSets });
    if (!isDeepStrictEqual(workload.status, stored.status ?? {}))
      await client.replace(pathTo(workload, 'status'), workload);
  }

  async function visit(framework, uid) {
    due.add(uid);
    if (busy.has(uid)) return;
    busy.add(uid);
    while (isRunning && due.delete(uid)) {
      const workload = caches.get(framework).get(uid);
      if (!workload || isDeleted(workload)) break;
      await reconcile(framework, workload).catch((error) => {
        if (!hasCode(error, 404, 409)) errors.add(`${framework.kind}: ${messageOf(error)}`);
        setTimeout(() => visit(framework, uid), retryMs).unref();
      });
    }
    busy.delete(uid);
  }

  function visitAll(namespace) {
    for (const framework of frameworks)
      for (const { metadata } of listed(framework, namespace)) visit(framework, metadata.uid);
  }

  const watchers = [...caches].map(
    ([{ apiVersion, kind }, cache]) =>
      new Watcher({
        client,
        log: pino({ level: 'silent' }),
        path: pathOf({ apiVersion, kind }),
        onPut(object) {
          // The items of a list lack their kind.
          cache.set(object.metadata.uid, { apiVersion, kind, ...object });
          visitAll(object.metadata.namespace);
        },
        onRemove({ uid, namespace }) {
          cache.delete(uid);
          visitAll(namespace);
        },
      }),
  );
  workspace.onClose(() => {
    isRunning = false;
    for (const watcher of watchers) watcher.stop();
  });
  await Promise.all(watchers.map((watcher) => watcher.start()));
  isRunning = true;
  return errors;
}
