import { expect, onTestFinished } from 'vitest';
import { addNode, nodePath, type NodeOptions } from '../../deploy/sandbox/nodes.ts';
import { buildPod, type PodOptions } from '../../deploy/sandbox/pods.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { isGated, until, type Cluster, type Team } from './cluster.ts';
import { statusOf, warningsFor } from './observer.ts';

export const [gpu, block, rack] = ['nvidia.com/gpu', 'example.com/block', 'example.com/rack'];
export const stampOf = ({ metadata }) => metadata.annotations?.['podgate.dev/node'];

/** A team whose queue has `placement`, and the nodes of one test. Its pods and nodes go when the test ends. */
export async function poolIn(cluster: Cluster, queue = {}) {
  const pool = new Pool(cluster, await cluster.team({ placement: true, ...queue }));
  onTestFinished(async ({ task }) => {
    if (task.result.state === 'fail') console.error(await pool.describe());
    await pool.team.clear();
    await cluster.client.delete(nodePath());
  });
  return pool;
}

export class Pool {
  constructor(
    private cluster: Cluster,
    readonly team: Team,
  ) {}

  /** Where each pod is, and why the others wait. */
  async describe() {
    const pods = (await this.team.list()).map(
      (pod) => `${pod.metadata.name}: ${isGated(pod) ? 'gated' : `stamp ${stampOf(pod)}, node ${pod.spec.nodeName}`}`,
    );
    return [...pods, ...(await this.#line()).map(({ reason, figures }) => `${reason}: ${figures}`)].join('\n');
  }

  async #line() {
    return (await statusOf(this.cluster)).queues.find(({ name }) => name === this.team.name).line;
  }

  /** Nodes have 8 GPUs unless `capacity` says otherwise. */
  async add(names: string[], options: NodeOptions = {}) {
    for (const name of names) await addNode(this.cluster.client, name, options);
  }

  addRack(blockName: string, rackName: string, names: string[]) {
    return this.add(names, { labels: { [block]: blockName, [rack]: rackName } });
  }

  edit(node: string, patch: object) {
    return this.cluster.client.mergePatch(nodePath(node), patch);
  }

  remove(node: string) {
    return this.cluster.client.delete(nodePath(node));
  }

  submit(name: string, gpus: number, options: PodOptions = {}) {
    return this.team.submit(name, { requests: { [gpu]: gpus }, ...options });
  }

  /** Submits a group of pods of 8 GPUs, and gives their names. */
  async gang(group: string, groupSize: number, options: PodOptions = {}) {
    const names = numbered(group, groupSize);
    for (const name of names) await this.submit(name, 8, { group, groupSize, ...options });
    return names;
  }

  /** A DaemonSet whose pods take this much CPU on each node with the label `agent`. It is deleted when the test ends. */
  async addDaemonSet(cpu: string) {
    const [labels, path] = [{ app: 'agent' }, resourcePath('apps/v1/daemonsets', { namespace: this.team.name })];
    const { spec } = buildPod('', {
      requests: { cpu },
      spec: { restartPolicy: 'Always', nodeSelector: { agent: 'yes' }, terminationGracePeriodSeconds: 0 },
    });
    await this.cluster.client.create(path, {
      metadata: { name: 'agent' },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    });
    onTestFinished(() => this.cluster.client.delete(path));
  }

  /** An unmanaged pod on this node. */
  occupy(name: string, nodeName: string, gpus: number, options: PodOptions = {}) {
    return this.submit(name, gpus, { queue: undefined, spec: { nodeName }, ...options });
  }

  /**
   * Returns once podgate has seen the nodes and unmanaged pods so far. Each kind has a watch of its own, in order, and
   * only after both markers does podgate know of a node that is full.
   */
  async settle() {
    const name = `marker-${++markers}`;
    const taints = [{ key: 'marker', effect: 'NoSchedule' }];
    const spec = { nodeSelector: { marker: name }, tolerations: [{ key: 'marker', operator: 'Exists' }] };
    await this.add([name], { labels: { marker: name }, taints, capacity: { [gpu]: '0', pods: '1' } });
    await this.occupy(name, name, 0);
    const warnings = () => warningsFor(this.cluster, this.team, { spec });
    await until(async () => (await warnings()).includes('BlockedByServices'), 'podgate to see the markers');
    await this.remove(name);
    await this.team.delete(name);
  }

  /** Waits until kube-scheduler has bound these pods, checks that each is where it was stamped, and gives the nodes. */
  async nodesOf(names: string[]) {
    const pods = await until(
      async () => {
        const bound = (await this.team.list()).filter(({ spec }) => spec.nodeName);
        const found = names.map((name) => bound.find(({ metadata }) => metadata.name === name));
        return found.every(Boolean) && found;
      },
      `the binding of ${names.join(', ')}`,
    );
    const nodes = pods.map(({ spec }) => spec.nodeName);
    expect(pods.map(stampOf)).toEqual(nodes);
    return nodes;
  }

  /** Waits until the status gives a reason that matches for these pods, and checks that they have the gate. */
  async untilWaiting(names: string[], reason: RegExp) {
    const groupId = await this.team.groupId(names[0]);
    const said = async () => {
      const entry = (await this.#line()).find((entry) => entry.groupId === groupId);
      return `${entry?.reason}: ${entry?.figures}`;
    };
    await expect.poll(said, { timeout: 60_000 }).toMatch(reason);
    for (const name of names) expect(isGated(await this.team.get(name))).toBe(true);
  }
}

let markers = 0;

export const numbered = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}-${index}`);
