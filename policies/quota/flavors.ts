import type { Flavor } from '../config/policy.ts';
import { sameAmounts } from '../pods/amounts.ts';
import { suits } from '../pods/placement.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Group } from './group.ts';
import type { Queue } from './queue.ts';

/** The most ways of giving flavors to one group that are tried. */
const MOST_CHOICES = 64;
const NONE = [undefined];

const sameShape = (a: PodRecord, b: PodRecord): boolean =>
  a.placement?.key === b.placement?.key && sameAmounts(a.requests, b.requests) && sameAmounts(a.reserve, b.reserve);

/** The flavors that a pod may get, in the queue's order: `[undefined]` if it needs none, and `[]` if none suits it. */
function flavorsFor(pod: PodRecord, group: Group, queue: Queue): readonly (Flavor | undefined)[] {
  if (!queue.needsFlavor(pod.requests)) return queue.needsFlavor(pod.reserve) ? queue.flavors : NONE;
  const suitable = queue.flavors.filter(({ nodeLabels }) => suits(pod.placement, nodeLabels));
  // A release adds its flavor's labels to the pod's selector, so a running twin is known by its requests alone.
  const twins = suitable.filter(({ name }) =>
    group.cohorts.some(
      ({ state, flavor, sample }) =>
        state === 'running' && flavor === name && sameAmounts(sample.requests, pod.requests),
    ),
  );
  return twins.length > 0 ? twins : suitable;
}

/**
 * Each way to give a flavor to every one of `pods`, the most preferred first. Pods of one shape get one flavor. In a
 * group of very many shapes, so do all pods that the same flavors suit.
 */
export function flavorChoices(
  pods: readonly PodRecord[],
  group: Group,
  queue: Queue,
): (readonly (Flavor | undefined)[])[] {
  if (queue.flavors.length === 0) return [NONE];
  const options = pods.map((pod) => flavorsFor(pod, group, queue));
  const names = options.map((flavors) => flavors.map((flavor) => flavor?.name).join());
  let leaders = pods.map((pod) => pods.findIndex((other) => sameShape(other, pod)));
  if (options.reduce((ways, { length }, i) => (leaders[i] === i ? ways * length : ways), 1) > MOST_CHOICES) {
    leaders = names.map((name) => names.indexOf(name));
  }
  let choices: (Flavor | undefined)[][] = [[]];
  leaders.forEach((leader, i) => {
    choices = choices
      .flatMap((chosen) => (leader < i ? [chosen[leader]] : (options[i] ?? [])).map((flavor) => [...chosen, flavor]))
      .slice(0, MOST_CHOICES);
  });
  return choices;
}
