import { parsePolicy } from '../../policies/config/parse.ts';
import { closesNodes, places, type Policy } from '../../policies/config/policy.ts';
import { ANSWERS_CONFIGMAP, POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { type Status, describeExcess } from '../../policies/published/status.ts';
import { OTHERS } from '../../policies/published/usage.ts';
import { delayOfAnswers, describeDelay, type Delay } from '../commands/cluster/leader.ts';
import { statusIn } from '../commands/cluster/status-source.ts';
import type { Context } from '../../server/controller/context.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { messageOf } from '../../server/kube/errors.ts';
import { named, resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { answeringFrom } from './answers.ts';
import type { Evictions, Overview, QueueRow, WindowRow } from './browser/view.ts';
import { evictionsOf } from './evictions.ts';
import { Freshness } from './freshness.ts';
import { History } from './history.ts';
import { Latest } from './latest.ts';
import { NodeWatch } from './node-watch.ts';
import { PodWatch } from './pods.ts';
import { nodeMapOf, type NodeChoices } from './racks.ts';
import { renamesIn, type NameNow } from './renames.ts';
import { subtreeOf, totalsOf, treeOf, withAncestors, withBudgets } from './tree.ts';
import { UseReader } from './use.ts';
import { Work, type Filter } from './work.ts';
import { doubtsOfCalendar } from '../../policies/published/calendar.ts';
import { RunReader } from './runs.ts';
import { withEnded } from './windows.ts';
import { omissionsOf } from '../work/status.ts';

/** What the viewer has chosen on the page. */
export interface Choices extends Omit<Filter, 'queues'>, NodeChoices {
  queue: string;
  workload: string;
  memberPage: number;
  runPage: number;
  useDays: number | undefined;
  useResource: string;
  by: 'queue' | 'user';
}

/** A tenant may read the Lease, but not watch it. */
const LEASE_POLL_MS = 1000;
const NO_STATUS: Status = { version: 1, queues: [] };

const drawsNodes = (policy: Policy): boolean => places(policy) || closesNodes(policy);

const strayNotice = (pods: number): string =>
  `${pods} ${pods === 1 ? 'pod belongs' : 'pods belong'} to no queue of the policy, and no quota counts ${pods === 1 ? 'it' : 'them'}. ` +
  "Put the queue back, or add its name to another queue's aliases.";

/** All that the page shows, kept current by watches. It only ever reads the cluster. */
export class Feed {
  readonly #startedAt = Date.now();
  readonly #history = new History();
  readonly #freshness = new Freshness();
  /** In order of first sight. No name leaves, so that no colour moves. */
  readonly #coloured = { queue: new Set<string>(), user: new Set<string>() };
  readonly #use: UseReader;
  readonly #runs: RunReader;
  #windows: WindowRow[] = [];
  #status = NO_STATUS;
  #queues: QueueRow[] = [];
  #policy: { text: string; parsed: Policy; nameNow: NameNow } | undefined;
  #notice: string | undefined;
  #delay: Delay = { isDown: false, ms: 0 };
  #answers: ConfigMap | 'forbidden' | undefined;
  #pods: PodWatch | undefined;
  /** Only a viewer of all namespaces has one, since the nodes would otherwise look emptier than they are. */
  #nodes: NodeWatch | undefined;
  #scope = '';
  readonly #answering = new Latest(() => answeringFrom(this.#answers, this.home));
  readonly #work = new Latest(() => this.#join());
  #interrupted = false;

  constructor(
    private readonly client: KubeClient,
    private readonly home: string,
  ) {
    this.#use = new UseReader(client, home);
    this.#runs = new RunReader(client, home);
  }

  /** With no `only`, it lists every namespace if the user may, and else the context's. */
  async start(only: string | undefined): Promise<void> {
    const { client, home } = this;
    const freshness = this.#freshness;
    const context = (): Context => ({ client, namespace: home, ...freshness.reporting() });
    const watchOf = (name: string, read: (configMap: ConfigMap | undefined) => void): Watcher<ConfigMap> =>
      new Watcher<ConfigMap>({
        ...context(),
        path: resourcePath('v1/configmaps', { namespace: home }),
        query: named(name),
        onPut: read,
        onRemove: () => read(undefined),
      });
    const follow = async (namespace: string | undefined): Promise<boolean> => {
      const pods = new PodWatch(context, namespace, () => this.#work.touch());
      if (await freshness.startIfAllowed([pods.watcher])) this.#pods = pods;
      return this.#pods !== undefined;
    };
    this.#read(undefined);
    await freshness.start([watchOf(STATUS_CONFIGMAP, (configMap) => this.#read(configMap))]);
    setInterval(() => this.#checkFreshness(), 500).unref();
    const answers = watchOf(ANSWERS_CONFIGMAP, (configMap) => {
      this.#answers = configMap;
      this.#answering.touch();
    });
    if (!(await freshness.startIfAllowed([answers]))) this.#answers = 'forbidden';
    await Promise.all([this.#followLease(), this.#use.follow(), this.#runs.read()]);
    const namespace = only ?? client.namespace;
    if (only === undefined && (await follow(undefined))) {
      this.#scope = 'in all namespaces';
      this.#nodes = new NodeWatch(context, freshness);
      this.#followPlacement();
    } else if (await follow(namespace)) this.#scope = `in namespace ${namespace}`;
    else this.#scope = `are hidden: you may not list pods in namespace ${namespace}. Name yours with --namespace.`;
    await this.#pods?.workloads.start();
  }

  overview(choices: Choices): Overview {
    const work = this.#currentWork();
    const { queue, search, workload } = choices;
    const queues = queue ? subtreeOf(this.#queues, queue) : undefined;
    const { foundIn, ...lists } = work.list({ ...choices, queues }, this.#queues);
    const { by, useResource: resource, useDays: range } = choices;
    const use = this.#use.byDay({ queues, by, resource, range, nameNow: this.#policy?.nameNow });
    for (const { name } of 'series' in use ? use.series : []) if (name !== OTHERS) this.#coloured[by].add(name);
    const delay = describeDelay(this.#delay).join().replace(/^no /, 'No ');
    const { isDown } = this.#delay;
    this.#checkFreshness();
    return {
      now: Date.now(),
      startedAt: this.#startedAt,
      readAt: this.#freshness.readAt,
      cluster: this.client.server,
      scope: this.#scope,
      queues: withBudgets(this.#queues, this.#status, Date.now()),
      history: this.#history.of(queue),
      outage: this.#freshness.outage ?? (this.#interrupted ? 'The API server does not answer.' : undefined),
      noLeader: isDown ? delay : undefined,
      notice: [!isDown && delay, this.#notice, this.#answering.get().notice].filter(Boolean).join(' ') || undefined,
      ...lists,
      totals: totalsOf(this.#queues, this.#status),
      foundQueues: foundIn && withAncestors(this.#queues, foundIn),
      workload: workload ? work.viewOf(workload, search, choices.memberPage) : undefined,
      nodes: this.#nodeMap(work, choices),
      use,
      windows: this.#windows,
      runs: this.#runs.list({ ...choices, queues }),
      coloured: { queue: [...this.#coloured.queue], user: [...this.#coloured.user] },
    };
  }

  evictions(id: string): Promise<Evictions> {
    return evictionsOf(this.client, id, this.#currentWork().podsOf(id));
  }

  #currentWork(): Work {
    if (this.#work.get().reader !== this.#answering.get().reader) this.#work.touch();
    return this.#work.get();
  }

  #join(): Work {
    const { records, workloads } = this.#pods ?? {};
    const known = { workloads: [...(workloads?.records.values() ?? [])], policy: this.#policy?.parsed };
    return new Work(records?.values() ?? [], this.#answering.get().reader, known);
  }

  #nodeMap(work: Work, choices: Choices): Overview['nodes'] {
    const policy = this.#policy?.parsed;
    if (!policy || !drawsNodes(policy)) return undefined;
    const seen = this.#nodes?.seen() ?? {
      note: 'Nodes are drawn only when the page shows the pods of all namespaces.',
    };
    if ('note' in seen) return seen;
    const unmanaged = [...seen.outsiders.values(), ...(this.#pods?.outsiders.values() ?? [])].flatMap(
      (pod) => pod ?? [],
    );
    return nodeMapOf({ nodes: seen.nodes, unmanaged, policy, status: this.#status, work }, choices);
  }

  #followPlacement(): void {
    this.#nodes?.follow(this.#policy !== undefined && drawsNodes(this.#policy.parsed));
  }

  /** A read that fails changes nothing: the watches report an outage of the cluster. */
  async #followLease(): Promise<void> {
    this.#delay = await delayOfAnswers(this.client, this.home).catch(() => this.#delay);
    setTimeout(() => void this.#followLease(), LEASE_POLL_MS).unref();
  }

  #read(configMap: ConfigMap | undefined): void {
    const where = `ConfigMap ${STATUS_CONFIGMAP} in namespace ${this.home}`;
    const { [STATUS_FILE]: json, [POLICY_FILE]: text } = configMap?.data ?? {};
    try {
      const status = configMap && json !== undefined ? statusIn(configMap) : NO_STATUS;
      if (!status) throw new Error('it is in another format');
      this.#status = status;
      this.#queues = treeOf(status);
      this.#windows = withEnded(this.#windows, status.windows ?? [], Date.now());
      for (const { name, isLeaf } of this.#queues) if (isLeaf) this.#coloured.queue.add(name);
      if (text !== undefined && text !== this.#policy?.text) this.#followPolicy(text);
      const problem = status.policyProblem ? [`The policy has a problem: ${status.policyProblem}`] : [];
      const doubts = [...(status.excessQuotas ?? []).map(describeExcess), ...doubtsOfCalendar(status)];
      const excesses = doubts.slice(0, 3).map((doubt) => `Warning: ${doubt}`);
      const { stray } = totalsOf([], status);
      this.#notice = [...omissionsOf(status), ...problem, ...excesses, ...(stray ? [strayNotice(stray)] : [])].join(
        ' ',
      );
      if (json === undefined) this.#notice = `There is no ${where}. Start podgate, or give --podgate-namespace.`;
    } catch (error) {
      this.#notice = `Cannot read ${where}: ${messageOf(error)}. Use the release of podgate that the cluster runs.`;
    }
    this.#checkFreshness();
    if (!this.#interrupted) this.#history.record(this.#queues, Date.now());
  }

  #followPolicy(text: string): void {
    const parsed = parsePolicy(text);
    this.#policy = { text, parsed, nameNow: renamesIn(parsed) };
    this.#history.rename(this.#policy.nameNow);
    this.#work.touch();
    this.#followPlacement();
  }

  /** It looks before it moves `readAt` on, so that a process that was suspended also finds its gap. */
  #checkFreshness(): void {
    const freshness = this.#freshness;
    const now = Date.now();
    const isOld = (): boolean => freshness.isOld(now) || freshness.outage !== undefined;
    if (isOld() && !this.#interrupted) {
      this.#interrupted = true;
      this.#history.interrupt(freshness.readAt);
    }
    if (freshness.outage === undefined) freshness.update();
    if (this.#interrupted && !isOld()) {
      this.#interrupted = false;
      this.#history.record(this.#queues, now);
    }
  }
}
