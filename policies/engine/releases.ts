import { drain, tally } from '../collections.ts';
import type { Backoff } from '../config/policy.ts';
import { delay, REPEAT } from '../groups/backoff.ts';
import type { Part } from '../groups/charge.ts';
import type { Member } from '../groups/member.ts';
import { membersOf } from '../groups/pod-set.ts';
import type { Roster } from '../groups/roster.ts';
import type { Candidate } from '../order/candidate.ts';
import { provisionedIn } from '../order/capacity.ts';
import type { Admitted } from '../order/next.ts';
import { wouldWait } from '../order/observing.ts';
import type { Provisioned } from '../pods/flavor.ts';
import { isSteered } from '../quota/flavors.ts';
import type { Queue } from '../quota/queue.ts';
import type { Decision, Failure, ReleaseDecision } from './decision.ts';
import type { Round } from './round.ts';
import { seat } from './seating.ts';

/** The rest of a group whose release was cut short consumes what its first members do. */
function provisionedFor({ capacity, kind, group, queue, parts }: Candidate, part: Part): Provisioned | undefined {
  if (!provisionedIn(part, queue)) return undefined;
  if (kind === 'cutShort') return membersOf(group.in('running')).find(({ pod }) => pod.provisioned)?.pod.provisioned;
  const { className } = parts.map((one) => provisionedIn(one, queue)).find(Boolean)?.provisioning ?? {};
  return capacity?.state === 'provided' && className ? { request: capacity.request, className } : undefined;
}

/** As many as the writer sends at once, so an outage lets no more past a pause than a healthy API server does. */
const MOST_UNDER_WAY = 32;

/** The releases that are decided. Each holds its quota until the watch confirms it, or shows that it cannot be. */
export class Releases {
  /** Those that the writer has, and how many of them each queue has. */
  readonly #writing = new Set<ReleaseDecision>();
  readonly #byQueue = new Map<string, number>();
  readonly #repeats = new Set<Member>();
  /** Those that wait to be sent again, and how many of them each queue has. */
  readonly #inDoubt = new Set<ReleaseDecision>();
  readonly #inDoubtByQueue = new Map<string, number>();

  constructor(
    private readonly roster: Roster,
    private readonly mintId: () => string,
  ) {}

  readonly writing = ({ path }: Queue): number => this.#byQueue.get(path) ?? 0;

  /**
   * Whether another release could be sent at once. The writer takes queues in turn, so a queue with nothing to write
   * need not wait for another's backlog. With no `queue`, whether that is so for any.
   */
  hasRoom(budget: number, queue?: Queue): boolean {
    return this.#writing.size < budget || (this.#byQueue.size < budget && (!queue || this.writing(queue) === 0));
  }

  /** Whether a queue must first learn what became of its earlier releases. That holds up no other queue. */
  readonly isInDoubt = (queue: Queue): boolean => {
    const inDoubt = this.#inDoubtByQueue.get(queue.path) ?? 0;
    return inDoubt > 0 && inDoubt + this.writing(queue) >= MOST_UNDER_WAY;
  };

  decide({ candidate, assignment, seats }: Admitted, { books, now, decisions }: Round): void {
    const { group, queue } = candidate;
    const seated = seat(candidate, seats, books.room.shapes);
    const groupId = (group.id = group.settledId() ?? this.mintId());
    const early = wouldWait(candidate, books.candidatesOf(group), books.treeOf(queue).state);
    const chosen = assignment.map((part) => ({
      ...part,
      provisioned: provisionedFor(candidate, part),
      members: part.podSet.members.take(part.count),
    }));
    for (const { podSet, flavor: name, provisioned, members } of chosen) {
      const given = queue.flavors.find((flavor) => flavor.name === name);
      const steers = queue.policy.enforce && isSteered(podSet.sample, queue);
      const flavor = given && !steers ? { ...given, nodeLabels: {}, tolerations: [] } : given;
      const [chargedTo, { maxRuntime }] = [queue.path, queue.policy];
      for (const member of members) {
        const { node, pin } = seated.get(member) ?? {};
        member.expectedOn = node;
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
          at: now,
        };
        const reservation = {
          purpose: 'release',
          flavor: name,
          node,
          chargedTo,
          awaitsPods: false,
          until: Infinity,
          release,
        } as const;
        this.roster.reserve(member, reservation, now);
        this.#hand(release, decisions);
      }
    }
  }

  written(release: ReleaseDecision, failure: Failure | undefined, backoff: Backoff, now: number): void {
    if (this.#writing.delete(release)) tally(this.#byQueue, release.chargedTo, -1);
    const member = this.roster.members.get(release.pod.uid);
    if (!failure || member?.reservation?.release !== release) return;
    if (failure.kind === 'refused') {
      const { since = now, tries = 0 } = member.refusal ?? {};
      member.refusal = { message: failure.message, since, tries: tries + 1, until: now + delay(backoff, tries + 1) };
      this.roster.reserve(member, undefined, now);
    } else {
      const failures = (member.reservation.failures ?? 0) + 1;
      const until = now + Math.max(failure.retryAfter ?? 0, delay(REPEAT, failures));
      this.roster.reserve(member, { ...member.reservation, failures, until }, now);
      if (!this.#inDoubt.has(release)) tally(this.#inDoubtByQueue, release.chargedTo, 1);
      this.#inDoubt.add(release);
    }
  }

  /** The time has come to send a member's release again. */
  repeat(member: Member, now: number): void {
    this.#repeats.add(member);
    this.roster.reserve(member, member.reservation && { ...member.reservation, until: Infinity }, now);
  }

  due(decisions: Decision[]): void {
    for (const release of this.#inDoubt)
      if (this.roster.members.get(release.pod.uid)?.release !== release) this.#endDoubt(release);
    for (const { release } of drain(this.#repeats)) if (release) this.#hand(release, decisions);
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
