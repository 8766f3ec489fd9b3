import { setTimeout as sleep } from 'node:timers/promises';
import type { Surroundings } from '../../policies/admission/surroundings.ts';
import type { AdmissionRequest, UserInfo } from '../../policies/admission/review.ts';
import { claimedOwner, nameOf, speaksFor, stampCarriesOver, stampOf } from '../../policies/admission/users.ts';
import type { Owner } from '../../policies/admission/users.ts';
import { queueFor, type QueuePolicy } from '../../policies/config/policy.ts';
import { QUEUE, USER } from '../../policies/keys.ts';
import type { KubeObject, Pod } from '../../policies/kubernetes.ts';
import { controllerOf } from '../../policies/pods/identity.ts';
import type { Context } from '../controller/context.ts';
import type { Page } from '../kube/client.ts';
import { resourcesIn, type ApiResource } from '../kube/discovery.ts';
import { hasCode } from '../kube/errors.ts';
import { isApiVersion, named, resourcePath } from '../kube/paths.ts';
import { OutageReporter } from '../kube/retry.ts';
import { RecentReplies } from './recent-replies.ts';
import { isAllowed } from './rights.ts';
import { pick } from '../../policies/pods/selector.ts';

type Place = Pick<Surroundings, 'namespace' | 'view'>;

/** A kind's controller has one of these in every namespace. Neither of the roles `edit` and `admin` has any. */
const CONTROLLER_RIGHTS = [
  { verb: 'update', subresource: 'status' },
  { verb: 'patch', subresource: 'status' },
  { verb: 'update', subresource: 'finalizers' },
];
/** For all the questions about one object together. The shortest review that asks has 5 s. */
const PATIENCE_MS = 3000;
const RETRY_MS = 100;
/** Tenants write owner references, so a chain can be a ring. */
const LONGEST_CHAIN = 3;
const UNREAD = Symbol('unread');

const isReadable = ({ apiVersion, name }: Owner): boolean => isApiVersion(apiVersion) && /^\w/.test(name);

/** Finds out whose a new pod or workload is. */
export class Users {
  readonly #resources = new RecentReplies<ApiResource[]>();
  readonly #controllers = new RecentReplies<boolean>();
  readonly #workloads = new RecentReplies<string | undefined>();
  readonly #pods = new RecentReplies<Pod | undefined>();
  readonly #outage: OutageReporter;

  constructor(private readonly context: Context) {
    this.#outage = new OutageReporter(context.log, "find the users of pods' owners");
  }

  /** Nothing, if its owner could not be read. A pod then gets its workload's user at its release. */
  async of(request: AdmissionRequest<KubeObject>, queue: string, place: Place): Promise<string | undefined> {
    const inherited = await this.inherited(request, queue, place);
    return inherited === UNREAD ? undefined : (inherited ?? nameOf(request.userInfo ?? {}));
  }

  /** Its owner's user, if the sender may act for that owner. A failure to find out refuses no work. */
  async inherited(
    request: AdmissionRequest<KubeObject>,
    queue: string,
    place: Place,
  ): Promise<string | undefined | typeof UNREAD> {
    const { object, userInfo: sender = {} } = request;
    const owner = claimedOwner(object.metadata);
    if (!owner || !sender.username || !isReadable(owner)) return undefined;
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const ask = (): Promise<string | undefined> =>
      owner.apiVersion === 'v1' && owner.kind === 'Pod'
        ? this.#ofPod(owner, sender, queue, place, signal)
        : this.#ofWorkload(owner, sender, place.namespace.name, signal);
    try {
      const inherited = await ask().catch(() => sleep(RETRY_MS).then(ask));
      this.#outage.succeeded();
      return inherited;
    } catch (error) {
      const failedAt = performance.now();
      this.#outage.failed(error, () => performance.now() < failedAt + 10 * PATIENCE_MS);
      return UNREAD;
    }
  }

  /** Anyone may write that a DaemonSet owns a pod, so it is the sender that counts. */
  async isDaemonSetController({ object, userInfo = {} }: AdmissionRequest<KubeObject>): Promise<boolean> {
    if (controllerOf(object.metadata ?? {})?.kind !== 'DaemonSet') return false;
    return this.#controls(userInfo, 'apps/v1', 'daemonsets', AbortSignal.timeout(PATIENCE_MS));
  }

  async #ofPod(
    { name, uid }: Owner,
    sender: UserInfo,
    queue: string,
    { namespace, view: { policy } }: Place,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const pod = await this.#pods.to([namespace.name, name, uid], async () => {
      const path = resourcePath('v1/pods', { namespace: namespace.name });
      const { items } = await this.context.client.get<Page<Pod>>(path, named(name), { signal });
      const found = items.find(({ metadata }) => metadata?.uid === uid);
      return found && essentialsOf(found);
    });
    // Nothing guards the stamp on a pod that is not managed.
    const from = pod?.metadata?.labels?.[QUEUE];
    const policyOf = (one: string): QueuePolicy | undefined => policy && queueFor(policy, namespace, one);
    if (!pod || from === undefined || !stampCarriesOver(policyOf(from), policyOf(queue))) return undefined;
    const mayAct = speaksFor(sender, pod) || (await this.#controls(sender, 'v1', 'pods', signal));
    return mayAct ? stampOf(pod.metadata) : undefined;
  }

  async #ofWorkload(
    owner: Owner,
    sender: UserInfo,
    namespace: string,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const resource = await this.#resourceOf(owner, signal);
    if (resource === undefined || !(await this.#controls(sender, owner.apiVersion, resource, signal))) return undefined;
    return this.#stampAbove(owner, namespace, signal, LONGEST_CHAIN);
  }

  async #resourceOf({ apiVersion, kind }: Owner, signal: AbortSignal): Promise<string | undefined> {
    const resources = await this.#resources.to([apiVersion], () =>
      resourcesIn(this.context.client, apiVersion, { signal }),
    );
    return resources.find((one) => one.kind === kind)?.name;
  }

  /** A workload has no stamp if its own owner could not be read when it was made. */
  async #stampAbove(owner: Owner, namespace: string, signal: AbortSignal, depth: number): Promise<string | undefined> {
    const { apiVersion, name, uid } = owner;
    const resource = isReadable(owner) ? await this.#resourceOf(owner, signal) : undefined;
    if (resource === undefined) return undefined;
    return this.#workloads.to([namespace, resource, name, uid, depth], async () => {
      const path = resourcePath(`${apiVersion}/${resource}`, { namespace, name });
      const found = await this.context.client.find<KubeObject>(path, { signal }).catch((error: unknown) => {
        // The chart lets podgate read only the kinds whose stamps it guards.
        if (!hasCode(error, 403)) throw error;
        return undefined;
      });
      if (found?.metadata?.uid !== uid) return undefined;
      const above = depth > 1 ? controllerOf(found.metadata) : undefined;
      return stampOf(found.metadata) ?? (above && this.#stampAbove(above, namespace, signal, depth - 1));
    });
  }

  /** Rights within a namespace do not count, since a tenant may have all of those. */
  #controls(sender: UserInfo, apiVersion: string, resource: string, signal: AbortSignal): Promise<boolean> {
    const { username: user, groups, extra } = sender;
    const group = apiVersion.includes('/') ? apiVersion.split('/')[0] : '';
    return this.#controllers.to([user, groups, extra, group, resource], async () => {
      for (const right of CONTROLLER_RIGHTS) {
        if (await isAllowed(this.context.client, sender, { group, resource, ...right }, { signal })) return true;
      }
      return false;
    });
  }
}

/** A whole pod can be large, and many are remembered. */
function essentialsOf({ metadata = {}, spec }: Pod): Pod {
  const { uid, namespace, labels, annotations } = metadata;
  return {
    metadata: { uid, namespace, labels: pick(labels, [QUEUE]), annotations: pick(annotations, [USER]) },
    spec: { containers: [], serviceAccountName: spec?.serviceAccountName },
  };
}
