import { FIXED } from '../nodes/node.ts';
import type { Nodes } from '../nodes/nodes.ts';
import type { InUse, PodCounters, Subject } from '../nodes/pod-counters.ts';
import { isCounter, spareOf, type NodeChange, type Outsider } from '../nodes/records.ts';
import type { Labels } from '../pods/selector.ts';
import { podsOfDaemonSet, type Daemons } from './daemons.ts';
import type { Volumes } from './volumes.ts';

const subjectOf = ({ namespace = '', labels, podRules = [] }: Outsider): Subject => ({ namespace, labels, podRules });

/** Allocates what unmanaged pods take. Of most, it keeps no more than that. */
export class Outsiders {
  /** Those whose counters can change with other objects. */
  readonly #records = new Map<string, Outsider>();

  constructor(
    private readonly nodes: Nodes,
    private readonly counters: PodCounters,
    private readonly volumes: Pick<Volumes<string>, 'of' | 'follow'>,
    private readonly daemons: Daemons,
  ) {}

  set(uid: string, pod: Outsider | undefined): void {
    const old = this.#records.get(uid);
    if (pod) this.counters.repel(pod.podRules ?? [], 1);
    if (old) this.counters.repel(old.podRules ?? [], -1);
    if (old) this.volumes.follow(uid, old.namespace ?? '', old.volumes ?? [], false);
    if (pod) this.volumes.follow(uid, pod.namespace ?? '', pod.volumes ?? [], true);
    if (pod && (pod.labels || pod.podRules?.length || pod.volumes?.length)) this.#records.set(uid, pod);
    else this.#records.delete(uid);
    this.#allocate(uid, pod);
  }

  /** The watch's word is newer than a list's. */
  label(uid: string, namespace: string, labels: Labels): void {
    const pod = this.#records.get(uid) ?? this.#asAllocated(uid);
    if (pod && !pod.labels) this.set(uid, { ...pod, namespace, labels });
  }

  dropLabels(): void {
    for (const [uid, pod] of [...this.#records]) this.set(uid, { ...pod, labels: undefined });
  }

  /** After a change to its volumes. */
  recount(uid: string): void {
    this.#allocate(uid, this.#records.get(uid));
  }

  /** For selectors that have come into use. */
  recountFor(fresh: ReadonlySet<InUse>): void {
    const terms = [...fresh].flatMap(({ pods, rules }) => (rules > 0 ? pods.terms : []));
    const named = terms.some(({ namespaceSelector }) => namespaceSelector)
      ? undefined
      : new Set(terms.flatMap(({ namespaces }) => namespaces));
    for (const [uid, pod] of terms.length > 0 ? this.#records : [])
      if (named?.has(pod.namespace ?? '') !== false && this.counters.concerns(fresh, subjectOf(pod)))
        this.#allocate(uid, pod);
  }

  /** What would tell another engine the same. */
  *inputs(): Generator<NodeChange> {
    for (const [uid] of this.nodes.outsiders())
      yield { kind: 'outsider', uid, pod: this.#records.get(uid) ?? this.#asAllocated(uid) };
  }

  #asAllocated(uid: string): Outsider | undefined {
    const allocation = this.nodes.allocationOf(uid);
    return allocation && { node: allocation.node.name, takes: allocation.takes };
  }

  #takenBy(pod: Outsider): Outsider['takes'] {
    const { takes, givesWay, daemonSet, namespace = '', volumes = [] } = pod;
    const counters = this.counters.isIdle ? [] : this.counters.countersOf(subjectOf(pod));
    if (givesWay) counters.push(...counters.map(spareOf));
    if (daemonSet) counters.push(podsOfDaemonSet(daemonSet));
    return [
      ...(givesWay ? takes.map(([name, amount]) => [spareOf(name), amount] as const) : takes),
      ...counters.map((counter) => [counter, 1] as const),
      ...(volumes.length > 0 ? this.volumes.of(namespace, volumes).counters : []),
    ];
  }

  #allocate(uid: string, pod: Outsider | undefined): void {
    const { nodes } = this;
    const old = nodes.allocationOf(uid);
    const takes = pod && this.#takenBy(pod);
    for (const [all = [], sign] of [
      [old?.takes, -1n],
      [takes, 1n],
    ] as const) {
      for (const [resource, amount] of all) {
        const total = (nodes.unmanaged.get(resource) ?? 0n) + sign * BigInt(amount);
        if (total > 0n) nodes.unmanaged.set(resource, total);
        else nodes.unmanaged.delete(resource);
      }
    }
    if (old?.takes.some(([resource]) => isCounter(resource))) this.daemons.changed.add(old.node.name);
    if (pod?.daemonSet) this.daemons.changed.add(pod.node);
    nodes.allocate(uid, pod?.node, takes, FIXED);
  }
}
