import type { AvoidedNodes } from './avoided.ts';
import type { Member, MemberState } from '../groups/member.ts';
import type { Groups } from '../groups/groups.ts';
import type { Nodes } from '../nodes/nodes.ts';
import { objectionTo } from '../nodes/suits.ts';
import { Timers } from '../timers.ts';
import type { Evictions } from './evictions.ts';
import type { Round } from './round.ts';

/** kube-scheduler binds a pod that has room well within this. */
const CHECK_MS = 5000;
/** A node may come back, as after a restart. */
const NODE_LOST_MS = 30_000;
const REFUSED = 'refused by kube-scheduler';

/** Watches for pinned pods that their node can no longer take. A pin cannot be undone, so only a new pod helps. */
export class Pins {
  readonly checks = new Timers<Member>();
  readonly #fresh = new Set<Member>();
  readonly #reported = new WeakSet<Member>();
  readonly #lostSince = new WeakMap<Member, number>();

  constructor(
    private readonly nodes: Nodes,
    private readonly avoided: AvoidedNodes,
  ) {}

  follow(member: Member, state: MemberState | undefined): void {
    const { node, scheduled } = member.pod;
    if (state === 'running' && node !== undefined && !scheduled) {
      if (this.checks.get(member) === Infinity) this.#fresh.add(member);
      return;
    }
    this.#fresh.delete(member);
    this.checks.set(member, Infinity);
  }

  decide({ cache, now, decisions }: Round, groups: Groups, evictions: Evictions): void {
    for (const member of this.#fresh) this.checks.set(member, now + CHECK_MS);
    this.#fresh.clear();
    for (const member of this.checks.due(now)) {
      this.checks.set(member, now + CHECK_MS);
      const lost = this.nodes.known ? this.#lossOf(member, now) : undefined;
      const group = groups.groupOf(member);
      if (lost === undefined || !group) continue;
      const { pod } = member;
      // Nobody would make a bare pod again, so that is evicted only where the policy asks for it.
      const evicts = pod.owner !== undefined || cache.entriesOf(group)[0]?.queue.policy.startTimeout.evict;
      if (!this.#reported.has(member)) decisions.push({ kind: 'startTimeout', pod, after: 0, lost });
      this.#reported.add(member);
      if (!evicts || now < (group.spared?.until ?? 0)) continue;
      const isStillUnbound = (): boolean => !member.pod.scheduled;
      decisions.push(evictions.decide([{ group, members: [member], rule: 'pinLost' }], 'pinLost', now, isStillUnbound));
    }
  }

  /** What has become of its node, once that is beyond doubt. */
  #lossOf(member: Member, now: number): string | undefined {
    const { node, takes = [] } = this.nodes.allocationOf(member) ?? {};
    const tolerations = member.pod.needs?.tolerations ?? [];
    const rules = { key: '', nodeSelector: {}, tolerations, affinity: undefined, volumes: [] };
    const [resource] = takes.find(([name]) => node && node.row(name).present > node.row(name).total) ?? [];
    const ofNode = node?.record ? objectionTo(node.record, rules) : 'gone';
    if (resource && !ofNode) return `has too little ${resource} left, which another pod took`;
    const objection = ofNode ?? (member.pod.refused ? REFUSED : undefined);
    if (objection === REFUSED && node) this.avoided.learn(member.pod, node.name, now);
    const since = objection === undefined ? undefined : (this.#lostSince.get(member) ?? now);
    if (since !== undefined) {
      this.#lostSince.set(member, since);
      return now - since >= NODE_LOST_MS ? `is ${objection?.replace('with the', 'under the')}` : undefined;
    }
    this.#lostSince.delete(member);
    return undefined;
  }
}
