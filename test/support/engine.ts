import fastJsonPatch from 'fast-json-patch';
import { gatePod } from '../../policies/admission/mutate.ts';
import { parseDuration } from '../../policies/config/duration.ts';
import { parsePolicy } from '../../policies/config/parse.ts';
import { formatQuantity } from '../../policies/pods/quantity.ts';
import { recordOf } from '../../policies/pods/record.ts';
import { evictedForPatch, releasePatch } from '../../policies/pods/release.ts';
import { Engine } from '../../policies/quota/engine.ts';
import { explain } from '../../policies/quota/reasons.ts';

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

const idOf = ({ queue, name }) => `${queue}/${name}`;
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
      ...spec,
    },
    status: { phase: 'Pending' },
  };
}

/** The real mutation, engine and patches over pods in memory, in virtual time. Every step settles at once. */
export class Story {
  now = Date.UTC(2030, 0);
  pods = new Map();
  writes = [];
  evictions = [];
  /** The pods that were reported for their start timeout. */
  late = [];
  /** Decides the fate of a write: a failure, or nothing to apply it. */
  intercept = () => undefined;
  #serial = 0;

  constructor(policy) {
    this.policy = policy;
    this.restart();
  }

  restart() {
    this.engine = new Engine(() => `id-${++this.#serial}`);
    if (this.policy) this.engine.setPolicy(this.policy, this.now);
    for (const id of [...this.pods.keys()].sort()) this.engine.setPod(recordOf(this.pods.get(id)), this.now);
    return this.settle();
  }

  edit(...parts) {
    this.engine.setPolicy((this.policy = policyOf(...parts)), this.now);
    return this.settle();
  }

  submit(id, requests, terms) {
    const pod = podOf(id, requests, terms);
    const namespace = { name: pod.metadata.namespace, labels: {} };
    const idFor = ({ key }) => this.engine.roster.liveId(key, this.now) ?? `id-${++this.#serial}`;
    applyPatch(pod, gatePod({ pod, namespace, now: ++this.now, idFor }));
    pod.metadata.uid = `uid-${++this.#serial}`;
    this.pods.set(id, pod);
    return this.change(id, () => {});
  }

  /** Submits `id-0`, `id-1` and so on as one named group of that size. */
  submitGroup(id, size, requests, terms) {
    for (let i = 0; i < size; i++)
      this.submit(`${id}-${i}`, requests, { group: id.split('/')[1], groupSize: size, ...terms });
    return this;
  }

  change(id, edit) {
    edit(this.pods.get(id));
    this.engine.setPod(recordOf(this.pods.get(id)), this.now);
    return this.settle();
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
    return this.change(id, (pod) => (pod.metadata.deletionTimestamp = new Date(this.now).toISOString()));
  }

  delete(...ids) {
    for (const id of ids) {
      this.engine.removePod(this.pods.get(id).metadata.uid, this.now);
      this.pods.delete(id);
      this.settle();
    }
    return this;
  }

  /** Lets time pass. The engine runs only when it asked to be woken. */
  wait(duration) {
    const end = this.now + parseDuration(duration);
    while (this.wakeAt <= end) {
      this.now = this.wakeAt;
      this.settle();
    }
    this.now = end;
    return this;
  }

  settle() {
    for (let busy = true; busy;) {
      const { decisions, wakeAt } = this.engine.decide(this.now);
      this.wakeAt = wakeAt;
      busy = decisions.length > 0 || wakeAt <= this.now;
      for (const decision of decisions) this.carryOut(decision);
    }
    return this;
  }

  evict(decision) {
    const victims = decision.victims.map(({ pods, rule }) => ({ ids: pods.map(idOf), rule }));
    const ids = victims.flatMap((victim) => victim.ids);
    const failure = ids.map((id) => this.intercept(id, decision)).find(Boolean);
    if (failure) return this.engine.failed(decision, failure, this.now);
    this.evictions.push({ victims, evictedFor: decision.evictedFor });
    for (const pod of ids.map((id) => this.pods.get(id))) {
      applyPatch(pod, evictedForPatch(recordOf(pod), decision.evictedFor));
      pod.metadata.deletionTimestamp = new Date(this.now).toISOString();
      this.engine.setPod(recordOf(pod), this.now);
    }
  }

  terminating() {
    return [...this.pods].filter(([, pod]) => pod.metadata.deletionTimestamp).map(([id]) => id);
  }

  carryOut(decision) {
    if (decision.kind === 'evict') return this.evict(decision);
    const id = idOf(decision.pod);
    if (decision.kind === 'startTimeout') return this.late.push(id);
    const pod = this.pods.get(id);
    const patch = decision.kind === 'release' ? releasePatch(decision) : evictedForPatch(decision.pod, undefined);
    this.writes.push(`${decision.kind} ${id}`);
    const failure = this.intercept(id, decision) ?? (applyPatch(pod, patch) ? undefined : { kind: 'conflict' });
    if (failure) this.engine.failed(decision, failure, this.now);
    else this.engine.setPod(recordOf(pod), this.now);
  }

  running() {
    const runs = (pod) => !isGated(pod) && !isOver(pod) && !pod.metadata.deletionTimestamp;
    return [...this.pods].filter(([, pod]) => runs(pod)).map(([id]) => id);
  }

  why(id) {
    return explain(this.engine, this.pods.get(id).metadata.uid, this.now);
  }

  groupId(id) {
    return stamp(this.pods.get(id), 'group-id');
  }

  used(queueName, resource = 'cpu') {
    return formatQuantity(this.engine.books.queues.get(queueName).accounts.find((a) => a.resource === resource).used);
  }
}

export const given = (...parts) => new Story(parts.length > 0 ? policyOf(...parts) : undefined);
