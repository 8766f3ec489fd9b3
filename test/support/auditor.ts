// The auditor imports nothing from podgate, so that a fault in its client, watcher or arithmetic cannot hide itself.
import { EventEmitter } from 'node:events';
import { JobAudit } from './auditor-jobs.ts';
import { AuditorWatch } from './auditor-watch.ts';

/**
 * The most that these queues may use together, or that may be promised on this node. A parent in a tree is a limit
 * that names all its leaves. Where any limit names a node, each released pod must be pinned to one that is named.
 * With `labels`, only the pods that have them count, such as one user's. The resource `devices` is what pods claim
 * through templates, and `a+b` is the sum of two resources.
 */
export type Limit = ({ queues: string[]; labels?: Record<string, string> } | { node: string }) & {
  max: Record<string, string | number>;
};

interface AuditorOptions {
  /** How many devices each ResourceClaimTemplate asks for. */
  templates?: Record<string, number>;
  /** The queues whose pods need no pin. */
  unplaced?: string[];
  /**
   * How long a member may keep its gate after its group has started, or a pod be hidden from its Job. The default
   * outlasts a killed leader's Lease.
   */
  patienceMs?: number;
}

const defaultPatienceMs = 40_000;
const thousandths = { m: 1n, '': 1000n, k: 10n ** 6n, Mi: 1000n << 20n, Gi: 1000n << 30n };

function amount(quantity) {
  const [, digits, unit] = /^(\d+)(m|k|Mi|Gi|)$/.exec(String(quantity)) ?? [];
  if (!digits) throw new Error(`The auditor cannot read ${quantity}. Use a whole number of 1, m, k, Mi or Gi.`);
  return BigInt(digits) * thousandths[unit];
}

function read({ metadata, spec, status }, templates) {
  if (spec.initContainers || spec.overhead || spec.resources) throw new Error('The auditor adds up containers only.');
  const requests = new Map([['pods', 1000n]]);
  for (const [name, quantity] of spec.containers.flatMap(({ resources }) => Object.entries(resources.requests ?? {}))) {
    requests.set(name, (requests.get(name) ?? 0n) + amount(quantity));
  }
  for (const { resourceClaimTemplateName: template } of spec.resourceClaims ?? []) {
    requests.set('devices', (requests.get('devices') ?? 0n) + amount(templates?.[template]));
  }
  const groupKeys = (metadata.annotations?.['podgate.dev/group-by'] ?? 'podgate.dev/group').split(',');
  const named = groupKeys.flatMap((key) => metadata.labels[key] ?? []).join();
  const group = named || (metadata.ownerReferences?.[0].uid ?? metadata.uid);
  const [term] = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const stampedNode = metadata.annotations?.['podgate.dev/node'];
  // A lone pod that nobody would make again is steered, so its stamp alone says where its room is.
  const isSteered = !metadata.ownerReferences && !metadata.annotations?.['podgate.dev/group-size'];
  return {
    node: isSteered ? stampedNode : term?.matchFields?.[0].values[0],
    admittedAt: metadata.annotations?.['podgate.dev/admitted-at'],
    stampedNode,
    name: `${metadata.namespace}/${metadata.name}`,
    labels: metadata.labels,
    queue: metadata.labels['podgate.dev/queue'],
    group: `${metadata.namespace}/${group}`,
    size: Number(metadata.annotations?.['podgate.dev/group-size'] ?? 1),
    gated: (spec.schedulingGates ?? []).some(({ name }) => name === 'podgate.dev/admission'),
    phase: status.phase,
    evicted: (status.conditions ?? []).some(({ reason }) => reason === 'EvictionByEvictionAPI'),
    terminating: metadata.deletionTimestamp !== undefined,
    stamped: metadata.annotations?.['podgate.dev/evicted-for'] !== undefined,
    requests,
  };
}

const isCharged = ({ gated, phase }) => !gated && phase !== 'Succeeded' && phase !== 'Failed';

/**
 * Watches managed pods and Jobs, and checks the limits, the groups and the Jobs' counts after every event. It emits
 * `released` and `gone` with a pod's `namespace/name`. When the server cannot resume a watch it checks a fresh list, and
 * counts that in `gaps`.
 */
export class Auditor extends EventEmitter {
  violations: string[] = [];
  /** The UIDs of all pods that it has seen without the gate. */
  released = new Set();
  /** The UIDs of all pods that it has seen evicted. */
  evicted = new Set();
  /** For each limit, the largest share of any of its resources that was in use. */
  peaks: number[];
  /** The pods that first passed a limit, with their release stamps. A stamp long before `at` shows a delayed write. */
  firstExcess?: { at: string; pods: string[] };
  gaps = 0;
  jobs: JobAudit;
  #pods = new Map();
  #started = new Set();
  /** A timer for each gated pod whose group has started without it, by UID. */
  #leftBehind = new Map();
  #watches: AuditorWatch[];

  constructor(
    access,
    private limits: Limit[],
    private options: AuditorOptions = {},
  ) {
    super();
    this.peaks = limits.map(() => 0);
    const complainOnce = (violation) => this.violations.includes(violation) || this.violations.push(violation);
    this.jobs = new JobAudit(complainOnce, options.patienceMs ?? defaultPatienceMs);
    const watch = (path, onChange) =>
      new AuditorWatch(access, path, {
        onChange,
        onGap: () => {
          this.gaps++;
          this.jobs.noteGap();
        },
        onFailure: (error) => this.violations.push(`The audit failed: ${error.message}`),
      });
    this.#watches = [
      watch('/api/v1/pods?labelSelector=podgate.dev/queue', (changed, gone) => this.#apply(changed, gone)),
      watch('/apis/batch/v1/jobs?', (changed, gone) => [...changed, ...gone].forEach((job) => this.jobs.seeJob(job))),
    ];
  }

  get events() {
    return this.#watches.reduce((sum, { events }) => sum + events, 0);
  }

  async start() {
    for (const watch of this.#watches) await watch.start();
    return this;
  }

  stop() {
    for (const part of [...this.#watches, this.jobs]) part.stop();
    for (const timer of this.#leftBehind.values()) clearTimeout(timer);
  }

  #apply(changed, gone) {
    for (const pod of gone) {
      const { uid } = pod.metadata;
      this.jobs.seePod(pod, true);
      this.emit('gone', this.#pods.get(uid).name);
      this.#pods.delete(uid);
      this.#stopAwaiting(uid);
    }
    for (const pod of changed) {
      const [before, after] = [this.#pods.get(pod.metadata.uid), read(pod, this.options.templates)];
      if (before?.terminating && before.stamped && !after.stamped)
        this.violations.push(`${after.name} lost its evicted-for stamp while it was terminating`);
      this.#pods.set(pod.metadata.uid, after);
      this.jobs.seePod(pod);
    }
    for (const { uid } of changed.map(({ metadata }) => metadata)) {
      const pod = this.#pods.get(uid);
      if (pod.evicted) this.#checkVictim(uid, pod);
      if (pod.gated || this.released.has(uid)) continue;
      this.#stopAwaiting(uid);
      if (pod.size > 1) this.#awaitRest(pod);
      this.released.add(uid);
      this.#checkGroup(pod);
      this.#checkPin(pod);
      this.emit('released', pod.name);
    }
    const charged = [...this.#pods.values()].filter(isCharged);
    this.limits.forEach((limit, index) => this.#checkLimit(limit, index, charged));
  }

  #checkVictim(uid, { name, gated, stamped }) {
    this.evicted.add(uid);
    if (gated) this.violations.push(`${name} was evicted while it was gated`);
    if (!stamped) this.violations.push(`${name} was evicted with no evicted-for stamp`);
  }

  #checkGroup({ group, size, name }) {
    if (size === 1 || this.#started.has(group)) return;
    this.#started.add(group);
    const { length } = [...this.#pods.values()].filter((pod) => pod.group === group && pod.phase !== 'Failed');
    if (length < size) this.violations.push(`${name} was released with ${length} of ${size} members`);
  }

  /** A group starts, or starts over, when a member is released while no other runs. All that wait then must follow. */
  #awaitRest({ group, name }) {
    const members = [...this.#pods].filter(([, pod]) => pod.group === group);
    if (members.some(([uid, pod]) => this.released.has(uid) && isCharged(pod))) return;
    const { patienceMs = defaultPatienceMs } = this.options;
    for (const [uid, pod] of members.filter(([uid, { gated }]) => gated && !this.#leftBehind.has(uid))) {
      const complain = () => this.violations.push(`${pod.name} was left gated after ${name} was released`);
      this.#leftBehind.set(uid, setTimeout(complain, patienceMs));
    }
  }

  #stopAwaiting(uid) {
    clearTimeout(this.#leftBehind.get(uid));
    this.#leftBehind.delete(uid);
  }

  #checkPin({ name, queue, node, stampedNode }) {
    if (this.options.unplaced?.includes(queue)) return;
    const nodes = this.limits.flatMap((limit) => limit.node ?? []);
    if (nodes.length > 0 && !nodes.includes(node)) this.violations.push(`${name} was released with no pin to a node`);
    if (node !== stampedNode) this.violations.push(`${name} is pinned to ${node} and stamped with ${stampedNode}`);
  }

  /** The names of the pods that are pinned to this node, as `namespace/name`. */
  pinnedTo(node: string) {
    return [...this.#pods.values()].filter((pod) => pod.node === node).map(({ name }) => name);
  }

  #checkLimit({ queues, labels = {}, node, max }, index, charged) {
    const wanted = Object.entries(labels);
    const counted = charged
      .filter((pod) => (queues ? queues.includes(pod.queue) : pod.node === node))
      .filter((pod) => wanted.every(([key, value]) => pod.labels[key] === value));
    for (const [resource, quantity] of Object.entries(max)) {
      const amounts = resource.split('+').flatMap((part) => counted.map(({ requests }) => requests.get(part) ?? 0n));
      const used = amounts.reduce((sum, each) => sum + each, 0n);
      const most = amount(quantity);
      if (most > 0n) this.peaks[index] = Math.max(this.peaks[index], Number(used) / Number(most));
      if (used <= most) continue;
      const pods = counted.map(({ name, admittedAt }) => `${name} ${admittedAt}`);
      this.firstExcess ??= { at: new Date().toISOString(), pods };
      const who = queues
        ? `${[...Object.values(labels), queues.join('+')].join(' in ')} used`
        : `node ${node} was promised`;
      this.violations.push(`${who} ${Number(used) / 1000} ${resource} of ${quantity}`);
    }
  }
}
