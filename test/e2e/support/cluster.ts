import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { podgateNamespace } from '../../../deploy/sandbox/chart.ts';
import { Installation } from '../../../deploy/sandbox/installation.ts';
import { Workspace } from '../../../deploy/sandbox/workspace.ts';
import { connect } from '../../../server/kube/client.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { shellFor } from '../../support/transcript.ts';
import { readme } from './readme.ts';
import { Tenant } from './tenant.ts';

/** Connects a file to the cluster that main.ts started, and installs podgate as the README says unless it is there. */
export function useCluster() {
  const folder = process.env.PODGATE_E2E_NODE;
  if (!folder) throw new Error('These tests need the cluster that `make test-e2e` starts. Run them through that.');
  const cluster = new Cluster(folder);
  beforeAll(() => cluster.open());
  afterAll(() => cluster.workspace.close());
  return cluster;
}

class Cluster {
  readonly workspace = new Workspace();
  client;
  podgate: Installation;
  #shell;

  constructor(readonly folder: string) {}

  async open() {
    const kubeconfig = join(this.folder, 'kubeconfig');
    this.client = await connect({ kubeconfig });
    this.workspace.onClose(() => this.client.close());
    this.#shell = await shellFor(this.workspace, kubeconfig);
    symlinkSync(resolve('deploy'), this.workspace.path('deploy'));

    const deployment = resourcePath('apps/v1/deployments', { namespace: podgateNamespace, name: 'podgate' });
    if (!(await this.client.find(deployment))) {
      for (const command of readme.install) await this.sh(command).catch((error) => this.#report('default', error));
    }
    this.podgate = new Installation(this, { kubeconfig });
    await this.podgate.untilReviewing();
  }

  /** Runs a command with kubectl, helm and podgate at hand, and gives its output. A failure rejects. */
  async sh(command: string): Promise<string> {
    const { failed, output } = await this.#shell(command);
    if (failed) throw new Error(`"${command}" failed:\n${output}`);
    return output;
  }

  /** The pods of podgate's Deployment, including those that are terminating. */
  replicas() {
    const labelSelector = 'app.kubernetes.io/name=podgate';
    return this.client.list(resourcePath('v1/pods', { namespace: podgateNamespace }), { labelSelector });
  }

  /** A namespace for the present test. Its Jobs go when the test ends, and a failure first prints what happened. */
  async tenant(name: string) {
    const tenant = await Tenant.create(this.client, name, join(this.folder, 'tenants', name));
    onTestFinished(async ({ task }) => {
      if (task.result?.state === 'fail') await this.#report(name);
      await tenant.close();
    });
    return tenant;
  }

  /** A tenant with a queue of the same name, which is the policy's only one. */
  async team(name: string, queue: object) {
    await this.podgate.setPolicy(JSON.stringify({ version: 1, queues: { [name]: { namespaces: [name], ...queue } } }));
    return this.tenant(name);
  }

  /** Prints what helps to explain a failure, since the cluster is gone once the run ends. */
  async #report(namespace: string, error?: Error) {
    const events = 'kubectl get events --field-selector reason!=MissingClusterDNS --sort-by .metadata.resourceVersion';
    const commands = [
      'kubectl get jobs,pods --all-namespaces',
      `${events} --namespace ${namespace} | tail -n 40`,
      `${events} --namespace ${podgateNamespace} | tail -n 10`,
      `kubectl logs --namespace ${podgateNamespace} --selector app.kubernetes.io/name=podgate --tail 20`,
      `grep '^E' '${join(this.folder, 'kubelet.log')}' | tail -n 5`,
    ];
    for (const command of commands) console.error(`$ ${command}\n${(await this.#shell(command)).output}`);
    if (error) throw error;
  }
}
