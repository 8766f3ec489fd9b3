/** In Go's spelling, which release files use: linux and amd64, darwin and arm64. */
export interface Platform {
  os: string;
  arch: string;
}

export interface Release {
  url: string;
  /** A file that holds a bare SHA-256, or lines as sha256sum prints them. */
  checksums: string;
  /** The program's path inside the archive at `url`. Without it, `url` is the program itself. */
  member?: string;
}

export interface Program {
  /** Its file name in the user's folder. */
  name: string;
  /** Its file name as its makers ship it. */
  file: string;
  version: string;
  condaPackage?: string;
  /** For a program that conda-forge lacks. The first of these that apt offers is used. */
  debianPackages?: string[];
  /** Other programs of the same Debian package, which are put beside it. */
  companions?: string[];
  /** Absent if only a package will do. */
  release?: (platform: Platform) => Release | undefined;
}

export function kubeVersion(env: NodeJS.ProcessEnv = process.env): string {
  const given = env.PODGATE_KUBE_VERSION ?? '';
  if (given === '') return '1.34.3';
  const version = /^v?(1\.\d+\.\d+)$/.exec(given)?.[1];
  if (!version) throw new Error(`PODGATE_KUBE_VERSION is "${given}". Give a full version, such as 1.34.3.`);
  return version;
}

export function kubernetes(
  name: 'kube-apiserver' | 'kube-scheduler' | 'kube-controller-manager' | 'kubelet' | 'kubectl',
  version = kubeVersion(),
): Program {
  const side = name === 'kubectl' ? 'client' : 'server';
  return {
    name,
    file: name,
    version,
    condaPackage: `kubernetes-${side}=${version}`,
    release: ({ os, arch }) => {
      if (side === 'server' && os !== 'linux') return undefined;
      const url = `https://dl.k8s.io/release/v${version}/bin/${os}/${arch}/${name}`;
      return { url, checksums: `${url}.sha256` };
    },
  };
}

const etcdVersion = '3.5.21';

export const etcd: Program = {
  name: 'etcd',
  file: 'etcd',
  version: etcdVersion,
  // conda-forge lags behind etcd's releases, and any 3.4 or later will do.
  condaPackage: 'etcd',
  release: ({ os, arch }) => {
    const folder = `https://github.com/etcd-io/etcd/releases/download/v${etcdVersion}`;
    const build = `etcd-v${etcdVersion}-${os}-${arch}`;
    const url = `${folder}/${build}.${os === 'linux' ? 'tar.gz' : 'zip'}`;
    return { url, checksums: `${folder}/SHA256SUMS`, member: `${build}/etcd` };
  },
};

function helmAt(name: string, version: string): Program {
  return {
    name,
    file: 'helm',
    version,
    condaPackage: `kubernetes-helm=${version}`,
    release: ({ os, arch }) => {
      const url = `https://get.helm.sh/helm-v${version}-${os}-${arch}.tar.gz`;
      return { url, checksums: `${url}.sha256sum`, member: `${os}-${arch}/helm` };
    },
  };
}

export const helm = helmAt('helm', '3.19.0');
export const helm4 = helmAt('helm4', '4.2.0');

const prometheusVersion = '2.53.0';

export const promtool: Program = {
  name: 'promtool',
  file: 'promtool',
  version: prometheusVersion,
  // conda-forge's prometheus holds only the server. Debian 12 has no promtool package, and ships it in prometheus.
  debianPackages: ['promtool', 'prometheus'],
  release: ({ os, arch }) => {
    const folder = `https://github.com/prometheus/prometheus/releases/download/v${prometheusVersion}`;
    const build = `prometheus-${prometheusVersion}.${os}-${arch}`;
    return { url: `${folder}/${build}.tar.gz`, checksums: `${folder}/sha256sums.txt`, member: `${build}/promtool` };
  },
};

/** The Node that goes into the image. */
export function nodeAt(version: string): Program {
  return {
    name: 'node',
    file: 'node',
    version,
    condaPackage: `nodejs=${version}`,
    release: ({ os, arch }) => {
      const folder = `https://nodejs.org/dist/v${version}`;
      const build = `node-v${version}-${os}-${arch === 'amd64' ? 'x64' : arch}`;
      return { url: `${folder}/${build}.tar.gz`, checksums: `${folder}/SHASUMS256.txt`, member: `${build}/bin/node` };
    },
  };
}

const umociVersion = '0.5.0';

export const umoci: Program = {
  name: 'umoci',
  file: 'umoci',
  version: umociVersion,
  debianPackages: ['umoci'],
  release: ({ os, arch }) => {
    const folder = `https://github.com/opencontainers/umoci/releases/download/v${umociVersion}`;
    return os === 'linux'
      ? { url: `${folder}/umoci.linux.${arch}`, checksums: `${folder}/umoci.sha256sum` }
      : undefined;
  },
};

function fromDebian(file: string, debianPackage: string, companions: string[] = []): Program {
  return { name: file, file, version: `(package ${debianPackage})`, debianPackages: [debianPackage], companions };
}

// What a real node needs beside its kubelet.
export const containerd = fromDebian('containerd', 'containerd', ['containerd-shim-runc-v2', 'ctr']);
export const runc = fromDebian('runc', 'runc');
export const cniPlugins = fromDebian('bridge', 'containernetworking-plugins', ['host-local', 'loopback']);
/** Statically linked, so that it makes an image by itself. */
export const busybox = fromDebian('busybox', 'busybox-static');
