import { compareText, ensure, isRecord } from '../../../policies/collections.ts';
import { parsePolicy } from '../../../policies/config/parse.ts';
import type { Allowance, Pausable, Policy, QueuePolicy, Override, Window } from '../../../policies/config/policy.ts';
import type { Amounts } from '../../../policies/pods/amounts.ts';
import { formatQuantity, inUnits } from '../../../policies/pods/quantity.ts';
import { timeOf, formatDuration, parseDuration } from '../../../policies/pods/time.ts';

// Compares what two policies mean, so a comment, an anchor or another spelling of a value is no change.

/** A value that is not set has no `from`, or no `to`. */
export interface SettingChange {
  readonly key: string;
  readonly from?: string | undefined;
  readonly to?: string | undefined;
}

export interface QueueChange {
  readonly name: string;
  readonly change: 'added' | 'removed' | 'renamed' | 'changed';
  /** A new queue that has a removed one's name as an alias is that queue, renamed. */
  readonly formerName?: string | undefined;
  /** For a removed queue, those that answer to its name now. */
  readonly mergedInto?: string[] | undefined;
  /** Those of an added queue are compared with the defaults. */
  readonly settings: SettingChange[];
}

export interface PolicyChanges {
  readonly queues: QueueChange[];
  /** Those outside `queues`. */
  readonly settings: SettingChange[];
}

const BLANK = 'version: 1\nqueues: { blank: { namespaces: [] } }';

function exactly(milliseconds: number | undefined): string | undefined {
  if (milliseconds === undefined || milliseconds === Infinity) return undefined;
  const short = formatDuration(milliseconds);
  return parseDuration(short) === milliseconds ? short : `${milliseconds / 1000}s`;
}

const quantities = (amounts: Amounts): Record<string, string> =>
  Object.fromEntries([...amounts].map(([resource, amount]) => [resource, formatQuantity(amount, resource)]));

const percent = (part: bigint): string => `${inUnits(part)}%`;

const allowanceOf = (entry: Allowance & Pausable): object => ({
  paused: entry.pausedBecause === undefined ? entry.paused : JSON.stringify(entry.pausedBecause),
  pausedBecause: undefined,
  quota: {
    ...quantities(entry.quota),
    ...Object.fromEntries([...entry.percentages].map(([resource, part]) => [resource, percent(part)])),
  },
  percentages: undefined,
  borrowLimit: quantities(entry.borrowLimit),
  lendLimit: quantities(entry.lendLimit),
});

/** Each value by its path. What is empty or not set has no entry. */
function flatten(value: unknown, path = '', into = new Map<string, string>()): Map<string, string> {
  if (isRecord(value)) {
    for (const [key, inner] of Object.entries(value)) flatten(inner, path ? `${path}.${key}` : key, into);
  } else if (Array.isArray(value)) {
    const items = value.map((item: unknown) => (typeof item === 'string' ? item : JSON.stringify(item)));
    if (items.length > 0) into.set(path, `[${items.join(', ')}]`);
  } else if (value !== undefined) into.set(path, typeof value === 'string' ? value || '""' : JSON.stringify(value));
  return into;
}

/** The queue is spread, so that a setting needs a line here only if it is held in another form than it is written. */
function settingsOfQueue(queue: QueuePolicy, aliases: readonly string[] = []): Map<string, string> {
  const { preemption, startTimeout, recovery, users, flavors, namespaceSelector } = queue;
  const settings = flatten({
    ...queue,
    ...allowanceOf(queue),
    name: undefined,
    isLeaf: undefined,
    pausedUntil: undefined,
    budget: queue.budget && { ...queue.budget, hours: Object.fromEntries(queue.budget.hours) },
    parent: queue.parent?.name,
    aliases: aliases.toSorted(compareText),
    namespaces: queue.namespaces.toSorted(compareText),
    // An empty selector is not the same as none.
    namespaceSelector: namespaceSelector && flatten(namespaceSelector).size === 0 ? '{}' : namespaceSelector,
    flavors: flavors.map(({ flavor }) => flavor.name),
    rolloutSurge: quantities(queue.rolloutSurge),
    backfillFor: exactly(queue.backfillFor),
    maxWaitingPods: queue.maxWaitingPods,
    maxRuntime: exactly(queue.maxRuntime),
    usageHalfLife: exactly(queue.usageHalfLife),
    preemption: { ...preemption, after: exactly(preemption.after), minRuntime: exactly(preemption.minRuntime) },
    startTimeout: { ...startTimeout, after: exactly(startTimeout.after) },
    recovery: { ...recovery, after: exactly(recovery.after) },
    users: { ...users, limit: quantities(users.limit) },
  });
  for (const entry of flavors) {
    const own = { ...allowanceOf(entry), ...(!entry.paused && { paused: undefined }) };
    flatten(own, `flavors.${entry.flavor.name}`, settings);
  }
  return settings;
}

function settingsOfWindow({ starts, lasts, nodes, queues }: Window): object {
  const amountsOf = (entry: Allowance, pause?: Pausable): object => ({
    ...allowanceOf({ ...entry, paused: false, pausedBecause: undefined, ...pause }),
    ...(!pause && { paused: undefined }),
  });
  const overrideOf = ({ flavors, pause, ...own }: Override): object => ({
    ...amountsOf(own, pause),
    weight: own.weight,
    flavors: Object.fromEntries([...flavors].map(([name, one]) => [name, amountsOf(one)])),
  });
  return {
    ...(typeof starts === 'number' ? { from: timeOf(starts) } : starts),
    for: exactly(lasts),
    nodes,
    queues: Object.fromEntries([...queues].map(([name, override]) => [name, overrideOf(override)])),
  };
}

function settingsOfPolicy(policy: Policy): Map<string, string> {
  const flavors = Object.fromEntries(
    [...policy.flavors].map(([name, flavor]) => [name, { ...flavor, name: undefined }]),
  );
  return flatten({
    ...policy,
    queues: undefined,
    aliases: undefined,
    flavors,
    windows: Object.fromEntries(policy.windows.map((window) => [window.name, settingsOfWindow(window)])),
    deviceClasses: Object.fromEntries(policy.deviceClasses),
    priorityClasses: Object.fromEntries(policy.priorityClasses),
    replacementGrace: exactly(policy.replacementGrace),
    terminatingGrace: exactly(policy.terminatingGrace),
    backoff: { base: exactly(policy.backoff.base), max: exactly(policy.backoff.max) },
  });
}

const compare = (before: ReadonlyMap<string, string>, after: ReadonlyMap<string, string>): SettingChange[] =>
  [...new Set([...after.keys(), ...before.keys()])]
    .map((key) => ({ key, from: before.get(key), to: after.get(key) }))
    .filter(({ from, to }) => from !== to);

function readerOf({ aliases }: Policy): (queue: QueuePolicy) => Map<string, string> {
  const byQueue = new Map<QueuePolicy, string[]>();
  for (const [alias, queues] of aliases) for (const queue of queues) ensure(byQueue, queue, () => []).push(alias);
  return (queue) => settingsOfQueue(queue, byQueue.get(queue));
}

/** What differs, in the order of the new policy, with removed queues last. A pause or `enforce` also shows on those that inherit it. */
export function policyChanges(current: Policy | undefined, next: Policy): PolicyChanges {
  const blank = parsePolicy(BLANK);
  const [defaults = new Map<string, string>()] = [...blank.queues.values()].map((queue) => settingsOfQueue(queue));
  const before = readerOf(current ?? blank);
  const after = readerOf(next);
  const renamed = new Map<QueuePolicy, QueuePolicy>();
  const removed: QueueChange[] = [];
  for (const [name, queue] of current?.queues ?? []) {
    if (next.queues.has(name)) continue;
    const heirs = next.aliases.get(name) ?? [];
    const [heir] = heirs;
    if (heir && heirs.length === 1 && !current?.queues.has(heir.name) && !renamed.has(heir)) renamed.set(heir, queue);
    else removed.push({ name, change: 'removed', mergedInto: heir && heirs.map((one) => one.name), settings: [] });
  }
  const kept = [...next.queues].flatMap(([name, queue]): QueueChange[] => {
    const former = renamed.get(queue);
    const old = former ?? current?.queues.get(name);
    const settings = compare(old ? before(old) : defaults, after(queue));
    if (former) return [{ name, change: 'renamed', formerName: former.name, settings }];
    if (!old) return [{ name, change: 'added', settings: settings.map(({ key, to }) => ({ key, to })) }];
    return settings.length > 0 ? [{ name, change: 'changed', settings }] : [];
  });
  return {
    queues: [...kept, ...removed],
    settings: compare(settingsOfPolicy(current ?? blank), settingsOfPolicy(next)),
  };
}
