import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { chartFolder, podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { packageRoot } from '../../deploy/sandbox/package-root.ts';
import { helm, kubernetes } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { buildPod, refusalOf } from '../support/cluster.ts';
import { borrowControlPlane } from '../support/shared-api-server.ts';

let workspace: Workspace;
beforeAll(() => void (workspace = new Workspace()));
afterAll(() => workspace.close());

const read = (name: string) => readFileSync(join(packageRoot, name), 'utf8');
const objectsIn = (text: string) => parseAllDocuments(text).map((document) => document.toJS());

async function render(...flags: string[]) {
  const args = ['template', 'podgate', chartFolder, '--namespace', podgateNamespace, '--kube-version', '1.28.0'];
  return workspace.run(await new ProgramFinder(workspace).find(helm), [...args, ...flags]);
}

test('install.yaml is what the chart renders (make manifests rewrites it)', async () => {
  const text = [
    '# Rendered from deploy/helm/podgate by `make manifests`, for Kubernetes 1.28 and later. Do not edit.\n',
    '# Set the image before you apply it, and run `podgate uninstall` before you delete it: see docs/operations.md.\n',
    stringify({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: podgateNamespace } }),
    await render('--set', 'uninstallHook.enabled=false'),
  ].join('');
  await expect(text).toMatchFileSnapshot('../../deploy/install.yaml');
});

test("install.yaml applies to an empty cluster, and its pods and the hook's are restricted", async () => {
  const own = new Workspace();
  onTestFinished(() => own.close());
  const plane = await borrowControlPlane(own);
  const kubectl = (...args: string[]) => plane.run(kubernetes('kubectl'), args);
  await kubectl('apply', '--validate=strict', '--filename', join(packageRoot, 'deploy/install.yaml'));
  await kubectl('label', 'namespace', podgateNamespace, 'pod-security.kubernetes.io/enforce=restricted');

  const pods = resourcePath('v1/pods', { namespace: podgateNamespace });
  const create = (pod) => plane.client.create(pods, pod, { dryRun: 'All' });
  await expect.poll(() => refusalOf(create(buildPod('lax'))), { timeout: 30_000 }).toContain('restricted');
  const workloads = [...objectsIn(read('deploy/install.yaml')), ...objectsIn(await render())].filter(
    (object) => object?.spec?.template,
  );
  expect(workloads.map(({ kind }) => kind)).toEqual(['Deployment', 'Deployment', 'Job']);
  for (const { spec } of workloads) await create({ metadata: { name: 'strict' }, spec: spec.template.spec });
});

test.each(['--server-side=false', '--server-side'])(
  'install.yaml binds nobody, ends an earlier binding, and keeps the documented one (%s)',
  async (flag) => {
    const own = new Workspace();
    onTestFinished(() => own.close());
    const plane = await borrowControlPlane(own);
    const kubectl = (...args: string[]) => plane.run(kubernetes('kubectl'), args);
    const mayRead = async (group: string, name = 'podgate-status') => {
      const resourceAttributes = { verb: 'get', resource: 'configmaps', name, namespace: podgateNamespace };
      const review = await plane.client.create(resourcePath('authorization.k8s.io/v1/subjectaccessreviews'), {
        spec: { user: 'someone', groups: [group], resourceAttributes },
      });
      return review.status.allowed;
    };
    const objects = objectsIn(read('deploy/install.yaml'));
    objects.find((object) => object?.roleRef?.name === 'podgate-status-reader').subjects = [
      { kind: 'Group', name: 'system:authenticated', apiGroup: 'rbac.authorization.k8s.io' },
    ];
    const earlier = own.write('earlier.yaml', objects.map((object) => stringify(object)).join('---\n'));
    const install = join(packageRoot, 'deploy/install.yaml');
    await kubectl('apply', flag, '--filename', earlier);
    await expect.poll(() => mayRead('system:authenticated'), { timeout: 30_000 }).toBe(true);
    await kubectl('apply', flag, '--filename', install);
    await expect.poll(() => mayRead('system:authenticated'), { timeout: 30_000 }).toBe(false);

    const [, documented = ''] = /^kubectl (.* create rolebinding [^`]*)/m.exec(read('docs/install.md')) ?? [];
    await kubectl(...documented.trim().split(/[\s\\]+/));
    await kubectl('apply', flag, '--filename', install);
    for (const name of ['podgate-status', 'podgate-answers'])
      await expect.poll(() => mayRead('research@example.com', name), { timeout: 30_000 }).toBe(true);
  },
);
