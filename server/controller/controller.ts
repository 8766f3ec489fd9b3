import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Engine } from '../../policies/engine/engine.ts';
import { newsIn } from '../../policies/explain/notices.ts';
import { ANSWERS_LAG } from '../../policies/keys.ts';
import type { Status } from '../../policies/published/status.ts';
import { Fence } from '../kube/fence.ts';
import { LeaderElection } from '../kube/lease.ts';
import { orLate, OutageReporter } from '../kube/retry.ts';
import { DisruptionBudgetSource } from './sources/disruption-budgets.ts';
import { type Context, feedOf } from './context.ts';
import { DeviceSource } from './sources/devices.ts';
import { Events } from './report/events.ts';
import { Install } from './sources/install.ts';
import { Namespaces } from './sources/namespaces.ts';
import { NodeSource } from './sources/nodes.ts';
import { Pods } from './sources/pods.ts';
import { PolicySource } from './sources/policy.ts';
import { RequestSource } from './sources/provisioning.ts';
import { Provisioner } from './effects/provisioner.ts';
import { Reporter } from './report/reporter.ts';
import { News } from './report/news.ts';
import { WorkloadSource } from './sources/workloads.ts';
import { WorkloadApi } from './workload-api.ts';
import { Estimator } from './report/estimator.ts';
import { HAS_USAGE, KINDS_IN_USE, Publisher } from './report/publisher.ts';
import { UsageKeeper } from './report/usage.ts';
import { Writer, WRITES_AT_ONCE, type Activity } from './effects/writer.ts';
import type { Kind } from '../../policies/workloads/kind.ts';
import { Recorder } from '../../policies/record/recorder.ts';
import { HistoryKeeper } from './report/history.ts';

/** `setTimeout` cannot span a month, and does not follow a change of the wall clock. */
const LONGEST_SLEEP_MS = 60_000;
const LAST_WRITES_MS = 5000;
const LEAD_AGAIN_MS = 1000;
const PROMISED_LAG_MS = 2000;

/** Feeds the engine from the watches on every replica, and carries out its decisions on the one that leads. */
export class Controller {
  readonly engine = new Engine(randomUUID);
  readonly install: Install;
  readonly pods: Pods;
  readonly namespaces: Namespaces;
  readonly devices: DeviceSource;
  readonly activity: Activity = new EventEmitter();
  /** The latest, while this replica leads. */
  status: Status | undefined;
  ready = false;
  started: Promise<void> | undefined;
  readonly #budgets: DisruptionBudgetSource;
  readonly #nodes: NodeSource;
  readonly #workloads: WorkloadSource;
  readonly #policy: PolicySource;
  readonly #requests: RequestSource;
  readonly #provisioner: Provisioner;
  readonly #publisher: Publisher;
  readonly #estimator: Estimator;
  readonly #usage: UsageKeeper;
  readonly #history: HistoryKeeper;
  readonly #news: News;
  readonly #writer: Writer;
  readonly #election: LeaderElection;
  readonly #fence = new Fence({ leftMs: () => this.#election.leftMs(), lengthen: () => this.#election.lengthen() });
  /** `catchingUp` is the time between winning the Lease and having seen all that the last leader wrote. */
  #role: 'follower' | 'catchingUp' | 'leader' | 'resigned' = 'follower';
  #holdsLease = false;
  /** Since when it has held the Lease and been unable to publish. */
  #muteSince = Infinity;
  #term = 0;
  #steps = 0;
  #soon: NodeJS.Immediate | undefined;
  #later: NodeJS.Timeout | undefined;

  constructor(readonly context: Context) {
    const wake = (): void => void (this.#soon ??= setImmediate(() => this.#step()));
    const engine = feedOf(this.engine, context.client.now, wake);
    const mayWrite = (): boolean => this.#role === 'leader' && this.#election.holds();
    this.namespaces = new Namespaces(context, engine);
    const api = new WorkloadApi(context.client.fenced(this.#fence));
    this.#workloads = new WorkloadSource(context, engine, api, () => void this.devices.needed());
    this.#budgets = new DisruptionBudgetSource(context, engine);
    this.#nodes = new NodeSource(context, engine);
    this.devices = new DeviceSource(context, engine);
    this.#requests = new RequestSource(context, engine);
    this.#provisioner = new Provisioner(context, engine, this.#requests, mayWrite);
    this.#policy = new PolicySource(context, (policy) => {
      if (policy) {
        this.#nodes.follow(policy);
        this.devices.follow(policy);
        engine.tell({ kind: 'policy', policy });
        this.#budgets.follow(policy);
        this.#requests.follow(policy);
      }
      wake();
    });
    this.install = new Install(context, () => void this.#takeRole().then(wake));
    this.#history = new HistoryKeeper(context, mayWrite, () => this.#role === 'follower');
    const recorder = new Recorder(engine, (run, wasFound) => this.#history.add(run, wasFound));
    this.pods = new Pods(context, engine, this.install, recorder, (pod, record) => {
      const news = newsIn(pod, record, engine.view());
      if (news) this.#news.note(news.notice, news.at);
      if (record.devices) void this.devices.needed();
      if (record.seemsOnDownNode) this.#nodes.followHealth();
    });
    const events = new Events(
      context,
      mayWrite,
      (member) => member.pod.gated && engine.view().members.get(member.pod.uid) === member,
    );
    this.#news = new News(context.client.now, mayWrite, (notice) => events.tell(notice));
    this.#usage = new UsageKeeper(context, engine, () => mayWrite() && this.#knowsUse());
    this.activity.on('released', () => events.noteRelease());
    const publishAgain = (): void => this.#publisher.touch();
    this.#estimator = new Estimator(context, {
      policyText: () => this.#policy.text,
      version: () => this.#steps,
      changed: publishAgain,
    });
    const reporter = new Reporter(context.client.now, engine, events, this.#estimator, publishAgain);
    this.#writer = new Writer(context, engine, api, {
      mayWrite,
      activity: this.activity,
      tell: (notice) => events.tell(notice),
    });
    this.#publisher = new Publisher(context, {
      mayWrite: () => mayWrite() && this.#knowsUse(),
      read: async () => {
        const { text: policy, problem: policyProblem } = this.#policy;
        const { answers, ...report } = await reporter.report();
        const status = { ...report.status, policyProblem };
        if (this.leading) this.status = status;
        return { policy, status, answers, hasUsage: this.#usage.expected };
      },
      kinds: () => this.#workloads.toRecall,
      onStatus: (status) => {
        this.#usage.expected ||= status.metadata?.annotations?.[HAS_USAGE] !== undefined;
        this.#workloads.recall(status.metadata?.annotations?.[KINDS_IN_USE]?.split(',') ?? []);
        this.#policy.offerCopy(status);
      },
    });
    this.#election = new LeaderElection({
      ...context,
      name: 'podgate',
      identity: `${hostname()}_${randomUUID()}`,
      annotations: () => this.#lagOfAnswers(),
      onChange: (holds) => {
        this.#holdsLease = holds;
        this.#muteSince = Infinity;
        void this.#takeRole().then(wake);
      },
    });
  }

  get leading(): boolean {
    return this.#role === 'leader';
  }

  get policyProblem(): string | undefined {
    return this.#policy.problem;
  }

  get policyReader(): PolicySource['reader'] {
    return this.#policy.reader;
  }

  get lastContactAt(): number {
    return this.pods.watcher.lastContactAt;
  }

  /** Has every replica watch a kind, now and after a restart. False if that could not be stored. */
  announce(kind: Kind): Promise<boolean> {
    return this.#publisher.announce(kind.name);
  }

  start(): Promise<void> {
    return (this.started ??= this.#start());
  }

  /** Stops acting and hands the Lease over, once the writes in flight have ended. Reviews are still answered. */
  async resign(): Promise<void> {
    const led = this.leading;
    this.#role = 'resigned';
    const stillLeads = (): boolean => led && this.#election.holds();
    const saved = [this.#usage.save(() => stillLeads() && this.#knowsUse()), this.#history.save(stillLeads)];
    await orLate(Promise.all([this.#writer.idle(), ...saved]), LAST_WRITES_MS);
    await this.#fence.close();
    await this.#election.stop();
  }

  stop(): void {
    this.#role = 'resigned';
    this.#workloads.stop();
    this.#nodes.stop();
    this.devices.stop();
    this.#requests.stop();
    this.#estimator.stop();
    const kept = [this.#usage.configMap, this.#publisher.status, this.#publisher.answers];
    for (const { watcher } of [...kept, this.#policy, this.namespaces, this.pods, this.install, this.#budgets])
      watcher.stop();
  }

  /** The answers are written only when they change, so the Lease says whether they are current. */
  #lagOfAnswers(): Record<string, string | undefined> {
    const now = performance.now();
    this.#muteSince = this.leading && this.#knowsUse() ? Infinity : Math.min(this.#muteSince, now);
    const lagMs = Math.max(this.#publisher.lagMs, now - this.#muteSince);
    return { [ANSWERS_LAG]: lagMs > PROMISED_LAG_MS ? String(Math.ceil(lagMs / 1000)) : undefined };
  }

  #knowsUse(): boolean {
    return this.pods.watcher.current && !this.engine.view().behind;
  }

  async #start(): Promise<void> {
    await this.#policy.watcher.start();
    // It rejects only when it is stopped, and the rest does not depend on it.
    this.#publisher.answers.watcher.start().catch(() => undefined);
    await Promise.all([this.#publisher.status.watcher.start(), this.namespaces.watcher.start()]);
    await this.#policy.settled();
    if (!this.engine.view().policy)
      this.context.log.info({ problem: this.#policy.problem }, 'Managed pods wait for a policy');
    await this.pods.watcher.start();
    this.ready = true;
    this.#election.start();
  }

  /** A replica that holds the Lease keeps every other from leading, so it tries until it does. */
  async #takeRole(): Promise<void> {
    const outage = new OutageReporter(this.context.log, 'take the lead');
    for (;;) {
      try {
        await this.#lead();
        outage.succeeded();
        return;
      } catch (error) {
        if (this.#role === 'resigned') return;
        outage.failed(error);
        await sleep(LEAD_AGAIN_MS, undefined, { ref: false });
      }
    }
  }

  async #lead(): Promise<void> {
    if (this.#role === 'resigned') return;
    const leading = this.#holdsLease && !this.install.rival;
    const term = ++this.#term;
    this.status = undefined;
    this.#usage.forget();
    this.#history.forget();
    this.#role = leading ? 'catchingUp' : 'follower';
    // A new term forgets the releases that this replica sent in its last one.
    const lastWrites = this.#fence.close();
    if (leading) await lastWrites;
    // The last leader's releases may not have reached this replica's watch. A list rejects only at shutdown.
    if (leading) await Promise.all([this.pods.catchUp(), this.#policy.watcher.relist()]);
    if (leading) await this.#policy.settled();
    if (leading && term === this.#term)
      await Promise.all([
        this.#workloads.listedOrLate(),
        this.#budgets.listedOrLate(),
        this.#nodes.watches.listedOrLate(),
        this.devices.listedOrLate(),
        this.#usage.loadedOrLate(),
        this.#provisioner.startTerm(),
      ]);
    if (term !== this.#term) return;
    this.engine.apply({ kind: 'newTerm' }, this.context.client.now());
    if (this.#role === 'catchingUp') this.#role = 'leader';
    if (this.leading) this.#fence.open();
    this.#news.flush();
  }

  #step(): void {
    this.#soon = undefined;
    const now = this.context.client.now();
    // Half of a list can show quota that was freed without the pod that took it.
    const { decisions, wakeAt } =
      this.#role === 'leader' && this.pods.watcher.current
        ? this.engine.decide(now, WRITES_AT_ONCE)
        : { decisions: [], wakeAt: this.engine.advance(now) };
    for (const decision of decisions) this.#writer.submit(decision);
    if (this.pods.watcher.current) this.#provisioner.touch();
    this.#workloads.follow();
    this.#nodes.labels.follow();
    if (this.engine.view().watched.size > 0) {
      this.#budgets.start();
      this.#nodes.followHealth();
    }
    this.#steps++;
    this.#publisher.touch();
    this.#usage.touch();
    this.#history.touch();
    clearTimeout(this.#later);
    if (wakeAt <= now) this.#soon = setImmediate(() => this.#step());
    else if (wakeAt < Infinity)
      this.#later = setTimeout(() => this.#step(), Math.min(wakeAt - now, LONGEST_SLEEP_MS)).unref();
  }
}
