import { truncateSync } from 'node:fs';
import { startApiServer, type ApiServer } from '../../deploy/sandbox/api-server.ts';
import { startControlPlane, type ControlPlaneOptions } from '../../deploy/sandbox/control-plane.ts';
import { kubeVersion } from '../../deploy/sandbox/programs/catalog.ts';
import { until } from '../../deploy/sandbox/until.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { connect } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';

/** Those of this worker that no file is using. They end with its process. */
const idle: { server: ApiServer; reset: () => Promise<void> }[] = [];

/**
 * Like `startControlPlane`, but on an API server that earlier files have used, and that holds only what it started
 * with. Another version, or other flags, get a new one.
 */
export async function borrowControlPlane(workspace: Workspace, options: ControlPlaneOptions = {}) {
  const { version = kubeVersion(), apiServerFlags = [] } = options;
  const isUsual = version === kubeVersion() && apiServerFlags.length === 0;
  return startControlPlane(workspace, {
    ...options,
    apiServer: isUsual ? await borrowApiServer(workspace) : undefined,
  });
}

async function borrowApiServer(borrower: Workspace) {
  const lent = idle.pop() ?? (await startShared());
  // Cleanups run last in, first out, so all that the borrower started has ended by then.
  borrower.onClose(async () => {
    if (!lent.server.pid()) return lent.server.workspace.close();
    await lent.reset();
    idle.push(lent);
  });
  truncateSync(lent.server.workspace.path('audit.log'));
  return lent.server;
}

async function startShared() {
  const server = await startApiServer(new Workspace(), { audit: true });
  const restore = await remember(server.etcdUrl);
  const client = await connect({ kubeconfig: server.workspace.write('kubeconfig', server.kubeconfig()) });
  const count = async (resource: string, query = {}) => (await client.list(resourcePath(resource), query)).length;
  const isCached = async (resource: string) =>
    (await count(resource, { resourceVersion: '0' })) === (await count(resource));
  async function reset() {
    await restore();
    // The next scheduler and controllers start from the API server's caches. These hold the most.
    for (const resource of ['v1/pods', 'batch/v1/jobs', 'v1/nodes', 'v1/namespaces'])
      await until(() => isCached(resource), `the cache of ${resource} to follow etcd`);
  }
  return { server, reset };
}

/** etcd's JSON API takes keys and values in base64. */
const justAfter = (key: string) => btoa(`${atob(key)}\0`);
const everything = { key: btoa('/registry/'), range_end: btoa('/registry0') };

/**
 * Returns a function that puts etcd's contents back as they are now. No finalizer or webhook can hold that up, and the
 * API server's caches follow, since they watch etcd.
 */
async function remember(etcdUrl: string) {
  async function call(method: string, request: object) {
    const response = await fetch(`${etcdUrl}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(request) });
    if (!response.ok) throw new Error(`etcd refused ${method}: ${await response.text()}`);
    return response.json();
  }
  const read = async () => new Map((await call('range', everything)).kvs.map(({ key, value }) => [key, value]));
  const original = await read();
  const keys = [...original.keys()];
  const gaps = [everything.key, ...keys.map(justAfter)].map((key, i) => ({
    request_delete_range: { key, range_end: keys[i] ?? everything.range_end },
  }));
  return async () => {
    // A transaction holds up to 128 operations.
    for (let i = 0; i < gaps.length; i += 128) await call('txn', { success: gaps.slice(i, i + 128) });
    const left = await read();
    for (const [key, value] of original) if (left.get(key) !== value) await call('put', { key, value });
  };
}
