import { drain, store } from '../collections.ts';
import type { DaemonSet } from '../kubernetes.ts';
import { QUEUE } from '../keys.ts';
import { FIXED, type Node } from '../nodes/node.ts';
import type { Nodes } from '../nodes/nodes.ts';
import { counterOf, takesOf, type Daemon } from '../nodes/records.ts';
import { objectionTo } from '../nodes/suits.ts';
import { needsOf } from '../pods/needs.ts';
import { placementOf } from '../pods/placement.ts';
import { lenientQuantity } from '../pods/record.ts';
import { effectiveRequests } from '../pods/requests.ts';
import { Timers } from '../timers.ts';
import { podSpecOf } from '../workloads/template-pod.ts';

/** A pod that has not come by then is refused somewhere, and must not keep room idle. */
const EXPECTED_MS = 120_000;
/** The DaemonSet controller gives its pods a toleration of each. */
const TOLERATED = ['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable', 'network-unavailable'];

export const podsOfDaemonSet = (uid: string): string => counterOf(`pods of DaemonSet ${uid}`);

/** Nothing, if its pods wait in a queue like any others. */
export function daemonOf({ metadata, spec }: DaemonSet): Daemon | undefined {
  const { template = {} } = spec ?? {};
  if (metadata?.deletionTimestamp ?? template.metadata?.labels?.[QUEUE]) return undefined;
  const { ports, tolerations = [] } = needsOf(template) ?? {};
  const { nodeSelector = {}, terms } = placementOf(template.spec) ?? {};
  return {
    takes: takesOf(effectiveRequests({ spec: podSpecOf(template) }, lenientQuantity), ports),
    nodeSelector,
    affinity: terms,
    tolerations: [
      ...tolerations,
      ...TOLERATED.map((name) => ({ key: `node.kubernetes.io/${name}`, operator: 'Exists' })),
    ],
  };
}

/** Keeps room for the pods that DaemonSets are about to put on a node. */
export class Daemons {
  /** By node, when a pod is next given up. */
  readonly timers = new Timers<string>();
  /** The nodes to look at again. */
  readonly changed = new Set<string>();
  readonly #sets = new Map<string, Daemon>();
  /** By node and DaemonSet, since when a pod is missing. */
  readonly #missing = new Map<string, Map<string, number>>();

  constructor(private readonly nodes: Nodes) {}

  set(uid: string, daemon: Daemon | undefined): void {
    if (JSON.stringify(this.#sets.get(uid)) === JSON.stringify(daemon)) return;
    store(this.#sets, uid, daemon);
    for (const name of this.nodes.byName.keys()) this.changed.add(name);
  }

  review(now: number): void {
    for (const name of this.timers.due(now)) this.changed.add(name);
    for (const name of drain(this.changed)) {
      const node = this.nodes.byName.get(name);
      const before = this.#missing.get(name);
      const missing = new Map((node ? this.#missingOn(node) : []).map((uid) => [uid, before?.get(uid) ?? now]));
      if (missing.size > 0) this.#missing.set(name, missing);
      else this.#missing.delete(name);
      const expected = [...missing].filter(([, since]) => now < since + EXPECTED_MS);
      this.timers.set(name, Math.min(...expected.map(([, since]) => since + EXPECTED_MS)));
      const takes = expected.flatMap(([uid]) => this.#sets.get(uid)?.takes ?? []);
      this.nodes.allocate(`daemons on ${name}`, takes.length > 0 ? name : undefined, takes, FIXED);
    }
  }

  #missingOn(node: Node): string[] {
    const { record } = node;
    return [...this.#sets].flatMap(([uid, daemon]) => {
      const isMissing = record && node.row(podsOfDaemonSet(uid)).present === 0;
      return isMissing && !objectionTo(record, { ...daemon, key: uid, volumes: [] }) ? uid : [];
    });
  }
}
