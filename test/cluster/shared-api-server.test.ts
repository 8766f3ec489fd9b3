import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { borrowControlPlane } from '../support/shared-api-server.ts';

async function borrow() {
  const workspace = new Workspace();
  onTestFinished(() => workspace.close());
  return borrowControlPlane(workspace);
}

test('the next file gets the same API server, with nothing that the last one made, changed or deleted', async () => {
  const namespaces = (name?) => resourcePath('v1/namespaces', { name });
  const role = resourcePath('rbac.authorization.k8s.io/v1/clusterroles', { name: 'view' });
  const first = await borrow();
  const pid = first.apiServer.pid();
  await first.client.create(namespaces(), { metadata: { name: 'left', finalizers: ['example.com/never'] } });
  await first.client.mergePatch(namespaces('default'), { metadata: { labels: { changed: 'yes' } } });
  await first.client.delete(role);
  await first.workspace.close();

  const { apiServer, client } = await borrow();
  expect(apiServer.pid()).toBe(pid);
  expect(await client.find(namespaces('left'))).toBeUndefined();
  expect((await client.get(namespaces('default'))).metadata.labels).not.toHaveProperty('changed');
  expect(await client.find(role)).toBeDefined();
});
