import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { cpSync, existsSync, renameSync, rmSync } from 'node:fs';
import { connect } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { auditFlags } from './audit.ts';
import type { Child } from './child.ts';
import { freePort, loopback } from './ports.ts';
import { etcd, kubernetes, kubeVersion, type Program } from './programs/catalog.ts';
import { ProgramFinder } from './programs/finder.ts';
import type { Workspace } from './workspace.ts';

export interface ApiServerOptions {
  /** Default: PODGATE_KUBE_VERSION, else 1.34.3. */
  version?: string;
  /** Records every request by a ServiceAccount, for `readAudit`. */
  audit?: boolean;
  apiServerFlags?: string[];
}

/** kube-apiserver and its etcd. */
export interface ApiServer {
  /** Holds its data, its audit log and the folder `certs`. */
  workspace: Workspace;
  version: string;
  etcdUrl: string;
  /** The text of a kubeconfig for this token, or with none for an administrator. */
  kubeconfig(token?: string): string;
  /** Its process id, while it runs. */
  pid: () => number | undefined;
  stop(): Promise<void>;
  /** Starts it again, on the same port and data. */
  start(): Promise<void>;
  /** Copies etcd's data. The function that it gives puts that copy back, with the API server stopped meanwhile. */
  backUp(): () => Promise<void>;
}

/** Starts a program that logs to a file of its name, and ends with the workspace. */
export async function startProgram(workspace: Workspace, program: Program, args: string[]): Promise<Child> {
  const path = await new ProgramFinder(workspace).find(program);
  return workspace.start(path, args, { logFile: workspace.path(`${program.name}.log`) });
}

/** Starts etcd and kube-apiserver on loopback. They end with the workspace. */
export async function startApiServer(workspace: Workspace, options: ApiServerOptions = {}): Promise<ApiServer> {
  const version = options.version ?? kubeVersion();
  const port = await freePort();
  const etcdUrl = `http://${loopback}:${await freePort()}`;
  const peerUrl = `http://${loopback}:${await freePort()}`;
  const startStore = (): Promise<Child> => startProgram(workspace, etcd, etcdFlags(etcdUrl, peerUrl));
  let store = await startStore();
  const adminToken = randomUUID();
  const flags = [
    ...apiServerFlags(workspace, port, etcdUrl, adminToken),
    ...(options.audit ? auditFlags(workspace) : []),
    ...(options.apiServerFlags ?? []),
  ];
  const launch = (): Promise<Child> => startProgram(workspace, kubernetes('kube-apiserver', version), flags);
  let server = await launch();

  const kubeconfig = (token: string = adminToken): string =>
    kubeconfigText(`https://${loopback}:${port}`, workspace.path('certs', 'apiserver.crt'), token);
  // The API server signs its own certificate, and writes the key after it.
  await server.untilReady(() => existsSync(workspace.path('certs', 'apiserver.key')));
  const client = await connect({ kubeconfig: workspace.write('kubeconfig', kubeconfig()) });
  workspace.onClose(() => client.close());

  const isReady = async (): Promise<boolean> => {
    if (!store.running) throw store.failure('ended');
    const checks = [
      client.send({ method: 'GET', path: '/readyz' }),
      client.get(resourcePath('v1/namespaces', { name: 'default' })),
    ];
    return (await Promise.allSettled(checks)).every(({ status }) => status === 'fulfilled');
  };
  await server.untilReady(isReady);

  const start = async (): Promise<void> => {
    server = await launch();
    await server.untilReady(isReady);
  };
  return {
    workspace,
    version,
    etcdUrl,
    kubeconfig,
    pid: () => (server.running ? server.pid : undefined),
    start,
    async stop() {
      await server.kill();
    },
    backUp() {
      const data = workspace.path('etcd');
      const copy = workspace.path(`etcd-${randomUUID()}`);
      store.signal('SIGSTOP');
      cpSync(data, copy, { recursive: true });
      store.signal('SIGCONT');
      return async () => {
        await Promise.all([server.kill(), store.kill()]);
        rmSync(data, { recursive: true });
        renameSync(copy, data);
        store = await startStore();
        await start();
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
