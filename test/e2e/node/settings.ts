import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { pauseImage } from './images.ts';

export const nodeName = 'node';
/** The node's address is also that of Service `kubernetes`, so pods reach the API server with no kube-proxy. */
export const address = '10.96.0.1';
/** The README's example runs 4 CPUs of pods beside podgate, whatever the machine has. */
const CPUS = 16;

const ETCD = 'http://127.0.0.1:2379';
const CERTIFICATE = 'certs/apiserver.crt';
const follower = ['--kubeconfig=kubeconfig', '--leader-elect=false', '--secure-port=0'];

/** Each daemon's arguments. Paths start from the node's folder. */
export const flags = {
  etcd: ['--data-dir=etcd', '--unsafe-no-fsync', `--listen-client-urls=${ETCD}`, `--advertise-client-urls=${ETCD}`],
  containerd: ['--config=containerd.toml'],
  'kube-apiserver': [
    `--etcd-servers=${ETCD}`,
    `--bind-address=${address}`,
    `--advertise-address=${address}`,
    '--secure-port=443',
    '--cert-dir=certs',
    '--service-cluster-ip-range=10.96.0.0/24',
    '--endpoint-reconciler-type=none',
    // No other Service address leads anywhere. With this, reviews go straight to the Service's ready pods.
    '--enable-aggregator-routing',
    '--kubelet-preferred-address-types=InternalIP',
    '--authorization-mode=RBAC',
    '--token-auth-file=tokens.csv',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-account-key-file=tokens.key',
    '--service-account-signing-key-file=tokens.key',
  ],
  'kube-scheduler': follower,
  'kube-controller-manager': [
    ...follower,
    `--root-ca-file=${CERTIFICATE}`,
    '--service-account-private-key-file=tokens.key',
    // podgate then sees each controller under its own name, as on any cluster.
    '--use-service-account-credentials',
    '--flex-volume-plugin-dir=volume-plugins',
  ],
  kubelet: ['--config=kubelet.json', '--kubeconfig=kubeconfig', `--node-ip=${address}`],
};

/** The text of every file that the daemons read, by its path in the node's folder. */
export function filesFor(folder: string): Record<string, string> {
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return {
    'tokens.csv': `${token},admin,admin,system:masters\n`,
    'tokens.key': privateKey.export({ type: 'sec1', format: 'pem' }).toString(),
    kubeconfig: JSON.stringify(kubeconfig(folder, token)),
    'kubelet.json': JSON.stringify(kubeletConfig(folder)),
    'containerd.toml': containerdConfig(folder),
    'cni/pods.conflist': JSON.stringify(podNetwork),
    ...processors(),
  };
}

const kubeconfig = (folder: string, token: string) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'e2e',
  clusters: [
    { name: 'e2e', cluster: { server: `https://${address}`, 'certificate-authority': join(folder, CERTIFICATE) } },
  ],
  users: [{ name: 'admin', user: { token } }],
  contexts: [{ name: 'e2e', context: { cluster: 'e2e', user: 'admin' } }],
});

const kubeletConfig = (folder: string) => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
  volumePluginDir: join(folder, 'volume-plugins'),
  // The API server has no client certificate, and only the node's own network reaches the kubelet.
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  // It may not write sysctls or cgroups, so it enforces no limit.
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  makeIPTablesUtilChains: false,
  // The host's swap, resolver and free disk must not decide a test.
  failSwapOn: false,
  resolvConf: '',
  localStorageCapacityIsolation: false,
  imageGCHighThresholdPercent: 100,
  evictionHard: { 'memory.available': '0%' },
});

const containerdConfig = (folder: string) => `version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${pauseImage}"
# Each of these needs the host's root.
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = ${JSON.stringify(join(folder, 'bin'))}
conf_dir = ${JSON.stringify(join(folder, 'cni'))}
`;

const podNetwork = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [{ type: 'bridge', isDefaultGateway: true, ipam: { type: 'host-local', subnet: '10.244.0.0/24' } }],
};

/** What stands for /sys/devices/system, where the kubelet counts CPUs. */
function processors() {
  const cores = Array.from({ length: CPUS }, (_, index) => [
    [`system/cpu/cpu${index}/topology/core_id`, `${index}\n`],
    [`system/cpu/cpu${index}/topology/physical_package_id`, '0\n'],
  ]);
  return Object.fromEntries([['system/cpu/online', `0-${CPUS - 1}\n`], ...cores.flat()]);
}
