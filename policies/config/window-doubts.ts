import { ensure } from '../collections.ts';
import { quote } from '../errors.ts';
import { selects, valueOf, type Labels } from '../pods/selector.ts';
import { timeOf } from '../pods/time.ts';
import type { Allowance, Policy, Window } from './policy.ts';
import type { Doubt } from './problems.ts';
import { spanAt, spansFrom, type Span } from './windows.ts';

const amountsIn = (allowance: Allowance, of: string): string[] =>
  (['quota', 'borrowLimit', 'lendLimit'] as const).flatMap((key) =>
    [...allowance[key].keys()].map((resource) => `the ${key} of ${resource} in ${of}`),
  );

/** What a window sets, in words. */
const settingsOf = ({ queues }: Window): string[] =>
  [...queues].flatMap(([name, override]) => [
    ...amountsIn(override, `queue ${quote(name)}`),
    ...[...override.flavors].flatMap(([flavor, one]) => amountsIn(one, `flavor ${flavor} of queue ${quote(name)}`)),
    ...(override.weight === undefined ? [] : [`the weight of queue ${quote(name)}`]),
    ...(override.pause ? [`the pause of queue ${quote(name)}`] : []),
  ]);

/** Without the cluster's nodes, only one selector that holds the other is sure to. */
function shareNodes({ nodes: a }: Window, { nodes: b }: Window, selected: Map<Labels, Set<Labels>>): boolean {
  if (!a || !b) return false;
  const holds = (one: Labels, other: Labels): boolean =>
    Object.keys(one).every((key) => valueOf(other, key) === one[key]);
  return holds(a, b) || holds(b, a) || [...(selected.get(a) ?? [])].some((node) => selected.get(b)?.has(node));
}

function* overlaps(windows: readonly Window[], now: number, selected: Map<Labels, Set<Labels>>): Generator<Doubt> {
  const known = new Map<Window, Span[]>();
  const firstShared = (a: Window, b: Window): number | undefined => {
    // A single occurrence may be far ahead, so a schedule is looked at from there.
    const once = [a.starts, b.starts].find((starts) => typeof starts === 'number');
    const [ours = [], theirs = []] = [a, b].map((window) =>
      once === undefined
        ? ensure(known, window, () => spansFrom(window, now))
        : [spanAt(window, Math.max(now, once)) ?? []].flat(),
    );
    const starts = ours.flatMap((one) =>
      theirs.flatMap(({ from, until }) => (from < one.until && one.from < until ? Math.max(from, one.from) : [])),
    );
    return starts[0];
  };
  const settings = new Map(windows.map((window) => [window, new Set(settingsOf(window))]));
  for (const [index, later] of windows.entries()) {
    for (const earlier of windows.slice(0, index)) {
      const setting = [...(settings.get(later) ?? [])].find((one) => settings.get(earlier)?.has(one));
      const at = (setting ?? shareNodes(earlier, later, selected)) ? firstShared(earlier, later) : undefined;
      if (at === undefined) continue;
      const effect = setting
        ? `Both set ${setting}, and ${quote(later.name)} wins, as the later in the file.`
        : 'The nodes that both select stay free until both have ended.';
      const message = `window ${quote(later.name)} overlaps window ${quote(earlier.name)} from ${timeOf(at)}. ${effect}`;
      yield { path: ['windows', later.name], message };
      break;
    }
  }
}

function* cappedFlavors({ name, queues: overrides }: Window, { queues }: Policy): Generator<Doubt> {
  for (const [queueName, { quota }] of overrides) {
    const queue = queues.get(queueName);
    for (const resource of quota.keys()) {
      if (queue?.quota.has(resource) || !queue?.flavors.some((entry) => entry.quota.has(resource))) continue;
      const message = `queue ${quote(queueName)} has ${resource} by flavor, so this can only cap their sum. To raise it, write it under flavors.`;
      yield { path: ['windows', name, 'queues', queueName, 'quota', resource], message };
    }
  }
}

/** `nodes` has the labels of each. A window that is over stays valid, or a stored policy would break by itself. */
export function* windowDoubts(policy: Policy, now: number, nodes?: readonly Labels[]): Generator<Doubt> {
  const selected = new Map<Labels, Set<Labels>>();
  for (const window of policy.windows) {
    const { name, starts, lasts, nodes: matchLabels } = window;
    const path = ['windows', window.name];
    if (typeof starts === 'number' && starts + lasts <= now) {
      yield {
        path,
        message: `window ${quote(name)} is in the past: it ended at ${timeOf(starts + lasts)}. Remove it, or correct from.`,
      };
      continue;
    }
    yield* cappedFlavors(window, policy);
    if (!matchLabels || !nodes) continue;
    selected.set(matchLabels, new Set(nodes.filter((labels) => selects({ matchLabels }, labels))));
    if (!selected.get(matchLabels)?.size)
      yield {
        path: [...path, 'nodes'],
        message: `window ${quote(name)} selects no node. Check its labels against kubectl get nodes --show-labels.`,
      };
  }
  yield* overlaps(policy.windows, now, selected);
}
