import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { resourcePath } from '../../server/kube/paths.ts';
import { useCluster } from '../support/cluster.ts';
import { runPodgate } from '../support/command.ts';

const cluster = useCluster({ replicas: 0 });

test('policy suggest exempts a DaemonSet that has no pod yet, by its selector', async () => {
  const selector = { matchLabels: { app: 'agent' } };
  const template = {
    metadata: { labels: { app: 'agent', version: 'one' } },
    spec: { containers: [{ name: 'agent', image: 'agent' }] },
  };
  await cluster.client.create(resourcePath('apps/v1/daemonsets', { namespace: 'default' }), {
    metadata: { name: 'agent' },
    spec: { selector, template },
  });
  const { stdout, stderr } = await runPodgate(cluster.plane, ['policy', 'suggest']);
  expect(parse(stdout).exempt).toEqual([{ namespaces: ['default'], selector }]);
  expect(stderr).toContain('default/agent');
});
