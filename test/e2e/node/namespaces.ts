import { readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../../../deploy/sandbox/child.ts';
import type { Workspace } from '../../../deploy/sandbox/workspace.ts';

/** The host's user and group that root inside stands for. It has no account, and may change nothing of the host's. */
export const hostId = 1_000_000;
/** Enough for the image's user, 65532, and for nobody, 65534. */
const ID_COUNT = 65_536;

/** Each kind but `user`, as a flag of unshare and nsenter, and as its name in /proc. */
const KINDS = { '--net': 'net', '--mount': 'mnt', '--pid': 'pid', '--uts': 'uts', '--ipc': 'ipc' };

/**
 * Process 1. It reports its pid from the host's /proc, before it covers that with its own. While it waits, the shell
 * also reaps the orphans that containerd's shims become.
 */
const INIT = 'read pid _ </proc/self/stat; mount -t proc proc /proc; echo "$pid"; sleep infinity & wait';

/**
 * New user, network, mount, pid, UTS and IPC namespaces. A kubelet rewrites the sysctls, cgroups and mounts that it can
 * reach, and from here it reaches none of the host's. There is no route out.
 *
 * When process 1 ends, the kernel ends every other process inside, and the mounts and interfaces go with them.
 */
export class Namespaces {
  /** Rejects when a daemon ends. */
  readonly failure: Promise<never>;
  readonly #workspace: Workspace;
  readonly #folder: string;
  readonly #init: number;
  readonly #holder: Child;
  #fail: (error: Error) => void;

  /** `folder` is the home of the commands inside, and its bin/ comes first on their PATH. */
  static async create(workspace: Workspace, folder: string) {
    try {
      // Only a process outside a user namespace can map a range of ids into it, so that one is made first.
      const owner = workspace.start('unshare', ['--user', 'sleep', 'infinity']);
      await owner.untilReady(() => isApart(owner.pid, 'user'));
      for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${owner.pid}/${map}`, `0 ${hostId} ${ID_COUNT}\n`);

      let init: number;
      const unshare = ['unshare', ...Object.keys(KINDS), '--fork', 'sh', '-ec', INIT];
      const holder = workspace.start('nsenter', [`--target=${owner.pid}`, '--user', ...unshare], {
        env: environment(folder),
        onLine: (line, stream) => stream === 'stdout' && (init = Number(line)),
      });
      await holder.untilReady(() => init > 0);
      await owner.kill();
      return new Namespaces(workspace, folder, init, holder);
    } catch (error) {
      const needs = "root, util-linux's unshare and nsenter, and a kernel or container that allows user namespaces";
      throw new Error(`Could not make the node's namespaces. That needs ${needs}`, { cause: error });
    }
  }

  private constructor(workspace: Workspace, folder: string, init: number, holder: Child) {
    this.#workspace = workspace;
    this.#folder = folder;
    this.#init = init;
    this.#holder = holder;
    this.failure = new Promise((_, reject) => (this.#fail = reject));
    this.failure.catch(() => undefined);
    // The holder ends only once the kernel has emptied the namespace, so nothing writes to the folder as it is removed.
    workspace.onClose(async () => {
      if (holder.running) process.kill(init, 'SIGKILL');
      await holder.exited;
    });
  }

  /** The arguments of nsenter for a process that joins the network, and otherwise stays as it is. */
  get networkOnly() {
    return [`--target=${this.#init}`, '--net'];
  }

  /** Runs a command to its end, as root inside. */
  run(...command: string[]) {
    return this.#workspace.run('nsenter', this.#enter(command), { env: environment(this.#folder) });
  }

  /** Starts a daemon, which logs to NAME.log in the folder and ends with process 1. */
  start(name: string, args: string[]) {
    const logFile = join(this.#folder, `${name}.log`);
    const daemon = new Child('nsenter', this.#enter([name, ...args]), { env: environment(this.#folder), logFile });
    void daemon.exited.then(() => this.#fail(daemon.failure(`ran ${name}, which ended`)));
  }

  #enter(command: string[]) {
    const isIsolated = ['user', ...Object.values(KINDS)].every((kind) => isApart(this.#init, kind));
    if (!this.#holder.running || !isIsolated) throw new Error(`The namespaces are gone, so ${command[0]} was not run.`);
    return [`--target=${this.#init}`, '--user', ...Object.keys(KINDS), 'env', `--chdir=${this.#folder}`, ...command];
  }
}

const environment = (folder: string) => ({
  HOME: folder,
  KUBECONFIG: join(folder, 'kubeconfig'),
  PATH: `${join(folder, 'bin')}:/usr/sbin:/usr/bin:/sbin:/bin`,
});

/** Whether a process is in another namespace of this kind than ours. One that has ended is not. */
function isApart(pid: number, kind: string) {
  try {
    return readlinkSync(`/proc/${pid}/ns/${kind}`) !== readlinkSync(`/proc/self/ns/${kind}`);
  } catch {
    return false;
  }
}
