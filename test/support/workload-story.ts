import { gatePod } from '../../policies/admission/mutate.ts';
import { nodeRecordOf } from '../../policies/nodes/records.ts';
import { victimPatch } from '../../policies/pods/interruption.ts';
import { kindOf } from '../../policies/workloads/kinds.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import { workloadRecordOf } from '../../policies/workloads/record.ts';
import { isSuspended, resumePatch, suspendPatch, unparkPatch } from '../../policies/workloads/suspension.ts';
import { GroupIds } from '../../server/webhook/ids.ts';
import { applyPatch, idOf, isOver, Story } from './engine.ts';
import { changeTo } from '../../policies/groups/workloads.ts';

const UNKNOWN = { kind: 'unknown' };

/** Why podgate has interrupted a pod or a workload. */
export const causeOn = ({ metadata }) => metadata.annotations['interruption.podgate.dev/cause'];

function mergePatch(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else if (typeof value === 'object' && !Array.isArray(value)) mergePatch((target[key] ??= {}), value);
    else target[key] = value;
  }
}

function inputFor(workload, exists = true) {
  const record = workloadRecordOf(kindOf(workload), workload);
  return exists ? changeTo(record) : { kind: 'workload', ref: record.ref, record: undefined };
}

/** A story with stored workloads, the health of nodes, and a second replica. Nothing in it acts by itself. */
export class WorkloadStory extends Story {
  /** By UID. */
  workloads = new Map();
  /** By name. */
  nodes = new Map();
  /** Each write to a workload, such as `suspend train`. */
  workloadWrites = [];
  /** How many more writes succeed. The rest are lost. */
  writesLeft = Infinity;
  /** Whether a workload that is not stored is reported missing at once. */
  findsMissing = true;
  /** The names of the workloads that the API server lets nobody edit. */
  refusesEdits = new Set();
  #follower;
  #ids;
  #pods = 0;

  constructor(policy) {
    super();
    this.restart().set({ kind: 'policy', policy });
  }

  apply(input) {
    if (input.kind !== 'written') this.#follower.apply(input, this.now);
    return super.apply(input);
  }

  settle() {
    if (this.findsMissing) for (const engine of [this.engine, this.#follower]) this.#answer(engine);
    while (this.#follower.advance(this.now) <= this.now);
    return super.settle();
  }

  #answer(engine) {
    for (const { ref } of engine.view().groups.workloads.unread)
      engine.apply({ kind: 'workload', ref, record: undefined }, this.now);
    for (const name of engine.view().workloads.dependencies.unlisted)
      engine.apply({ kind: 'workloadsListed', name }, this.now);
  }

  /** A kind is watched from its first pod, so the workloads come after the pods. */
  listed() {
    const engine = this.newEngine();
    const inputs = [{ kind: 'workloadsFollow' }, ...this.inputs, { kind: 'podsListed', listed: true }];
    for (const input of inputs) engine.apply(input, this.now);
    while (engine.advance(this.now) <= this.now);
    for (const workload of this.workloads.values()) engine.apply(inputFor(workload), this.now);
    return engine;
  }

  /** Both replicas lose their memory. */
  restart() {
    [this.engine, this.#follower] = [this.listed(), this.listed()];
    return this.#lead();
  }

  /** The replicas change roles. The new leader has seen all that the old one did, and none of its decisions. */
  failover() {
    [this.engine, this.#follower] = [this.#follower, this.engine];
    return this.apply({ kind: 'newTerm' }).#lead();
  }

  #lead() {
    this.#ids = new GroupIds(() => this.view);
    this.writesLeft = Infinity;
    return this.settle();
  }

  /** Stores a workload, or a merge patch of one. */
  store(workload, patch = {}) {
    mergePatch(workload, patch);
    this.workloads.set(workload.metadata.uid, workload);
    return this.apply(inputFor(workload));
  }

  unstore(workload) {
    this.workloads.delete(workload.metadata.uid);
    return this.apply(inputFor(workload, false));
  }

  /** Creates a pod through the webhook. */
  create(id, pod) {
    const now = ++this.now;
    const idFor = (group, meta) => this.#ids.idFor(group, meta, now, false);
    const queuedAtOf = (ref) => this.view.parking.queuedAtOf(ref);
    applyPatch(pod, gatePod({ pod, namespace: { name: 'team', labels: {} }, now, idFor, queuedAtOf }));
    Object.assign(pod.metadata, { uid: `pod-${++this.#pods}`, generation: 1, resourceVersion: '1' });
    this.pods.set(id, pod);
    return this.change(id, () => {});
  }

  addNodes(...nodes) {
    for (const node of nodes) this.nodes.set(node.metadata.name, node);
    return super.addNodes(...nodes);
  }

  isReady(name) {
    return this.nodes.get(name)?.status.conditions[0].status === 'True';
  }

  setReady(name, isReady) {
    const node = this.nodes.get(name);
    node.status.conditions[0].status = isReady ? 'True' : 'Unknown';
    node.spec.taints = isReady ? [] : [{ key: 'node.kubernetes.io/unreachable', effect: 'NoSchedule' }];
    this.set({ kind: 'node', name, node: nodeRecordOf(node) });
    return this.set({ kind: 'nodeHealth', name, health: isReady ? 'ready' : 'notReady' });
  }

  removeNode(name) {
    this.nodes.delete(name);
    return super.removeNode(name).set({ kind: 'nodeHealth', name, health: 'gone' });
  }

  /** Deletes a pod with its grace period. One that has no node, or has ended, needs none. */
  startDeleting(pod) {
    const grace = pod.spec.nodeName && !isOver(pod) ? this.gracePeriod : 0;
    pod.metadata.deletionTimestamp ??= new Date(this.now + grace).toISOString();
    return this.show(pod.metadata.uid, pod);
  }

  write(decision) {
    if (decision.kind === 'broken' || decision.kind === 'startTimeout') return super.write(decision);
    if (decision.kind === 'missingPods') return void this.workloadWrites.push(`missingPods ${decision.pod.name}`);
    if (!this.view.stands(decision)) return { kind: 'conflict' };
    if (decision.kind === 'evict') return this.#interrupt(decision);
    if (this.writesLeft-- <= 0) return UNKNOWN;
    return decision.workload ? this.#edit(decision) : super.write(decision);
  }

  #edit({ kind: verb, workload: { uid }, succeeded }) {
    const workload = this.workloads.get(uid);
    if (!workload) return;
    const kind = kindOf(workload);
    if (this.refusesEdits.has(workload.metadata.name)) return { kind: 'refused', message: 'no' };
    this.workloadWrites.push(`${verb} ${workload.metadata.name}`);
    if (verb === 'resume') return void this.store(workload, resumePatch(kind, workload));
    if (verb === 'unpark') return void this.store(workload, unparkPatch(kind, workload));
    if (verb === 'annotate')
      return void this.store(workload, {
        metadata: { annotations: { 'podgate.dev/after-succeeded': succeeded.join() } },
      });
    const why = { reason: 'DeadlineExceeded', message: '', lastTransitionTime: new Date(this.now).toISOString() };
    while (!kind.isOver(workload)) for (const write of kind.fail(workload, why)) this.store(workload, write);
  }

  /** The writes of an interruption, in the order of the real writer. Any of them can be the last that lands. */
  #interrupt(decision) {
    const victims = decision.victims.map(({ pods, rule }) => ({ ids: pods.map(idOf), rule }));
    const refusal = victims.flatMap(({ ids }) => ids.map((id) => this.intercept(id, decision))).find(Boolean);
    if (refusal) return refusal;
    for (const { pods: records, rule, suspends } of decision.victims) {
      const pods = records.flatMap((record) => {
        const pod = this.pods.get(idOf(record));
        if (pod?.metadata.uid !== record.uid) return [];
        return isOver(pod) && !record.outcome && !causeOn(pod) ? [] : pod;
      });
      for (const pod of pods) {
        if (this.writesLeft-- <= 0) return UNKNOWN;
        applyPatch(pod, victimPatch(recordOf(pod), rule, String(this.evictions.length), decision.evictedFor));
        this.show(pod.metadata.uid, pod);
      }
      for (const pod of pods) {
        const workload = this.workloads.get(suspends.get(pod.metadata.uid)?.uid);
        if (workload && isSuspended(kindOf(workload), workload)) continue;
        if (this.writesLeft-- <= 0) return UNKNOWN;
        if (workload) this.#suspend(workload, rule);
        else this.startDeleting(pod);
      }
    }
    this.evictions.push({ victims, evictedFor: decision.evictedFor });
  }

  #suspend(workload, rule) {
    this.workloadWrites.push(`suspend ${workload.metadata.name}`);
    this.store(workload, suspendPatch(kindOf(workload), workload, rule));
  }
}
