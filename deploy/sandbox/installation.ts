import type { ConfigMap, Pod } from '../../policies/kubernetes.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { startBalancer } from './balancer.ts';
import { applyChart, podgateNamespace, type ChartOptions } from './chart.ts';
import type { ControlPlane } from './control-plane.ts';
import { describeError } from './errors.ts';
import { freePort, loopback } from './ports.ts';
import { Replica, type ReplicaOptions } from './replica.ts';
import { until } from './until.ts';

export interface InstallationOptions extends ChartOptions, Pick<ReplicaOptions, 'command'> {
  /** How many `podgate serve` processes to start. Default 1. */
  replicas?: number;
}

const configMaps = (name?: string): string => resourcePath('v1/configmaps', { namespace: podgateNamespace, name });

const policyConfigMap = (text: string): ConfigMap => ({
  metadata: { name: 'podgate-policy' },
  data: { 'policy.yaml': text },
});

/** The chart on a control plane, with local `podgate serve` processes in place of its Deployment's pods. */
export class Installation {
  /** Every replica that was started, including those that have ended. */
  readonly replicas: Replica[] = [];
  readonly #plane: ControlPlane;
  readonly #defaults: ReplicaOptions;

  /** The Service names localhost and a high port, which needs no root and no second loopback address. */
  static async start(plane: ControlPlane, options: InstallationOptions = {}): Promise<Installation> {
    const port = await freePort();
    await applyChart(plane, {
      ...options,
      values: { ...options.values, service: { externalName: 'localhost', port } },
    });
    const kubeconfig = await plane.kubeconfigFor(podgateNamespace, 'podgate');
    const installation = new Installation(plane, { kubeconfig, command: options.command });
    plane.workspace.onClose(await startBalancer(loopback, port, () => installation.ready.map(({ port }) => port)));
    await Promise.all(Array.from({ length: options.replicas ?? 1 }, () => installation.startReplica()));
    return installation;
  }

  constructor(plane: ControlPlane, defaults: ReplicaOptions) {
    this.#plane = plane;
    this.#defaults = defaults;
  }

  get ready(): Replica[] {
    return this.replicas.filter(({ ready }) => ready);
  }

  /** Starts a replica without waiting for it. */
  async launchReplica(options: Partial<ReplicaOptions> = {}): Promise<Replica> {
    const replica = await Replica.start(this.#plane.workspace, { ...this.#defaults, ...options });
    this.replicas.push(replica);
    return replica;
  }

  /** Starts a replica and waits until reviews get through. */
  async startReplica(options: Partial<ReplicaOptions> = {}): Promise<Replica> {
    const replica = await this.launchReplica(options);
    await replica.untilReady();
    await this.untilReviewing();
    return replica;
  }

  /** Ends every replica with this signal. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    for (const { process } of this.replicas) process.signal(signal);
    await Promise.all(this.replicas.map(({ process }) => process.exited));
  }

  /** Ends every replica, then starts as many as were running. */
  async restart(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    const length = this.replicas.filter(({ process }) => process.running).length;
    await this.stop(signal);
    await Promise.all(Array.from({ length }, () => this.startReplica()));
  }

  /** The API server learns of caBundle a moment after podgate is ready. Dry runs show when both webhooks answer. */
  async untilReviewing(): Promise<void> {
    const { client } = this.#plane;
    const pod: Pod = {
      metadata: { generateName: 'probe-', labels: { 'podgate.dev/queue': 'probe' } },
      spec: { containers: [{ name: 'main', image: 'example.test/probe' }] },
    };
    const denied = (error: unknown): boolean => describeError(error).includes('podgate.dev" denied the request');
    const mutates = (): Promise<boolean> =>
      client
        .create<Pod>(resourcePath('v1/pods', { namespace: 'default' }), pod, { dryRun: 'All' })
        .then(({ metadata }) => metadata?.annotations !== undefined, denied);
    const validates = (): Promise<boolean> =>
      client.create(configMaps(), policyConfigMap('not a policy'), { dryRun: 'All' }).then(() => false, denied);
    await until(async () => (await validates()) && (await mutates()), 'the API server to reach both webhooks');
  }

  /** Writes ConfigMap podgate-policy. Rejects with the API server's message if podgate refuses the text. */
  async writePolicy(text: string): Promise<void> {
    const { client } = this.#plane;
    if (await client.find(configMaps('podgate-policy'))) {
      await client.mergePatch(configMaps('podgate-policy'), policyConfigMap(text));
    } else {
      await client.create(configMaps(), policyConfigMap(text));
    }
  }

  async policyInForce(): Promise<string | undefined> {
    return (await this.#plane.client.find<ConfigMap>(configMaps('podgate-status')))?.data?.['policy.yaml'];
  }

  /** Writes the policy and waits until it is in force. */
  async setPolicy(text: string): Promise<void> {
    await this.writePolicy(text);
    await until(async () => (await this.policyInForce()) === text, 'the policy to be in force');
  }
}
