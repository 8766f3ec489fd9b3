import { drain, largest, tally } from '../collections.ts';
import { mayUse, type Backoff, type NamespaceRecord } from '../config/policy.ts';
import { delay, REPEAT } from '../groups/backoff.ts';
import type { Part } from '../groups/charge.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Groups } from '../groups/groups.ts';
import { REQUEST_LIFETIME_MS } from '../limits.ts';
import type { Candidate } from '../order/candidate.ts';
import { provisionedIn } from '../order/capacity.ts';
import type { Admitted } from '../order/next.ts';
import { wouldWait } from '../order/observing.ts';
import { allOf } from '../pods/amounts.ts';
import type { Provisioned } from '../pods/flavor.ts';
import { isSteered } from '../quota/flavors.ts';
import type { Queue } from '../quota/queue.ts';
import type { Cache } from './cache.ts';
import type { Decision, Failure, ReadBack, ReleaseDecision } from './decision.ts';
import type { Round } from './round.ts';
import { assignMembers, unplaced } from './node-assignment.ts';

/** The rest of a group whose release was cut short consumes what its first members do. */
function provisionedFor({ capacity, kind, group, queue, parts }: Candidate, part: Part): Provisioned | undefined {
  if (!provisionedIn(part, queue)) return undefined;
  if (kind === 'cutShort') return membersOf(group.in('running')).find(({ pod }) => pod.provisioned)?.pod.provisioned;
  const { className } = parts.map((one) => provisionedIn(one, queue)).find(Boolean)?.provisioning ?? {};
  return capacity?.state === 'provided' && className ? { request: capacity.request, className } : undefined;
}

/** As many as the writer sends at once, so an outage lets no more past a pause than a healthy API server does. */
const MOST_UNDER_WAY = 32;

/** How often a release that is kept back is judged again. */
const JUDGE_MS = 2000;
/** A release carries its time, from which its pod's timeouts count. So an older one is given up, and decided afresh. */
const REPEATED_FOR_MS = 120_000;

/** The releases that are decided. Each holds its quota until the watch confirms it, or shows that it cannot be. */
export class Releases {
  /** Those that the writer has, and how many of them each queue has. */
  readonly #writing = new Set<ReleaseDecision>();
  readonly #byQueue = new Map<string, number>();
  readonly #repeats = new Set<Member>();
  /** Those with no known outcome, each with the time of its last try, and how many of them each queue has. */
  readonly #inDoubt = new Map<ReleaseDecision, number>();
  readonly #inDoubtByQueue = new Map<string, number>();
  /** How many of each queue are being read back. One that has not landed leaves its gang short. */
  readonly #readingByQueue = new Map<string, number>();

  constructor(
    private readonly groups: Groups,
    private readonly mintId: () => string,
    private readonly namespaceOf: (name: string) => NamespaceRecord,
  ) {}

  readonly writing = ({ path }: Queue): number => this.#byQueue.get(path) ?? 0;

  /**
   * Whether another release could be sent at once. The writer takes queues in turn, so a queue with nothing to write
   * need not wait for another's backlog. With no `queue`, whether that is so for any.
   */
  canSend(mostWrites: number, queue?: Queue): boolean {
    return (
      this.#writing.size < mostWrites || (this.#byQueue.size < mostWrites && (!queue || this.writing(queue) === 0))
    );
  }

  /** Whether a queue must first learn what became of its earlier releases. That holds up no other queue. */
  readonly isInDoubt = (queue: Queue): boolean => {
    const inDoubt = this.#inDoubtByQueue.get(queue.path) ?? 0;
    if (inDoubt > 0 && this.#readingByQueue.has(queue.path)) return true;
    return inDoubt > 0 && inDoubt + this.writing(queue) >= MOST_UNDER_WAY;
  };

  decide({ candidate, assignment, assigned }: Admitted, { cache, now, decisions }: Round): void {
    const { group, queue } = candidate;
    const targets = assignMembers(candidate, assigned, cache.room);
    const elsewhere = unplaced(candidate, cache.room);
    const groupId = (group.id = group.settledId() ?? this.mintId());
    const early = wouldWait(candidate, cache.candidatesOf(group), cache.treeOf(queue).state);
    const chosen = assignment.map((part) => ({
      ...part,
      provisioned: provisionedFor(candidate, part),
      members: part.podSet.members.take(part.count),
    }));
    // Another replica's clock stamped the members. A successor knows those that were left by their being no younger.
    const newest = largest(chosen, ({ members }) => members.at(-1)?.pod.queuedAt ?? now);
    const at = group.kind === 'lone' ? now : Math.max(now, newest);
    for (const { podSet, flavor: name, provisioned, members } of chosen) {
      const given = queue.flavors.find((flavor) => flavor.name === name);
      const steers = queue.policy.enforce && isSteered(podSet.sample, queue);
      const flavor = given && !steers ? { ...given, nodeLabels: {}, tolerations: [] } : given;
      const chargedTo = queue.path;
      const { maxRuntime } = queue.policy;
      for (const member of members) {
        const pin = targets.get(member) ?? elsewhere;
        const release: ReleaseDecision = {
          kind: 'release',
          pod: member.pod,
          groupId,
          flavor,
          pin,
          chargedTo,
          maxRuntime,
          provisioned,
          wouldWait: early,
          at,
        };
        this.groups.reserve(
          member,
          {
            purpose: 'release',
            flavor: name,
            node: pin?.node,
            chargedTo,
            until: Infinity,
            release,
            surges: candidate.kind === 'surge',
          },
          now,
        );
        this.#hand(release, decisions);
      }
    }
  }

  written(release: ReleaseDecision, failure: Failure | undefined, backoff: Backoff, now: number): void {
    if (this.#writing.delete(release)) tally(this.#byQueue, release.chargedTo, -1);
    const member = this.groups.members.get(release.pod.uid);
    if (!failure || member?.reservation?.release !== release) return;
    if (failure.kind === 'refused') {
      const { since = now, tries = 0 } = member.refusal ?? {};
      member.refusal = { message: failure.message, since, tries: tries + 1, until: now + delay(backoff, tries + 1) };
      this.groups.reserve(member, undefined, now);
    } else {
      const failures = (member.reservation.failures ?? 0) + 1;
      const until = now + Math.max(failure.retryAfter ?? 0, delay(REPEAT, failures));
      this.groups.reserve(member, { ...member.reservation, failures, until }, now);
      if (!this.#inDoubt.has(release)) tally(this.#inDoubtByQueue, release.chargedTo, 1);
      this.#inDoubt.set(release, now);
    }
  }

  /** A release that has not landed gives its quota back. */
  readBack({ pod, release }: ReadBack, failure: Failure | undefined, now: number): void {
    const member = this.groups.members.get(pod.uid);
    if (this.#readingByQueue.has(release.chargedTo)) tally(this.#readingByQueue, release.chargedTo, -1);
    if (member?.release !== release) return;
    if (failure) this.#judgeAt(member, now + REPEAT.max, now);
    else this.groups.reserve(member, undefined, now);
  }

  /** The time has come to judge a member's release again. */
  repeat(member: Member, now: number): void {
    this.#repeats.add(member);
    this.#judgeAt(member, Infinity, now);
  }

  due({ cache, now, decisions }: Round): void {
    for (const release of this.#inDoubt.keys())
      if (this.groups.members.get(release.pod.uid)?.release !== release) this.#endDoubt(release);
    for (const member of drain(this.#repeats)) {
      const { release, pod } = member;
      if (!release) continue;
      if (this.#mayRepeat(member, cache, now < release.at + REPEATED_FOR_MS)) this.#hand(release, decisions);
      else if (now < (this.#inDoubt.get(release) ?? 0) + REQUEST_LIFETIME_MS)
        this.#judgeAt(member, now + JUDGE_MS, now);
      else {
        tally(this.#readingByQueue, release.chargedTo, 1);
        decisions.push({ kind: 'readBack', pod, release });
      }
    }
  }

  /**
   * Only while it is recent, has its quota and its node, and its queue is open to it. A gang that has begun is finished
   * however late, and in a pause too. A queue that only observes releases the rest anyway, once it decides afresh.
   */
  #mayRepeat(member: Member, cache: Cache, isRecent: boolean): boolean {
    const group = this.groups.groupOf(member);
    const { queue, cost } = cache.chargeOf(member) ?? {};
    const { chargedTo, flavor, node, surges } = member.reservation ?? {};
    if (!group || !cost || !queue || queue.path !== chargedTo || !queue.policy.isLeaf) return false;
    if (!mayUse(this.namespaceOf(group.namespace), queue.policy)) return false;
    if (!queue.policy.enforce) return isRecent;
    const { present } = cache.treeOf(queue);
    if (!allOf(cost, (slot) => present.available(queue, slot) + (surges ? queue.surge(slot) : 0n) >= 0n)) return false;
    if (node !== undefined && !cache.room.nodes.byName.get(node)?.usable) return false;
    const { quorum, missing } = group.census();
    const isHeldBack = queue.policy.paused || queue.pausedFlavors.has(flavor) || member.pod.hold;
    if (isRecent && !isHeldBack && missing === 0) return true;
    const landed = membersOf(group.in('running')).filter(({ pod }) => !pod.gated).length;
    return landed > 0 && landed < quorum;
  }

  #judgeAt(member: Member, until: number, now: number): void {
    this.groups.reserve(member, member.reservation && { ...member.reservation, until }, now);
  }

  #endDoubt(release: ReleaseDecision): void {
    if (this.#inDoubt.delete(release)) tally(this.#inDoubtByQueue, release.chargedTo, -1);
  }

  #hand(release: ReleaseDecision, decisions: Decision[]): void {
    this.#endDoubt(release);
    if (!this.#writing.has(release)) tally(this.#byQueue, release.chargedTo, 1);
    this.#writing.add(release);
    decisions.push(release);
  }
}
