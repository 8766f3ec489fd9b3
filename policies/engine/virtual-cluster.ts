import type { Decision, Failure, ReleaseDecision } from './decision.ts';
import { Engine } from './engine.ts';
import type { Input } from './input.ts';
import { GATE } from '../keys.ts';
import type { NodeChange, NodeRecord } from '../nodes/records.ts';
import type { PodRecord } from '../pods/record.ts';
import { deadlineOf } from '../pods/release.ts';

/** The pod as the watch would show it after its release, once it is bound. */
function afterRelease(release: ReleaseDecision): PodRecord {
  const { pod, groupId, flavor, pin, chargedTo, provisioned, wouldWait, at } = release;
  const gates = pod.gates.filter((gate) => gate !== GATE);
  return {
    ...pod,
    node: pin?.node,
    gates,
    gated: false,
    scheduled: true,
    groupId,
    flavor: flavor?.name,
    chargedTo,
    provisioned,
    wouldWait,
    admittedAt: at,
    deadline: deadlineOf(release),
  };
}

export const changesFor = (nodes: readonly NodeRecord[]): NodeChange[] =>
  nodes.map((node) => ({ kind: 'node', name: node.name, node }));

/**
 * The engine in virtual time, for `simulate`, `policy diff` and the tests. As it stands, every write succeeds and victims
 * leave at once. A subclass that overrides `write` can be less kind.
 */
export class VirtualCluster {
  /** When the engine asked to be woken. */
  wakeAt = Infinity;
  /** How many releases are decided before any is written. */
  mostWrites = 1;
  #ids = 0;
  engine = this.newEngine();

  /** `onWritten` hears of each decision that was carried out. */
  constructor(
    public now: number,
    private readonly onWritten?: (decision: Decision) => void,
  ) {}

  apply(input: Input): this {
    this.engine.apply(input, this.now);
    return this;
  }

  /** Tells the engine all that there is to know of nodes. With nothing, it goes on releasing on quota alone. */
  withNodes(changes: readonly NodeChange[] | undefined): this {
    for (const change of changes ?? []) this.apply(change);
    return changes ? this.apply({ kind: 'nodesKnown', known: true }) : this;
  }

  /** Carries out what the engine decides, until it has no more to say. */
  settle(): this {
    for (let busy = true; busy;) {
      const { decisions, wakeAt } = this.engine.decide(this.now, this.mostWrites);
      this.wakeAt = wakeAt;
      busy = decisions.length > 0 || wakeAt <= this.now;
      for (const decision of decisions) this.carryOut(decision);
    }
    return this;
  }

  protected newEngine(): Engine {
    return new Engine(() => `id-${++this.#ids}`);
  }

  protected carryOut(decision: Decision): void {
    const failure = this.write(decision);
    this.apply({ kind: 'written', decision, failure });
    if (!failure) this.onWritten?.(decision);
  }

  /** Does what the API server would, and shows the engine the result. */
  protected write(decision: Decision): Failure | undefined {
    if (decision.kind === 'release') this.apply({ kind: 'pod', pod: afterRelease(decision) });
    if (decision.kind === 'remove') this.apply({ kind: 'podGone', uid: decision.pod.uid });
    if (decision.kind === 'reprieve')
      this.apply({ kind: 'pod', pod: { ...decision.pod, evictedFor: undefined, interruptedBy: undefined } });
    for (const { pods } of decision.kind === 'evict' ? decision.victims : []) {
      for (const { uid } of pods) this.apply({ kind: 'podGone', uid });
    }
    return undefined;
  }
}
