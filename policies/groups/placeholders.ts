import { min, NOTHING, type Amounts } from '../pods/amounts.ts';
import type { Cause } from '../pods/causes.ts';
import type { PodRecord } from '../pods/record.ts';
import { wants } from '../workloads/record.ts';
import type { Group } from './group.ts';
import { Member, type MemberState } from './member.ts';
import { membersOf, sizeOf, type PodSet } from './pod-set.ts';

/** Nobody waits for what these interruptions free, so it is kept until the group is back in line. */
const REQUEUEING: readonly (Cause | undefined)[] = ['recovery', 'runLimit', 'window', 'operator'];

/** For a member that has left this pod set. */
function placeholderFor({ pod, node, cause }: Member, { flavor, chargedTo, sample }: PodSet): Member {
  const devices = pod.devices && { ...pod.devices, shared: undefined };
  const room = cause === 'pinLost' ? undefined : node;
  return new Member(
    {
      ...pod,
      requests: sample.requests,
      reserve: NOTHING,
      devices,
      node: room,
      expectedOn: undefined,
      interruptedBy: cause,
    },
    { purpose: 'replacement', flavor, node: room, chargedTo, until: Infinity },
  );
}

function less(amounts: Amounts, taken: Amounts): Amounts {
  const left = [...amounts].map(([name, amount]) => [name, amount - min(amount, taken.get(name) ?? 0n)] as const);
  return new Map(left.filter(([, amount]) => amount > 0n));
}

/** What is left of each placeholder that a released newcomer draws on. Those whose pods have left are used first. */
function placeholdersAfter(group: Group, requests: Amounts): Map<Member, Amounts> {
  const left = new Map<Member, Amounts>();
  for (const { sample, members } of [...group.in('vacant'), ...group.in('vacating')]) {
    for (const placeholder of members) {
      if (![...requests.keys()].some((name) => sample.requests.has(name))) break;
      left.set(placeholder, less(sample.requests, requests));
      requests = less(requests, sample.requests);
    }
  }
  return left;
}

const placeholdersIn = (group: Group): PodSet[] => group.in('vacating', 'vacant');

/** Whether the pod's workload will make it again, as far as that is known. `others` is how many its group has besides. */
function isWanted(group: Group, pod: PodRecord, others: number): boolean {
  const { record, goesOn } = group.workloadOf(pod.workloadRef) ?? {};
  const most = group.workloads.length === 1 ? (record?.mostPods ?? Infinity) : Infinity;
  return goesOn !== false && (!record || wants(record, pod)) && others < most;
}

interface Filing {
  update(member: Member, now: number, pod?: PodRecord): void;
  remove(member: Member, now: number): void;
}

/** Keeps a lost member's quota and room for its replacement, for as long as one is to come. */
export class Placeholders {
  /** The policy's `replacementGrace`. */
  grace = 0;

  constructor(private readonly groups: Filing) {}

  /**
   * A member that is lost leaves a placeholder, and one that is released uses placeholders up. One that reaches its limit leaves
   * none. One that is evicted to make way frees all of its group's.
   */
  follow(group: Group, member: Member, from: PodSet | undefined, to: MemberState | undefined, now: number): void {
    const { pod, evicted, cause } = member;
    const isLost = from?.state === 'running' && to !== 'running' && to !== 'succeeded' && pod.outcome !== 'outOfTime';
    const makesWay = isLost && (evicted || group.kind === 'lone') && cause !== 'pinLost' && !REQUEUEING.includes(cause);
    if (makesWay || !(group.alive || group.isExpected)) this.drop(group, now);
    else if (isLost) this.#keep(group, member, from, now);
    else if (from?.state !== 'running' && to === 'running') this.#useUp(group, pod, now);
    if (to !== 'leaving') this.#start(member, now);
    if (to === 'waiting' || from?.state === 'leaving') this.#endIfBack(group, now);
  }

  /** After a change to its workload. What a stand-in holds ends with the stand-in. */
  dropUnwanted(group: Group, now: number): void {
    let others = sizeOf(group.in('running'));
    const isUnwanted = (pod: PodRecord): boolean =>
      !(group.alive || group.isExpected) || !isWanted(group, pod, others++);
    this.drop(group, now, ({ pod }) => !pod.standIn && isUnwanted(pod));
  }

  drop(group: Group, now: number, only?: (placeholder: Member) => boolean): void {
    for (const placeholder of membersOf(placeholdersIn(group)))
      if (only?.(placeholder) !== false) this.groups.remove(placeholder, now);
  }

  /** A lone pod's replacement is a group of its own, and takes the placeholder with it. */
  handOver(from: Group, to: Group, now: number): void {
    for (const placeholder of membersOf(placeholdersIn(from))) {
      const { reservation, pod } = placeholder;
      this.groups.remove(placeholder, now);
      Object.assign(placeholder, { reservation, pod: { ...pod, group: { kind: to.kind, key: to.key } } });
      this.groups.update(placeholder, now);
    }
  }

  #keep(group: Group, member: Member, from: PodSet, now: number): void {
    if (member.placeholder) this.groups.remove(member.placeholder, now);
    const others = sizeOf(group.in('running', 'vacating', 'vacant'));
    member.placeholder = isWanted(group, member.pod, others) ? placeholderFor(member, from) : undefined;
    if (member.placeholder) this.groups.update(member.placeholder, now);
  }

  #useUp(group: Group, newcomer: PodRecord, now: number): void {
    for (const [placeholder, requests] of placeholdersAfter(group, newcomer.requests)) {
      if (requests.size > 0) this.groups.update(placeholder, now, { ...placeholder.pod, requests });
      else this.groups.remove(placeholder, now);
    }
  }

  /** A placeholder's time runs from when its member is charged no more. */
  #start({ placeholder, refusal }: Member, now: number): void {
    if (placeholder?.reservation?.until !== Infinity) return;
    placeholder.reservation = { ...placeholder.reservation, until: (refusal?.since ?? now) + this.grace };
    this.groups.update(placeholder, now);
  }

  /**
   * From then on its age decides, so it gives back what it cannot use. That waits for its old pods to go, or smaller work
   * would take what they free one by one. A pod on a dead node may never go.
   */
  #endIfBack(group: Group, now: number): void {
    if (!placeholdersIn(group).some(({ members }) => REQUEUEING.includes(members.last?.cause))) return;
    const { running, waiting, quorum } = group.census();
    const isLeaving = group.in('leaving').some(({ isNodeDown }) => !isNodeDown);
    if (running === 0 && waiting >= quorum && !isLeaving) this.drop(group, now);
  }
}
