import { connect } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Team, until, type Cluster } from './cluster.ts';

const rbac = (resource: string, namespace?: string) =>
  resourcePath(`rbac.authorization.k8s.io/v1/${resource}`, { namespace });

/** The team as seen by an account with every right in its namespace, and `clusterRules` beyond it. */
export async function tenantOf({ client, plane }: Cluster, team: Team, name = 'tenant', clusterRules = []) {
  const subjects = [{ kind: 'ServiceAccount', name, namespace: team.name }];
  const metadata = { name: `${team.name}-${name}` };
  await client.create(resourcePath('v1/serviceaccounts', { namespace: team.name }), { metadata: { name } });
  await client.create(rbac('clusterroles'), { metadata, rules: clusterRules });
  await client.create(rbac('clusterrolebindings'), {
    metadata,
    subjects,
    roleRef: { kind: 'ClusterRole', ...metadata },
  });
  await client.create(rbac('rolebindings', team.name), {
    metadata,
    subjects,
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
  });
  const kubeconfig = await plane.kubeconfigFor(team.name, name);
  const tenant = new Team(await connect({ kubeconfig }), team.name);
  plane.workspace.onClose(() => tenant.client.close());
  await until(() => tenant.list().then(Boolean, () => false), "the tenant's rights");
  return Object.assign(tenant, { kubeconfig });
}

export const overrideRule = { apiGroups: ['podgate.dev'], resources: ['queues'], verbs: ['release'] };
