import { buildPod, groupId, isGated, setPhase, type PodOptions } from '../../deploy/sandbox/pods.ts';
import { until } from '../../deploy/sandbox/until.ts';
import type { Pod } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { resourcePath } from '../../server/kube/paths.ts';

/** A namespace and a queue of the same name. Its methods take the names of pods. */
export class Team {
  constructor(
    readonly client: KubeClient,
    readonly name: string,
  ) {}

  path(name?: string, subresource?: string) {
    return resourcePath('v1/pods', { namespace: this.name, name, subresource });
  }

  /** A pod of one CPU in this team's queue. `queue: undefined` makes it unmanaged. */
  pod(name: string, options: PodOptions = {}) {
    return buildPod(name, { queue: this.name, ...options });
  }

  /** Creates a pod and returns it as it was stored. */
  submit(name: string, options: PodOptions = {}) {
    return this.create(this.pod(name, options));
  }

  create(pod: Pod) {
    return this.client.create<Pod>(this.path(), pod);
  }

  get(name: string) {
    return this.client.get<Pod>(this.path(name));
  }

  list() {
    return this.client.list<Pod>(this.path());
  }

  async isGated(name: string) {
    return isGated(await this.get(name));
  }

  async groupId(name: string) {
    return groupId(await this.get(name));
  }

  /** The sorted names of the pods that have the gate. */
  async gated() {
    return namesOf((await this.list()).filter(isGated));
  }

  /** The sorted names of the pods that lack the gate, finished or not. */
  async released() {
    return namesOf((await this.list()).filter((pod) => !isGated(pod)));
  }

  async untilReleased(...names: string[]) {
    await until(
      async () => {
        const released = await this.released();
        return names.every((name) => released.includes(name));
      },
      `the release of ${names.join(', ')} in ${this.name}`,
    );
  }

  /** Puts a released pod on a node, as a scheduler would. With no kubelet there, deleting it leaves it terminating. */
  async bind(name: string, node = 'absent') {
    await this.client.create(this.path(name, 'binding'), { metadata: { name }, target: { kind: 'Node', name: node } });
    // A deletion starts from the API server's cache, and gives no grace period to a pod that has no node there.
    await until(async () => (await this.client.get<Pod>(this.path(name), { resourceVersion: '0' })).spec?.nodeName);
  }

  async run(name: string) {
    return setPhase(this.client, await this.get(name), 'Running');
  }

  async finish(name: string) {
    return setPhase(this.client, await this.get(name), 'Succeeded');
  }

  async fail(name: string) {
    return setPhase(this.client, await this.get(name), 'Failed');
  }

  /** The pod is gone at once, unless it is bound and given a grace period. */
  delete(name: string, gracePeriodSeconds = 0) {
    return this.client.delete(this.path(name), { gracePeriodSeconds });
  }

  /** Deletes every pod at once. */
  clear() {
    return this.client.delete(this.path(), { gracePeriodSeconds: 0 });
  }
}

const namesOf = (pods: Pod[]) => pods.map(({ metadata }) => metadata?.name ?? '').sort();
