import { chmodSync, copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describeError } from '../../../deploy/sandbox/errors.ts';
import { until } from '../../../deploy/sandbox/until.ts';
import type { Workspace } from '../../../deploy/sandbox/workspace.ts';
import { packBusybox, registry } from './images.ts';
import { hostId, Namespaces } from './namespaces.ts';
import { gatherPrograms } from './programs.ts';
import { address, filesFor, flags, nodeName } from './settings.ts';

/** Gives the node its own view of the folders that the daemons write to, and its name and address. */
const PREPARE = `
  for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$folder"; done
  for daemon in containerd kubelet; do
    mkdir "$daemon" "/var/lib/$daemon"
    mount --bind "$daemon" "/var/lib/$daemon"
  done
  mount --bind system /sys/devices/system
  mount --make-rshared /
  busybox hostname ${nodeName}
  busybox ip link set lo up
  busybox ip address add ${address}/32 dev lo
`;

/** Starts Kubernetes with one node, which holds podgate's image and busybox. It all ends with the workspace. */
export async function startCluster(workspace: Workspace, podgateArchive: string) {
  const folder = workspace.path('node');
  mkdirSync(folder, { mode: 0o700 });
  const namespaces = await Namespaces.create(workspace, folder);
  await fillFolder(workspace, folder, podgateArchive);
  await namespaces.run('sh', '-ec', PREPARE);
  await Promise.race([startDaemons(namespaces), namespaces.failure]);
  return { namespaces, folder };
}

async function fillFolder(workspace: Workspace, folder: string, podgateArchive: string) {
  await gatherPrograms(workspace, join(folder, 'bin'));
  await packBusybox(workspace, join(folder, 'bin', 'busybox'), join(folder, 'busybox.tar'));
  copyFileSync(podgateArchive, join(folder, 'podgate.tar'));
  for (const [path, text] of Object.entries(filesFor(folder))) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  await workspace.run('chown', ['--recursive', `${hostId}:${hostId}`, folder]);
  chmodSync(workspace.path(), 0o711);
}

async function startDaemons(namespaces: Namespaces) {
  const start = (...names: string[]) => names.forEach((name) => namespaces.start(name, flags[name]));
  const untilPasses = async (...command: string[]) => {
    let lastError: unknown;
    const passes = () =>
      namespaces.run(...command).then(
        () => true,
        (error) => void (lastError = error),
      );
    await until(passes, `"${command.join(' ')}" to pass`, 180_000).catch((error) => {
      throw new Error(`${error.message}. ${describeError(lastError)}`);
    });
  };

  start('etcd', 'containerd', 'kube-apiserver');
  await untilPasses('ctr', 'version');
  const importImage = ['ctr', '--namespace=k8s.io', 'images', 'import'];
  await namespaces.run(...importImage, 'busybox.tar');
  await namespaces.run(...importImage, `--base-name=${registry}/podgate`, 'podgate.tar');
  await untilPasses('kubectl', 'get', '--raw=/readyz');

  start('kube-scheduler', 'kube-controller-manager', 'kubelet');
  await untilPasses('kubectl', 'wait', '--for=condition=Ready', `node/${nodeName}`);
  await untilPasses('kubectl', 'get', 'serviceaccount/default', 'configmap/kube-root-ca.crt');
}
