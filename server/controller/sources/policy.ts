import pLimit from 'p-limit';
import { policyTextOf } from '../../../policies/config/parse.ts';
import type { Policy } from '../../../policies/config/policy.ts';
import { orRefusal, Refusal } from '../../../policies/errors.ts';
import { POLICY_CONFIGMAP, POLICY_FILE } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { messageOf } from '../../kube/errors.ts';
import { named, resourcePath } from '../../kube/paths.ts';
import { Watcher } from '../../kube/watcher.ts';
import type { Context } from '../context.ts';
import { PolicyReader } from './policy-reader.ts';
import type { Outcome, PolicyTask } from './policy-tasks.ts';

/** Follows the policy ConfigMap. While that is missing or wrong, the last good policy stays in force. */
export class PolicySource {
  readonly watcher: Watcher<ConfigMap>;
  /** The text of the policy in force. */
  text: string | undefined;
  /** Why the ConfigMap is not what is in force. */
  problem: string | undefined = `ConfigMap ${POLICY_CONFIGMAP} does not exist`;
  readonly reader = new PolicyReader();
  readonly #inOrder = pLimit(1);
  #readItself = false;
  #copy: string | undefined;

  constructor(
    private readonly context: Context,
    private readonly changed: (policy: Policy | undefined) => void,
  ) {
    this.watcher = new Watcher<ConfigMap>({
      ...context,
      path: resourcePath('v1/configmaps', { namespace: context.namespace }),
      query: named(POLICY_CONFIGMAP),
      onPut: (configMap) => this.#follow(configMap),
      onRemove: () => this.#follow(undefined),
    });
  }

  /** Resolves once all that the watches have shown so far is in force, or refused. A long policy takes seconds. */
  async settled(): Promise<void> {
    await this.#inOrder(() => undefined);
  }

  /** A replica that has never seen a good policy takes the copy that a leader kept in the status. */
  offerCopy(status: ConfigMap): void {
    const copy = status.data?.[POLICY_FILE];
    if (this.#readItself || copy === this.#copy) return;
    this.#copy = copy;
    void this.#inOrder(async () => {
      if (!this.#readItself && copy === this.#copy) await this.#adopt(status, 'the status');
    });
  }

  #follow(configMap: ConfigMap | undefined): void {
    const absent = `ConfigMap ${POLICY_CONFIGMAP} does not exist`;
    void this.#inOrder(async () => this.#report(configMap ? await this.#read(configMap) : absent));
  }

  async #read(configMap: ConfigMap): Promise<string | undefined> {
    const problem = await this.#adopt(configMap, POLICY_CONFIGMAP);
    if (problem !== undefined) return problem;
    this.#readItself = true;
    // No review sees an edit that is made while podgate is down.
    const { unreadKeys: keys = [] } = await this.#run({ kind: 'findUnread', configMap });
    if (keys.length > 0) this.context.log.warn({ keys }, `Ignoring a policy under another key than ${POLICY_FILE}`);
    return undefined;
  }

  /** A thread can fail for want of memory, which must not end the replica. */
  #run(task: PolicyTask): Promise<Outcome> {
    return this.reader.run(task).catch((error: unknown) => ({
      refusal: { code: 'InvalidPolicy', detail: `The policy could not be read: ${messageOf(error)}` },
    }));
  }

  /** Returns why the policy cannot be put in force, if it cannot. */
  async #adopt(configMap: ConfigMap, from: string): Promise<string | undefined> {
    const text = orRefusal(() => policyTextOf(configMap));
    if (text instanceof Refusal) return text.detail;
    if (text === this.text) return undefined;
    const { policy, refusal } = await this.#run({ kind: 'parse', text });
    if (!policy) return refusal?.detail;
    this.text = text;
    this.context.log.level = policy.logLevel;
    this.context.log.info({ from, queues: policy.queues.size }, 'Policy in force');
    this.changed(policy);
    return undefined;
  }

  #report(problem: string | undefined): void {
    if (problem && problem !== this.problem) this.context.log.warn({ problem }, 'Keeping the last good policy, if any');
    this.problem = problem;
    this.changed(undefined);
  }
}
