import { ensure } from '../collections.ts';
import { hasPercentages, outcomeOf, withPercentages } from '../config/percentages.ts';
import type { Policy } from '../config/policy.ts';
import type { Closures } from '../nodes/closures.ts';
import type { Nodes } from '../nodes/nodes.ts';
import { Calendar } from './calendar.ts';

/** A policy that time or the nodes have made of the same text. */
export interface PolicyUpdate {
  readonly policy: Policy;
  /** The queues that differ, by name. Nothing, if the queues must be built anew. */
  readonly changed: ReadonlySet<string> | undefined;
}

/** Works out the policy that is in force: the written one, with its open windows, and with its percentages as amounts. */
export class InForce {
  calendar: Calendar | undefined;
  /** The policy with its windows, if that has percentages, and what they last came to. */
  #relative: { policy: Policy; layoutVersion?: number; outcome?: string } | undefined;

  constructor(
    private readonly nodes: Nodes,
    private readonly closures: Closures,
  ) {}

  /** Whether the percentages are still to be worked out. */
  get awaitsNodes(): boolean {
    return this.#relative !== undefined && this.#relative.outcome === undefined && this.nodes.known === false;
  }

  /** Whether the nodes have changed since the percentages were worked out. */
  get isOutdated(): boolean {
    const relative = this.#relative;
    const { known, layoutVersion } = this.nodes;
    return known === true && relative !== undefined && relative.layoutVersion !== layoutVersion;
  }

  adopt(written: Policy, now: number): Policy {
    this.calendar = new Calendar(written, now, (policy) => this.#resolve(policy));
    this.closures.set(this.calendar.spans);
    return this.#follow(this.calendar.policy);
  }

  /** Nothing, unless a window's edge or the nodes have changed a queue. */
  revise(now: number): PolicyUpdate | undefined {
    const passed = this.calendar?.advance(now) ?? [];
    if (passed.length > 0) this.closures.set(this.calendar?.spans ?? []);
    const named = passed.flatMap(({ window }) => [...window.queues.keys()]);
    if (!this.calendar || (named.length === 0 && !this.isOutdated)) return undefined;
    const { policy: relative, outcome } = this.#relative ?? {};
    const policy = this.#follow(named.length > 0 || !relative ? this.calendar.policy : relative);
    const moved = outcome === this.#relative?.outcome ? [] : [...policy.queues.values()].filter(hasPercentages);
    if (named.length + moved.length === 0) return undefined;
    this.calendar.forgetEdges();
    const isInPlace = passed.every((span) => this.calendar?.fitsInPlace(span));
    return { policy, changed: isInPlace ? new Set([...named, ...moved.map(({ name }) => name)]) : undefined };
  }

  /** While nodes cannot be watched, those that were last seen count. */
  #follow(policy: Policy): Policy {
    const isKnown = this.nodes.known === true || this.#relative?.outcome !== undefined;
    this.#relative = [...policy.queues.values()].some(hasPercentages) ? { policy } : undefined;
    if (!this.#relative || !isKnown) return policy;
    const resolved = this.#resolve(policy);
    this.#relative = { policy, layoutVersion: this.nodes.layoutVersion, outcome: outcomeOf(resolved) };
    return resolved;
  }

  #resolve(policy: Policy): Policy {
    const offered = new Map<string, bigint>();
    return withPercentages(policy, (resource, flavor) =>
      ensure(offered, `${resource} ${flavor?.name ?? ''}`, () => this.nodes.offered(resource, flavor)),
    );
  }
}
