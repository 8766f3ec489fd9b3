import { cached } from '../collections.ts';
import { places, type Policy } from '../config/policy.ts';
import { STATES, type Member, type MemberState } from '../groups/member.ts';
import type { Groups, Placing } from '../groups/groups.ts';
import { FIXED, type Column } from '../nodes/node.ts';
import { Nodes } from '../nodes/nodes.ts';
import { PodCounters, type Subject } from '../nodes/pod-counters.ts';
import { ANYWHERE, type Reach } from '../groups/reach.ts';
import type { NodeChange, Takes } from '../nodes/records.ts';
import { takenByPod } from '../nodes/shape.ts';
import { JOB_INDEX } from '../pods/needs.ts';
import type { PodRule } from '../pods/pod-rules.ts';
import { isService, type PodRecord } from '../pods/record.ts';
import type { Labels } from '../pods/selector.ts';
import { AvoidedNodes } from './avoided.ts';
import { Daemons } from './daemons.ts';
import { NodeDevices } from './node-devices.ts';
import { Outsiders } from './outsiders.ts';
import { Pins } from './pins.ts';
import { Volumes } from './volumes.ts';
import { Closures } from '../nodes/closures.ts';

const COLUMNS = {
  present: ['present'],
  planned: ['planned'],
  both: ['present', 'planned'],
  reserved: ['reserved'],
} as const;

const REACHES_KEPT = 256;
const NO_RULES: readonly PodRule[] = [];

function subjectOf({ namespace, labels, needs, index, gated, group, owner }: PodRecord): Subject {
  const lacksIndex = gated && group.kind === 'lone' && index !== undefined && owner?.kind === 'Job';
  return {
    namespace,
    labels: lacksIndex ? { ...labels, [JOB_INDEX]: String(index) } : labels,
    podRules: needs?.podRules ?? NO_RULES,
  };
}

/** A pod that is terminating holds its node's room until it is gone. Once its quota is free, nothing counts on that. */
function columnsOf({ pod, reservation }: Member, state: MemberState | undefined): readonly Column[] | undefined {
  if (state === undefined) return undefined;
  if (reservation?.purpose === 'overdue') return COLUMNS.reserved;
  const { present, planned } = STATES[state];
  if (state === 'running' && isService(pod)) return FIXED;
  if (planned) return present ? COLUMNS.both : COLUMNS.planned;
  if (present) return COLUMNS.present;
  return pod.scheduled && !pod.outcome ? FIXED : undefined;
}

/** Follows the nodes: what they offer, and what takes room on them. */
export class Placements implements Placing {
  readonly nodes = new Nodes();
  readonly closures = new Closures(this.nodes);
  readonly devices = new NodeDevices(this.nodes);
  readonly volumes = new Volumes<Member | string>();
  readonly #avoided = new AvoidedNodes();
  readonly #daemons = new Daemons(this.nodes);
  readonly #counters = new PodCounters(this.nodes.attracting, (name) => this.labelsOfNamespace(name));
  readonly outsiders = new Outsiders(this.nodes, this.#counters, this.volumes, this.#daemons);
  readonly pins = new Pins(this.nodes, this.#avoided);
  readonly timers = [this.pins.checks, this.#avoided.timers, this.#daemons.timers];
  /** The members that anything here refers to, each with the rules that it has been counted with. */
  readonly #followed = new Map<Member, readonly PodRule[]>();
  readonly #reaches = new Map<string, Reach>();
  /** The pods that their kubelets have just rejected. */
  readonly #rejected: PodRecord[] = [];

  constructor(private readonly labelsOfNamespace: (name: string) => Labels) {}

  /** Whether a managed pod has a rule between pods, for which the labels of all others must be known. */
  get needsLabels(): boolean {
    return this.#counters.rules > 0;
  }

  apply(change: NodeChange, groups: Groups, now: number): void {
    const { nodes, outsiders } = this;
    if (change.kind === 'node') {
      this.devices.describe(change.name, change.node);
      this.#daemons.changed.add(change.name);
    } else if (change.kind === 'volumeLimits') this.devices.setVolumeLimits(change.name, change.limits);
    else if (change.kind === 'outsider') outsiders.set(change.uid, change.pod);
    else if (change.kind === 'outsiderLabels') outsiders.label(change.uid, change.namespace, change.labels);
    else if (change.kind === 'daemonSet') this.#daemons.set(change.uid, change.daemon);
    else if (change.kind === 'labelsKnown') {
      if (!change.known) outsiders.dropLabels();
      nodes.setLabelsKnown(change.known);
    } else if (change.kind === 'volume') {
      for (const user of this.volumes.set(change.name, change.volume)) {
        if (typeof user === 'string') outsiders.recount(user);
        else groups.update(user, now);
      }
    } else {
      if (nodes.known === undefined) for (const group of groups.byKey.values()) groups.changed.add(group);
      nodes.setKnown(change.known);
    }
  }

  namespaceChanged(): void {
    this.#counters.refreshByNamespace();
  }

  /** Takes in what concerns many pods or nodes at once, and the time. */
  catchUp(groups: Groups, now: number): void {
    for (const pod of this.#rejected.splice(0)) this.#avoided.learn(pod, pod.node ?? '', now);
    const fresh = new Set(this.#counters.fresh);
    const isAvoiding = this.#avoided.takeChanged(now);
    this.#counters.fresh.clear();
    if (fresh.size > 0) this.outsiders.recountFor(fresh);
    const concerns = ({ pod }: Member): boolean =>
      (fresh.size > 0 && this.#counters.concerns(fresh, subjectOf(pod))) || (pod.gated && isAvoiding?.(pod) === true);
    for (const member of fresh.size > 0 || isAvoiding ? groups.members.values() : [])
      if (concerns(member)) groups.update(member, now);
    this.#daemons.review(now);
  }

  reachOf(pod: PodRecord): Reach {
    if (!pod.gated) return ANYWHERE;
    const claims = pod.needs?.volumes ?? [];
    const avoided = this.#avoided.by(pod);
    const ties = this.#counters.isIdle ? [] : this.#counters.tiesOf(subjectOf(pod));
    const counters = this.#countersOf(pod);
    if (claims.length + avoided.length + ties.length + counters.length === 0) return ANYWHERE;
    const reach = { ...this.volumes.of(pod.namespace, claims), counters, ties, avoided };
    const key = JSON.stringify(reach);
    return cached(this.#reaches, REACHES_KEPT, key, () => ({ ...reach, key }));
  }

  follow(member: Member, state?: MemberState): void {
    const { node, pod } = member;
    const columns = node === undefined ? undefined : columnsOf(member, state);
    const counts = columns !== undefined || (state !== undefined && STATES[state].alive);
    this.#keepRules(
      member,
      counts ? (pod.needs?.podRules ?? NO_RULES) : NO_RULES,
      counts && (columns ?? pod.needs) !== undefined,
    );
    if (pod.outcome && pod.refused && this.nodes.allocationOf(member)) this.#rejected.push(pod);
    if (columns) this.nodes.allocate(member, node, [...takenByPod(pod), ...this.#countersOf(pod)], columns);
    else this.nodes.allocate(member);
    this.volumes.follow(member, pod.namespace, pod.needs?.volumes ?? [], counts);
    this.devices.follow(member, columns !== undefined);
    this.pins.follow(member, state);
  }

  setPolicy(policy: Policy): void {
    if (!places(policy)) for (const member of this.#followed.keys()) this.follow(member);
  }

  #keepRules(member: Member, rules: readonly PodRule[], isFollowed: boolean): void {
    const before = this.#followed.get(member) ?? NO_RULES;
    if (rules !== before) {
      this.#counters.ask(rules, 1);
      this.#counters.ask(before, -1);
    }
    if (isFollowed) this.#followed.set(member, rules);
    else this.#followed.delete(member);
  }

  #countersOf(pod: PodRecord): Takes {
    const claims = pod.needs?.volumes;
    const ofPods = this.#counters.isIdle ? [] : this.#counters.countersOf(subjectOf(pod));
    return [
      ...ofPods.map((counter) => [counter, 1] as const),
      ...(claims?.length ? this.volumes.of(pod.namespace, claims).counters : []),
    ];
  }
}
