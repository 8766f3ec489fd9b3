import fastJsonPatch from 'fast-json-patch';
import { gatePod } from '../../policies/admission/mutate.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import { nodeRecordOf, outsiderOf } from '../../policies/nodes/records.ts';
import { claimRecordOf } from '../../policies/pods/devices.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { reprievePatch, victimPatch } from '../../policies/pods/interruption.ts';
import { releasePatch } from '../../policies/pods/release.ts';
import { explainer } from '../../policies/explain/reasons.ts';
import { linesOf } from '../../policies/explain/lines.ts';
import { answersOf } from '../../policies/explain/answers.ts';
import { futureInputs, treesWithLimits } from '../../policies/explain/future-inputs.ts';
import { atOnce } from '../../policies/stepwise.ts';
import { AnswerReader } from '../../tools/work/answers.ts';
import { statusOf } from '../../policies/explain/status.ts';
import { survey } from '../../policies/explain/survey.ts';
import { VirtualCluster } from '../../policies/engine/virtual-cluster.ts';
import { estimate } from '../../policies/explain/estimate.ts';
import { parseDuration } from '../../policies/pods/time.ts';

const spell = (amounts = {}) =>
  Object.fromEntries(Object.entries(amounts).map(([name, n]) => [name === 'gpu' ? 'nvidia.com/gpu' : name, String(n)]));

/** A queue that every namespace may use. `gpu` is short for nvidia.com/gpu. */
export const queue = (name, quota, more = {}) => ({
  queues: { [name]: { namespaces: ['*'], quota: spell(quota), ...more } },
});

export const parent = (name, more = {}) => ({ queues: { [name]: more } });

export const policyOf = (...parts) =>
  parsePolicy(
    JSON.stringify(
      Object.assign({ version: 1 }, ...parts, { queues: Object.assign({}, ...parts.map((p) => p.queues)) }),
    ),
  );

export const idOf = ({ queue, name }) => `${queue}/${name}`;
export const isGated = (pod) => (pod.spec.schedulingGates ?? []).some(({ name }) => name === 'podgate.dev/admission');
export const isOver = (pod) => ['Succeeded', 'Failed'].includes(pod.status?.phase);
export const stamp = (pod, key) => pod.metadata.annotations[`podgate.dev/${key}`];

/** Applies a patch as the API server does, where a test for null passes on an absent field. False if a test fails. */
export function applyPatch(pod, patch) {
  const holds = ({ path, value }) =>
    JSON.stringify(fastJsonPatch.getValueByPointer(pod, path) ?? null) === JSON.stringify(value);
  if (!patch.filter(({ op }) => op === 'test').every(holds)) return false;
  fastJsonPatch.applyPatch(pod, structuredClone(patch.filter(({ op }) => op !== 'test')));
  return true;
}

/** `id` is `queue/name`. Terms that are not listed here become podgate annotations. */
export function podOf(
  id,
  requests,
  { namespace = 'team', group, owner, ownerKind = 'Job', gates = [], spec, labels, ...terms } = {},
) {
  const [queueName, name] = id.split('/');
  const kebab = (key) => `podgate.dev/${key.replace(/[A-Z]/g, (c) => `-${c.toLowerCase()}`)}`;
  return {
    metadata: {
      name,
      namespace,
      labels: { 'podgate.dev/queue': queueName, ...(group && { 'podgate.dev/group': group }), ...labels },
      annotations: Object.fromEntries(Object.entries(terms).map(([key, value]) => [kebab(key), String(value)])),
      ...(owner && { ownerReferences: [{ controller: true, kind: ownerKind, name: owner, uid: owner }] }),
    },
    spec: {
      containers: [{ name: 'main', resources: { requests: spell(requests) } }],
      schedulingGates: gates.map((gate) => ({ name: gate })),
      ...structuredClone(spec),
    },
    status: { phase: 'Pending' },
  };
}

/** A Ready node. `spec` may hold taints or a cordon. */
export const nodeOf = (name, allocatable, labels = {}, spec = {}) => ({
  metadata: { name, labels: { 'kubernetes.io/hostname': name, ...labels } },
  spec,
  status: { allocatable: spell({ pods: 110, ...allocatable }), conditions: [{ type: 'Ready', status: 'True' }] },
});

/** The virtual cluster with whole pods, the real mutation and the real patches. Every step settles at once. */
export class Story extends VirtualCluster {
  pods = new Map();
  writes = [];
  evictions = [];
  /** The pods that were reported for their start timeout. */
  late = [];
  /** A pod of each gang that was reported as broken. */
  broken = [];
  /** The pods that were reported as staying on a window's node. */
  inTheWay = [];
  /** How long a pod that is evicted or deleted takes to end, in milliseconds. */
  gracePeriod = 0;
  /** Whether a pinned pod is bound at once. */
  binds = true;
  /** Decides the fate of a write: a failure, or nothing to apply it. */
  intercept = () => undefined;
  /** The id that the webhook gives a new member of a named group, if it knows one. */
  liveId = (key) => this.view.liveId(key, this.now);
  /** What a restart reads again, besides pods. */
  #stored = [];
  #serial = 0;

  constructor(policy) {
    super(Date.UTC(2030, 0));
    if (policy) this.set({ kind: 'policy', policy });
  }

  /** An engine that never comes to rest fails the test, and does not hang it. */
  newEngine() {
    const engine = super.newEngine();
    const decide = engine.decide.bind(engine);
    let calls = 0;
    engine.decide = (now, budget) => {
      const decided = decide(now, budget);
      calls = decided.wakeAt <= now ? calls + 1 : 0;
      if (calls > 1000) throw new Error('The engine spins.');
      return decided;
    };
    return engine;
  }

  get view() {
    return this.engine.view();
  }

  get policy() {
    return this.view.policy;
  }

  get status() {
    return statusOf(this.view, this.lines);
  }

  get lines() {
    return atOnce(linesOf(this.view, survey(this.view, this.now), this.now));
  }

  /** What the leader would publish now, as a reader gets it. */
  get answers() {
    const { view, lines, now } = this;
    const roots = atOnce(treesWithLimits(view, lines));
    const estimates = roots.size > 0 ? this.#estimates(roots) : new Map();
    const published = atOnce(answersOf(view, lines, (_, uid) => estimates.get(uid), now));
    return new AnswerReader(JSON.parse(JSON.stringify(published)));
  }

  #estimates(roots) {
    const { view, lines, now } = this;
    const inputs = atOnce(futureInputs(view, lines, roots, { mostPods: Infinity, now }));
    return estimate([{ kind: 'policy', policy: view.calendar.written }, ...structuredClone(inputs)], now);
  }

  /** What `podgate why` reads for a pod. */
  answer(id, answers = this.answers) {
    return answers.of(recordOf(this.pods.get(id)));
  }

  /** Stores a policy, namespace or budget. */
  set(input) {
    if (input.kind === 'policy') this.#stored = this.#stored.filter(({ kind }) => kind !== 'policy');
    this.#stored.push(input);
    return this.apply(input).settle();
  }

  /** All that a new engine would be told. */
  get inputs() {
    const pods = [...this.pods.keys()].sort().map((id) => ({ kind: 'pod', pod: recordOf(this.pods.get(id)) }));
    return [...this.#stored, ...pods];
  }

  /** A new engine that has listed everything, and decided nothing. */
  listed() {
    const engine = this.newEngine();
    for (const input of this.inputs) engine.apply(input, this.now);
    return engine;
  }

  restart() {
    this.engine = this.listed();
    return this.settle();
  }

  edit(...parts) {
    return this.set({ kind: 'policy', policy: policyOf(...parts) });
  }

  label(name, labels) {
    return this.set({ kind: 'namespace', name, labels });
  }

  /** The first call says that these are all the nodes. */
  addNodes(...nodes) {
    const inputs = nodes.map((node) => ({ kind: 'node', name: node.metadata.name, node: nodeRecordOf(node) }));
    this.#stored.push(...inputs);
    for (const input of inputs) this.apply(input);
    return this.set({ kind: 'nodesKnown', known: true });
  }

  /** Stores a ResourceClaim, or a template, that makes these requests. With none, it is gone. */
  claim(name, requests, kind = 'ResourceClaim', results = []) {
    const claim =
      requests && claimRecordOf({ spec: { devices: { requests } }, status: { allocation: { devices: { results } } } });
    this.set({ kind: 'deviceClaims', state: 'known' });
    return this.set({ kind: 'deviceClaim', namespace: 'team', source: { kind, name }, claim });
  }

  /** Stores what the autoscaler says of a ProvisioningRequest. With no outcome, it is gone. */
  provision({ namespace, name, group }, outcome, cause) {
    return this.set({ kind: 'provisioningRequest', namespace, name, status: outcome && { group, outcome, cause } });
  }

  removeNode(name) {
    return this.set({ kind: 'node', name, node: undefined });
  }

  /** Binds a pod that podgate does not manage. With no node, it is gone. */
  outsider(uid, nodeName, requests, spec, terms) {
    return this.set({
      kind: 'outsider',
      uid,
      pod: outsiderOf(podOf(uid, requests, { spec: { nodeName, ...spec }, ...terms })),
    });
  }

  /** The node of each running pod whose id starts so, in the order of their creation. */
  nodesOf(prefix) {
    return this.running().flatMap((id) => (id.startsWith(prefix) ? [stamp(this.pods.get(id), 'node')] : []));
  }

  /** The running pods that are pinned to their node, and not just steered there. */
  pinned() {
    return this.running().filter((id) => JSON.stringify(this.pods.get(id).spec.affinity ?? {}).includes('matchFields'));
  }

  submit(id, requests, terms) {
    const pod = podOf(id, requests, terms);
    const namespace = { name: pod.metadata.namespace, labels: {} };
    const idFor = ({ key }) => this.liveId(key) ?? `given-${++this.#serial}`;
    applyPatch(pod, gatePod({ pod, namespace, now: this.runUntil(this.now + 1).now, idFor }));
    if (terms?.user) pod.metadata.annotations['podgate.dev/user'] = terms.user;
    Object.assign(pod.metadata, { uid: `uid-${++this.#serial}`, generation: 1, resourceVersion: '1' });
    this.pods.set(id, pod);
    return this.change(id, () => {});
  }

  /** Sends the watch's event for a pod. With no pod, it is gone. */
  show(uid, pod) {
    return this.apply(pod ? { kind: 'pod', pod: recordOf(pod) } : { kind: 'podGone', uid });
  }

  /** Submits `id-0`, `id-1` and so on as one named group of that size. */
  submitGroup(id, size, requests, terms) {
    for (let i = 0; i < size; i++)
      this.submit(`${id}-${i}`, requests, { group: id.split('/')[1], groupSize: size, ...terms });
    return this;
  }

  change(id, edit) {
    const pod = this.pods.get(id);
    edit(pod);
    return this.show(pod.metadata.uid, pod).settle();
  }

  finish(id, phase = 'Succeeded') {
    const terminated = { finishedAt: new Date(this.now).toISOString() };
    return this.change(id, (pod) =>
      Object.assign(pod.status, { phase, containerStatuses: [{ state: { terminated } }] }),
    );
  }

  fail(id) {
    return this.finish(id, 'Failed');
  }

  terminate(id) {
    return this.change(
      id,
      (pod) => (pod.metadata.deletionTimestamp = new Date(this.now + this.gracePeriod).toISOString()),
    );
  }

  delete(...ids) {
    for (const id of ids) {
      const { uid } = this.pods.get(id).metadata;
      this.pods.delete(id);
      this.show(uid).settle();
    }
    return this;
  }

  /** Lets time pass. The engine runs only when it asked to be woken. */
  runUntil(end) {
    while (this.wakeAt <= end) {
      this.now = this.wakeAt;
      this.settle();
    }
    this.now = end;
    return this;
  }

  wait(duration) {
    return this.runUntil(this.now + parseDuration(duration));
  }

  /** When a running pod's deadline is up. */
  endOf(id) {
    const pod = this.pods.get(id);
    return Date.parse(stamp(pod, 'admitted-at')) + 1000 * (pod.spec.activeDeadlineSeconds ?? Infinity);
  }

  /** Lets time pass, and ends pods at their deadlines as the kubelet does. */
  enforceUntil(end) {
    for (;;) {
      const nextEnd = () => Math.min(...this.running().map((id) => this.endOf(id)));
      const at = Math.min(this.wakeAt, nextEnd());
      if (at > end) return this.runUntil(end);
      this.now = at;
      for (const pod of this.running().flatMap((id) => (this.endOf(id) <= at ? this.pods.get(id) : [])))
        this.show(pod.metadata.uid, Object.assign(pod, { status: { phase: 'Failed', reason: 'DeadlineExceeded' } }));
      this.settle();
    }
  }

  enforce(duration) {
    return this.enforceUntil(this.now + parseDuration(duration));
  }

  estimate(id) {
    const roots = new Set([...this.view.cache.queues.values()].map(({ root }) => root));
    return this.#estimates(roots).get(this.pods.get(id).metadata.uid);
  }

  terminating() {
    return [...this.pods].filter(([, pod]) => pod.metadata.deletionTimestamp).map(([id]) => id);
  }

  write(decision) {
    if (decision.kind === 'evict') return this.#evict(decision);
    const id = idOf(decision.pod);
    if (decision.kind === 'remove') return void (this.pods.delete(id) && this.show(decision.pod.uid));
    if (decision.kind === 'readBack') return isGated(this.pods.get(id)) ? undefined : { kind: 'unknown' };
    if (decision.kind === 'broken') return void this.broken.push(id);
    if (decision.kind === 'inTheWay') return void this.inTheWay.push(id);
    if (decision.kind === 'startTimeout') return void this.late.push(id);
    this.writes.push(`${decision.kind} ${id}`);
    const failure = this.intercept(id, decision);
    if (failure) return failure;
    const pod = this.pods.get(id);
    const patch = pod && (decision.kind === 'release' ? releasePatch(decision) : (reprievePatch(pod) ?? []));
    if (!patch || !applyPatch(pod, patch)) return { kind: 'conflict' };
    if (this.binds && decision.pin?.node) pod.spec.nodeName = decision.pin.node;
    this.show(pod.metadata.uid, pod);
  }

  #evict(decision) {
    const victims = decision.victims.map(({ pods, rule }) => ({ ids: pods.map(idOf), rule }));
    const ids = victims.flatMap((victim) => victim.ids);
    const failure = ids.map((id) => this.intercept(id, decision)).find(Boolean);
    if (failure) return failure;
    this.evictions.push({ victims, evictedFor: decision.evictedFor });
    for (const [pod, rule] of victims.flatMap(({ ids, rule }) => ids.map((id) => [this.pods.get(id), rule]))) {
      if (!pod) continue;
      applyPatch(pod, victimPatch(recordOf(pod), rule, String(this.evictions.length), decision.evictedFor));
      pod.metadata.deletionTimestamp ??= new Date(this.now + this.gracePeriod).toISOString();
      this.show(pod.metadata.uid, pod);
    }
  }

  running() {
    const runs = (pod) => !isGated(pod) && !isOver(pod) && !pod.metadata.deletionTimestamp;
    return [...this.pods].filter(([, pod]) => runs(pod)).map(([id]) => id);
  }

  why(id) {
    return explainer(this.view, this.now)(this.pods.get(id).metadata.uid);
  }

  groupId(id) {
    return stamp(this.pods.get(id), 'group-id');
  }

  used(queueName, resource = 'cpu') {
    const { resources } = statusOf(this.view).queues.find(({ name }) => name === queueName);
    return resources.find((row) => row.resource === resource)?.used ?? '0';
  }
}

/** The terms of a pod in one ReplicaSet of a Deployment. */
export const revision = (hash, deployment = 'web') => ({
  owner: `${deployment}-${hash}`,
  ownerKind: 'ReplicaSet',
  labels: { 'pod-template-hash': hash },
});

export const given = (...parts) => new Story(parts.length > 0 ? policyOf(...parts) : undefined);
