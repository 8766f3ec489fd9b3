import { parsePolicy } from '../../policies/config/parse.ts';
import { outcomeOf } from '../../policies/config/percentages.ts';
import { places, type Policy } from '../../policies/config/policy.ts';
import { POLICY_FILE, STATUS_CONFIGMAP, STATUS_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { describeExcess, omissionsOf, withReportedPercentages } from '../../policies/published/status-reading.ts';
import type { LineEntry, Status } from '../../policies/published/status.ts';
import { statusIn } from '../commands/cluster/status-source.ts';
import type { Context } from '../../server/controller/context.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { messageOf } from '../../server/kube/errors.ts';
import { named, resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import { evictionsOf } from './evictions.ts';
import { Freshness, WATCH_SECONDS } from './freshness.ts';
import { History } from './history.ts';
import { Latest } from './latest.ts';
import { listingOf, type Filter } from './listing.ts';
import { NodeWatch } from './node-watch.ts';
import { Outages } from './outages.ts';
import type { Common, Evictions, Overview, QueueRow, View, WaitRow } from './browser/view.ts';
import { nodeMapOf } from './racks.ts';
import { ReportedWaits } from './reported.ts';
import type { WaitSource } from './source.ts';
import { SurveyedWaits } from './surveyed.ts';
import { subtreeOf, totalsOf, treeOf, withAncestors } from './tree.ts';
import { UseReader } from './use.ts';
import { Work } from './work.ts';

export type Question = Omit<Filter, 'queues'> & { queue: string };

/** What the viewer has chosen on the page. */
export interface Choices extends Question {
  workload: string;
  runningPage: number;
  memberPage: number;
  nodePage: number;
  nodeResource: string;
  useResource: string;
  by: 'queue' | 'user';
}

interface Survey {
  rows: WaitRow[];
  work: Work;
}

/** A tenant may read the Lease, but not watch it. */
const LEASE_POLL_MS = 5000;
const NO_LEADER = 'No replica of podgate leads, so no pod is released and these figures may be old.';
const NO_STATUS: Status = { version: 1, queues: [] };

const strayNotice = (pods: number): string =>
  `${pods} ${pods === 1 ? 'pod belongs' : 'pods belong'} to no queue of the policy, and no quota counts ${pods === 1 ? 'it' : 'them'}. ` +
  "Put the queue back, or add its name to another queue's aliases.";

/** All that the page shows, kept current by watches. It only ever reads the cluster. */
export class Feed {
  readonly #startedAt = Date.now();
  readonly #history = new History();
  readonly #outages = new Outages();
  readonly #freshness = new Freshness();
  readonly #use: UseReader;
  #status = NO_STATUS;
  #queues: QueueRow[] = [];
  #line = new Map<string, LineEntry>();
  #policy: { text: string; written: Policy; parsed: Policy } | undefined;
  #notice: string | undefined;
  #down = false;
  #source: WaitSource | undefined;
  /** Only a viewer of all namespaces has one, since the nodes would otherwise look emptier than they are. */
  #nodes: NodeWatch | undefined;
  #scope = '';
  readonly #surveys = new Latest(() => this.#survey());
  #interrupted = false;

  constructor(
    private readonly client: KubeClient,
    private readonly home: string,
    private readonly seemsDown: () => Promise<boolean>,
  ) {
    this.#use = new UseReader(client, home);
  }

  /** With no `only`, it lists every namespace if the user may, and else the context's. */
  async start(only: string | undefined): Promise<void> {
    const { client, home } = this;
    const freshness = this.#freshness;
    const context = (): Context & { watchSeconds: number } => ({
      ...{ client, namespace: home, log: this.#outages.log() },
      watchSeconds: WATCH_SECONDS,
    });
    const changed = (): void => this.#surveys.touch();
    this.#read(undefined);
    const status = new Watcher<ConfigMap>({
      ...context(),
      path: resourcePath('v1/configmaps', { namespace: home }),
      query: named(STATUS_CONFIGMAP),
      onPut: (configMap) => this.#read(configMap),
      onRemove: () => this.#read(undefined),
    });
    await freshness.start([status]);
    setInterval(() => this.#checkFreshness(), 500).unref();
    await Promise.all([this.#followLease(), this.#use.follow()]);
    const surveyed = new SurveyedWaits(context, changed);
    const namespace = only ?? client.namespace;
    const reported = new ReportedWaits(context, namespace, changed);
    if (only === undefined && (await freshness.startIfAllowed(surveyed.watchers))) {
      [this.#source, this.#scope] = [surveyed, 'in all namespaces'];
      this.#nodes = new NodeWatch(context, freshness);
      this.#followPlacement();
    } else if (await freshness.startIfAllowed(reported.watchers)) {
      [this.#source, this.#scope] = [reported, `in namespace ${namespace}`];
      await freshness.startIfAllowed([reported.events]);
    } else this.#scope = `are hidden: you may not list pods in namespace ${namespace}. Name yours with --namespace.`;
    await this.#source?.workloads.start();
    await this.#surveys.get();
    // The engine must keep up while no page is open, or the groups that have ended would pile up in it.
    setInterval(() => void this.#surveys.get(), 60_000).unref();
  }

  async view({ queue, ...filter }: Question): Promise<View> {
    const { rows } = await this.#surveys.get();
    const queues = queue ? subtreeOf(this.#queues, queue) : undefined;
    return { ...this.#common(queue), waiting: listingOf(rows, { ...filter, queues }) };
  }

  async overview(choices: Choices): Promise<Overview> {
    const { work } = await this.#surveys.get();
    const { queue, search, workload } = choices;
    const common = this.#common(queue);
    const queues = queue ? subtreeOf(this.#queues, queue) : undefined;
    const { foundIn, ...lists } = work.list({ ...choices, queues }, this.#queues);
    return {
      ...common,
      ...lists,
      totals: totalsOf(this.#queues, this.#status),
      foundQueues: foundIn && withAncestors(this.#queues, foundIn),
      workload: workload ? work.viewOf(workload, search, choices.memberPage) : undefined,
      nodes: this.#nodeMap(work, choices),
      use: this.#use.byDay({ queues, by: choices.by, resource: choices.useResource }),
    };
  }

  async evictions(id: string): Promise<Evictions> {
    const { work } = await this.#surveys.get();
    return evictionsOf(this.client, id, work.podsOf(id));
  }

  #common(queue: string): Common {
    this.#checkFreshness();
    const { readAt } = this.#freshness;
    return {
      now: Date.now(),
      startedAt: this.#startedAt,
      readAt,
      cluster: this.client.server,
      scope: this.#scope,
      outage: this.#outages.current ?? (this.#interrupted ? 'The API server does not answer.' : undefined),
      notice: [this.#down && NO_LEADER, this.#notice].filter(Boolean).join(' ') || undefined,
      queues: this.#queues,
      history: this.#history.of(queue),
    };
  }

  #nodeMap(work: Work, { nodeResource, nodePage }: Choices): Overview['nodes'] {
    const policy = this.#policy?.parsed;
    if (!policy || !places(policy)) return undefined;
    const seen = this.#nodes?.seen() ?? {
      note: 'Nodes are drawn only when the page shows the pods of all namespaces.',
    };
    return 'note' in seen
      ? seen
      : nodeMapOf({ ...seen, policy, status: this.#status, work: work.items }, nodeResource, nodePage);
  }

  #followPlacement(): void {
    this.#nodes?.follow(this.#policy !== undefined && places(this.#policy.parsed));
  }

  /** A read that fails changes nothing: the watches report an outage of the cluster. */
  async #followLease(): Promise<void> {
    this.#down = await this.seemsDown().catch(() => this.#down);
    setTimeout(() => void this.#followLease(), LEASE_POLL_MS).unref();
  }

  async #survey(): Promise<Survey> {
    const [source, policy] = [this.#source, this.#policy?.parsed];
    const rows = (await source?.rows(this.#line, policy)) ?? [];
    const known = { workloads: source?.workloads.records.values(), recovering: this.#status.recovering };
    return {
      rows,
      work: new Work(source?.pods() ?? [], rows, (pod) => policy && source?.queueOf(pod, policy)?.name, known),
    };
  }

  #read(configMap: ConfigMap | undefined): void {
    const where = `ConfigMap ${STATUS_CONFIGMAP} in namespace ${this.home}`;
    const { [STATUS_FILE]: json, [POLICY_FILE]: text } = configMap?.data ?? {};
    this.#surveys.touch();
    try {
      const status = configMap && json !== undefined ? statusIn(configMap) : NO_STATUS;
      if (!status) throw new Error('it is in another format');
      [this.#status, this.#queues] = [status, treeOf(status)];
      const entries = status.queues.flatMap(({ line }) => line).reverse();
      this.#line = new Map(entries.flatMap((entry) => (entry.groupId ? [[entry.groupId, entry]] : [])));
      if (text !== undefined) this.#followPolicy(text, status);
      const problem = status.policyProblem ? [`The policy has a problem: ${status.policyProblem}`] : [];
      const excesses = (status.excessQuotas ?? []).slice(0, 3).map((excess) => `Warning: ${describeExcess(excess)}`);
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

  /** A new policy makes the engine start its books again, so the old one is kept unless a quota has changed. */
  #followPolicy(text: string, status: Status): void {
    const old = this.#policy?.text === text ? this.#policy : undefined;
    const written = old?.written ?? parsePolicy(text);
    const parsed = withReportedPercentages(written, status);
    if (!old || outcomeOf(parsed) !== outcomeOf(old.parsed)) this.#policy = { text, written, parsed };
    this.#followPlacement();
  }

  /** It looks before it moves `readAt` on, so that a process that was suspended also finds its gap. */
  #checkFreshness(): void {
    const [freshness, now] = [this.#freshness, Date.now()];
    const isOld = (): boolean => freshness.isOld(now) || this.#outages.current !== undefined;
    if (isOld() && !this.#interrupted) {
      this.#interrupted = true;
      this.#history.interrupt(freshness.readAt);
    }
    if (this.#outages.current === undefined) freshness.update();
    if (this.#interrupted && !isOld()) {
      this.#interrupted = false;
      this.#history.record(this.#queues, now);
    }
  }
}
