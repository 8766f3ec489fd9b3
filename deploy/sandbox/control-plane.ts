import { connect, type KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { startApiServer, startProgram, type ApiServer, type ApiServerOptions } from './api-server.ts';
import { kubernetes, type Program } from './programs/catalog.ts';
import { ProgramFinder } from './programs/finder.ts';
import type { Workspace } from './workspace.ts';

export interface ControlPlaneOptions extends ApiServerOptions {
  /** One that already runs, in place of a new one. */
  apiServer?: ApiServer;
  scheduler?: boolean;
  controllerManager?: boolean;
  schedulerFlags?: string[];
}

export interface ControlPlane {
  workspace: Workspace;
  apiServer: ApiServer;
  version: string;
  /** The path of an administrator's kubeconfig, and a client that uses it. */
  kubeconfig: string;
  client: KubeClient;
  /** Writes a kubeconfig with a token of the ServiceAccount, and returns its path. */
  kubeconfigFor(namespace: string, serviceAccount: string): Promise<string>;
  /** Runs kubectl or Helm as the administrator, away from the user's own settings. */
  run(program: Program, args: string[]): Promise<string>;
  /** Freezes kube-scheduler for as long as `work` takes, so that released pods stay unbound. */
  withoutScheduler(work: () => Promise<void>): Promise<void>;
}

// Node lifecycle is left out, since no kubelet sends heartbeats.
const controllers = [
  'job,ttl-after-finished,cronjob,deployment,replicaset,statefulset,daemonset',
  'garbagecollector,podgc,namespace,disruption,resourcequota,serviceaccount,clusterrole-aggregation',
].join();

/** An API server on loopback, with a scheduler and controllers if asked. What it starts ends with the workspace. */
export async function startControlPlane(
  workspace: Workspace,
  options: ControlPlaneOptions = {},
): Promise<ControlPlane> {
  const apiServer = options.apiServer ?? (await startApiServer(workspace, options));
  const { version } = apiServer;
  const kubeconfig = workspace.write('kubeconfig', apiServer.kubeconfig());
  const client = await connect({ kubeconfig });
  workspace.onClose(() => client.close());

  const follower = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  follower.push('--kube-api-qps=200', '--kube-api-burst=400');
  const scheduler = options.scheduler
    ? await startProgram(workspace, kubernetes('kube-scheduler', version), [
        ...follower,
        ...(options.schedulerFlags ?? []),
      ])
    : undefined;
  if (options.controllerManager) {
    const claims = Number(version.split('.')[1]) >= 34 ? ',resourceclaim-controller' : '';
    await startProgram(workspace, kubernetes('kube-controller-manager', version), [
      ...follower,
      `--controllers=${controllers}${claims}`,
    ]);
  }

  return {
    workspace,
    apiServer,
    version,
    kubeconfig,
    client,
    async kubeconfigFor(namespace, name) {
      const { status } = await client.create<{ spec: object; status?: { token: string } }>(
        resourcePath('v1/serviceaccounts', { namespace, name, subresource: 'token' }),
        { spec: { expirationSeconds: 30 * 24 * 3600 } },
      );
      if (!status) throw new Error(`The API server issued no token for ServiceAccount ${namespace}/${name}.`);
      return workspace.write(`kubeconfig-${namespace}-${name}`, apiServer.kubeconfig(status.token));
    },
    async run(program, args) {
      // Nothing is inherited: HELM_KUBEAPISERVER and its like would outrank the kubeconfig.
      const env = { PATH: process.env.PATH, HOME: workspace.path('home'), KUBECONFIG: kubeconfig };
      return workspace.run(await new ProgramFinder(workspace).find(program), args, { env });
    },
    async withoutScheduler(work) {
      scheduler?.signal('SIGSTOP');
      await work().finally(() => scheduler?.signal('SIGCONT'));
    },
  };
}
