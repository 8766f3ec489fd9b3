import pLimit from 'p-limit';
import { afterAll, beforeAll, beforeEach, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { readAudit } from '../../deploy/sandbox/audit.ts';
import { podgateNamespace } from '../../deploy/sandbox/chart.ts';
import { startControlPlane, type ControlPlane, type ControlPlaneOptions } from '../../deploy/sandbox/control-plane.ts';
import { Installation, type InstallationOptions } from '../../deploy/sandbox/installation.ts';
import { startKubelet, type Kubelet, type KubeletOptions } from '../../deploy/sandbox/kubelet.ts';
import { addRoomyNode } from '../../deploy/sandbox/nodes.ts';
import { kubernetes, kubeVersion } from '../../deploy/sandbox/programs/catalog.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { ApiError } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { borrowControlPlane } from './shared-api-server.ts';
import { Team } from './team.ts';

export { buildPod, groupId, isGated } from '../../deploy/sandbox/pods.ts';
export { until } from '../../deploy/sandbox/until.ts';
export { podgateNamespace, Team };

/** 34 for Kubernetes 1.34. */
export const minorVersion = Number(kubeVersion().split('.')[1]);

export interface ClusterOptions extends ControlPlaneOptions, InstallationOptions {
  kubelet?: boolean | KubeletOptions;
  /** Whether it may take over an API server that earlier files have used. */
  shared?: boolean;
}

type Fields = Record<string, unknown>;

/**
 * An empty control plane, the chart and a podgate for the calling file or `describe` block.
 *
 *     const cluster = useCluster();
 *     test('a pod waits for quota', async () => {
 *       const team = await cluster.team({ quota: { cpu: 1 } });
 *       await team.submit('first');
 *       await team.submit('second');
 *       await team.untilReleased('first');
 *       await team.finish('first');
 *       await team.untilReleased('second');
 *     });
 */
export function useCluster(options: ClusterOptions = {}) {
  const cluster = new Cluster();
  beforeAll(() => cluster.start({ shared: true, ...options }));
  afterAll(() => cluster.stop());
  beforeEach(({ onTestFailed, onTestFinished }) => {
    onTestFinished(() => void (cluster.isUsed = true));
    onTestFailed(() => {
      for (const { process, logs } of cluster.podgate.replicas.slice(-3)) {
        console.error(
          [`podgate ${process.pid}:`, ...logs.slice(-20).map((record) => JSON.stringify(record))].join('\n'),
        );
      }
    });
  });
  return cluster;
}

const hasYetToRun = (task) => (task.tasks ? task.tasks.some(hasYetToRun) : task.mode === 'run' && !task.result);

export class Cluster {
  plane!: ControlPlane;
  podgate!: Installation;
  /** Needs the option `kubelet`. */
  kubelet!: Kubelet;
  /** Whether a test has run on it. */
  isUsed = false;
  #options: ClusterOptions = {};
  #setUps = new Set<() => unknown>();
  #workspace?: Workspace;
  #queues = new Map<string, Fields>();
  #settings: Fields = {};
  #namespaces = 0;
  /** Tests that run side by side edit the policy in turn. */
  #inTurn = pLimit(1);

  async start(options: ClusterOptions = {}) {
    this.#options = options;
    this.#workspace = new Workspace();
    this.plane = await (options.shared ? borrowControlPlane : startControlPlane)(this.#workspace, options);
    if (options.kubelet) {
      await addRoomyNode(this.client);
      this.kubelet = await startKubelet(this.plane, options.kubelet === true ? {} : options.kubelet);
    }
    this.podgate = await Installation.start(this.plane, options);
  }

  async stop() {
    await this.#workspace?.close();
  }

  /** A `beforeAll` that is repeated if the cluster is renewed. */
  setUp(work: () => unknown) {
    beforeAll(async () => {
      this.#setUps.add(work);
      await work();
      return () => void this.#setUps.delete(work);
    });
  }

  /** For a test that needs a cluster on which no other has run. */
  async renew() {
    if (!this.isUsed) return;
    await this.stop();
    [this.isUsed, this.#queues, this.#settings] = [false, new Map(), {}];
    await this.start(this.#options);
    for (const work of this.#setUps) await work();
  }

  /** For a test that leaves the cluster unfit for others, as when it stops podgate. */
  renewAfterwards() {
    onTestFinished(async ({ task }) => {
      this.isUsed = true;
      if (hasYetToRun(task.file)) await this.renew();
    }, 180_000);
  }

  /** An administrator's client. */
  get client() {
    return this.plane.client;
  }

  /** A fresh namespace, with no queue. */
  async namespace(labels: Record<string, string> = {}) {
    const name = `team-${++this.#namespaces}`;
    await this.client.create(resourcePath('v1/namespaces'), { metadata: { name, labels } });
    return new Team(this.client, name);
  }

  /** A fresh namespace and a queue for it, in force on return. */
  async team(queue: Fields = {}, labels: Record<string, string> = {}) {
    const team = await this.namespace(labels);
    await this.setQueue(team.name, { namespaces: [team.name], ...queue });
    return team;
  }

  /** Adds a queue or replaces some of its fields. `undefined` removes a field. */
  setQueue(name: string, fields: Fields) {
    this.#queues.set(name, { ...this.#queues.get(name), ...fields });
    return this.setPolicy(this.policyText());
  }

  /** Replaces the policy's top-level settings, such as `replacementGrace`, and keeps its queues. */
  setSettings(settings: Fields) {
    this.#settings = settings;
    return this.setPolicy(this.policyText());
  }

  /** The policy that `team`, `setQueue` and `setSettings` have built. */
  policyText() {
    return stringify({ version: 1, queues: this.#queues, ...this.#settings });
  }

  /** Puts this exact text in force, until the next `team`, `setQueue` or `setSettings`. */
  setPolicy(text: string) {
    return this.#inTurn(() => this.podgate.setPolicy(text));
  }

  kubectl(...args: string[]) {
    return this.plane.run(kubernetes('kubectl', this.plane.version), args);
  }

  /** Every request that podgate has made. Needs `audit: true`. */
  async requests() {
    const account = `system:serviceaccount:${podgateNamespace}:podgate`;
    return (await readAudit(this.plane.apiServer.workspace)).filter(({ user }) => user.username === account);
  }

  /** The warnings and errors in the logs of all replicas, past and present. */
  problems() {
    return this.podgate.replicas.flatMap((replica) => replica.problems());
  }
}

/** The API server's whole message for a request that must be refused. */
export async function refusalOf(request: Promise<unknown>) {
  try {
    await request;
  } catch (error) {
    if (error instanceof ApiError && error.status?.message) return error.status.message;
    throw error;
  }
  throw new Error('The request was accepted.');
}
