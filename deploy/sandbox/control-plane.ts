import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { cpSync, existsSync, renameSync, rmSync } from 'node:fs';
import { connect, type KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { auditFlags } from './audit.ts';
import type { Child } from './child.ts';
import { freePort, loopback } from './ports.ts';
import { etcd, kubernetes, kubeVersion, type Program } from './programs/catalog.ts';
import { ProgramFinder } from './programs/finder.ts';
import type { Workspace } from './workspace.ts';

export interface ControlPlaneOptions {
  /** Default: PODGATE_KUBE_VERSION, else 1.34.3. */
  version?: string;
  scheduler?: boolean;
  controllerManager?: boolean;
  /** Records every request by a ServiceAccount, for `readAudit`. */
  audit?: boolean;
  apiServerFlags?: string[];
  schedulerFlags?: string[];
}

export interface ControlPlane {
  workspace: Workspace;
  version: string;
  /** The path of an administrator's kubeconfig, and a client that uses it. */
  kubeconfig: string;
  client: KubeClient;
  /** Writes a kubeconfig with a token of the ServiceAccount, and returns its path. */
  kubeconfigFor(namespace: string, serviceAccount: string): Promise<string>;
  /** Runs kubectl or Helm as the administrator, away from the user's own settings. */
  run(program: Program, args: string[]): Promise<string>;
  apiServerPid: () => number | undefined;
  stopApiServer(): Promise<void>;
  /** Starts it again, on the same port and data. */
  startApiServer(): Promise<void>;
  /** Freezes kube-scheduler for as long as `work` takes, so that released pods stay unbound. */
  withoutScheduler(work: () => Promise<void>): Promise<void>;
  /** Copies etcd's data. The function that it gives puts that copy back, with the API server stopped meanwhile. */
  backUp(): () => Promise<void>;
}

// Node lifecycle is left out, since no kubelet sends heartbeats.
const controllers = [
  'job,ttl-after-finished,cronjob,deployment,replicaset,statefulset,daemonset',
  'garbagecollector,podgc,namespace,disruption,resourcequota,serviceaccount,clusterrole-aggregation',
].join();

/** Starts etcd and kube-apiserver on loopback. They end with the workspace. */
export async function startControlPlane(
  workspace: Workspace,
  options: ControlPlaneOptions = {},
): Promise<ControlPlane> {
  const version = options.version ?? kubeVersion();
  const finder = new ProgramFinder(workspace);
  const start = async (program: Program, args: string[]): Promise<Child> =>
    workspace.start(await finder.find(program), args, { logFile: workspace.path(`${program.name}.log`) });

  const port = await freePort();
  const etcdPort = await freePort();
  const peerPort = await freePort();
  const etcdUrl = `http://${loopback}:${etcdPort}`;
  const startStore = (): Promise<Child> => start(etcd, etcdFlags(etcdUrl, `http://${loopback}:${peerPort}`));
  let store = await startStore();
  const token = randomUUID();
  const flags = [
    ...apiServerFlags(workspace, port, etcdUrl, token),
    ...(options.audit ? auditFlags(workspace) : []),
    ...(options.apiServerFlags ?? []),
  ];
  const launch = (): Promise<Child> => start(kubernetes('kube-apiserver', version), flags);
  let apiServer = await launch();

  const certificate = workspace.path('certs', 'apiserver.crt');
  const writeKubeconfig = (name: string, token: string): string =>
    workspace.write(name, kubeconfigText(`https://${loopback}:${port}`, certificate, token));
  // The API server signs its own certificate, and writes the key after it.
  await apiServer.untilReady(() => existsSync(workspace.path('certs', 'apiserver.key')));
  const kubeconfig = writeKubeconfig('kubeconfig', token);
  const client = await connect({ kubeconfig });
  workspace.onClose(() => client.close());

  const isReady = async (): Promise<boolean> => {
    if (!store.running) throw store.failure('ended');
    const checks = [
      client.send({ method: 'GET', path: '/readyz' }),
      client.get(resourcePath('v1/namespaces', { name: 'default' })),
    ];
    return (await Promise.allSettled(checks)).every(({ status }) => status === 'fulfilled');
  };
  await apiServer.untilReady(isReady);

  const follower = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  follower.push('--kube-api-qps=200', '--kube-api-burst=400');
  const scheduler = options.scheduler
    ? await start(kubernetes('kube-scheduler', version), [...follower, ...(options.schedulerFlags ?? [])])
    : undefined;
  if (options.controllerManager) {
    const claims = Number(version.split('.')[1]) >= 34 ? ',resourceclaim-controller' : '';
    await start(kubernetes('kube-controller-manager', version), [...follower, `--controllers=${controllers}${claims}`]);
  }

  return {
    workspace,
    version,
    kubeconfig,
    client,
    async kubeconfigFor(namespace, name) {
      const { status } = await client.create<{ spec: object; status?: { token: string } }>(
        resourcePath('v1/serviceaccounts', { namespace, name, subresource: 'token' }),
        { spec: { expirationSeconds: 30 * 24 * 3600 } },
      );
      if (!status) throw new Error(`The API server issued no token for ServiceAccount ${namespace}/${name}.`);
      return writeKubeconfig(`kubeconfig-${namespace}-${name}`, status.token);
    },
    async run(program, args) {
      // Nothing is inherited: HELM_KUBEAPISERVER and its like would outrank the kubeconfig.
      const env = { PATH: process.env.PATH, HOME: workspace.path('home'), KUBECONFIG: kubeconfig };
      return workspace.run(await finder.find(program), args, { env });
    },
    apiServerPid: () => apiServer.pid,
    async stopApiServer() {
      await apiServer.kill();
    },
    async startApiServer() {
      apiServer = await launch();
      await apiServer.untilReady(isReady);
    },
    async withoutScheduler(work) {
      scheduler?.signal('SIGSTOP');
      await work().finally(() => scheduler?.signal('SIGCONT'));
    },
    backUp() {
      const data = workspace.path('etcd');
      const copy = workspace.path(`etcd-${randomUUID()}`);
      store.signal('SIGSTOP');
      cpSync(data, copy, { recursive: true });
      store.signal('SIGCONT');
      return async () => {
        await Promise.all([apiServer.kill(), store.kill()]);
        rmSync(data, { recursive: true });
        renameSync(copy, data);
        store = await startStore();
        apiServer = await launch();
        await apiServer.untilReady(isReady);
      };
    },
  };
}

function etcdFlags(clientUrl: string, peerUrl: string): string[] {
  return [
    '--data-dir=etcd',
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    // The data is thrown away, and a lone member need not wait long to elect itself.
    '--unsafe-no-fsync',
    '--heartbeat-interval=20',
    '--election-timeout=200',
  ];
}

function apiServerFlags(workspace: Workspace, port: number, etcdUrl: string, adminToken: string): string[] {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = workspace.write('tokens.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
  return [
    `--etcd-servers=${etcdUrl}`,
    `--bind-address=${loopback}`,
    `--secure-port=${port}`,
    '--cert-dir=certs',
    // Kubernetes refuses a loopback address in its own Endpoints, so those are not written.
    `--advertise-address=${loopback}`,
    '--endpoint-reconciler-type=none',
    // The API server calls webhooks at their ClusterIP. From this range, such a call stays on the machine.
    '--service-cluster-ip-range=127.1.0.0/16',
    '--authorization-mode=RBAC',
    `--token-auth-file=${workspace.write('tokens.csv', `${adminToken},admin,admin,system:masters\n`)}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    // Each would wait for a controller: one for a namespace's default account, one to lift a new node's taint.
    '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition',
  ];
}

function kubeconfigText(server: string, certificate: string, token: string): string {
  const name = 'podgate-sandbox';
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server, 'certificate-authority': certificate } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  });
}
