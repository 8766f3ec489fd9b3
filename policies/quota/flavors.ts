import type { Part } from '../groups/charge.ts';
import type { Group } from '../groups/group.ts';
import type { Amounts } from '../pods/amounts.ts';
import { requestsWithShared } from '../pods/devices.ts';
import { suits } from '../pods/placement.ts';
import type { PodRecord } from '../pods/record.ts';
import type { Queue } from './queue.ts';

/** The most ways of giving flavors to one group that are tried. */
const MOST_CHOICES = 64;

type Choice = string | undefined;

const textOf = (amounts: Amounts): string => [...amounts].sort().join();

/** Whether a release adds the flavor's labels and tolerations to this pod. One that only reserves a flavor runs anywhere. */
export const isSteered = (pod: PodRecord, queue: Queue): boolean =>
  pod.devices?.flavor !== undefined || [...requestsWithShared(pod).keys()].some((resource) => queue.steers(resource));

/** The ways to give flavors to the members of one group. */
export class FlavorChoices {
  /** A release adds its flavor's labels to a pod's selector, so a running twin is known by its requests alone. */
  readonly #twins: ReadonlySet<string>;

  constructor(
    group: Group,
    private readonly queue: Queue,
    private readonly paused: Queue['pausedFlavors'],
  ) {
    this.#twins = new Set(
      group.in('running').map(({ flavor, sample }) => `${flavor ?? ''} ${textOf(sample.requests)}`),
    );
  }

  /**
   * Each way to give a flavor to every part, the most preferred first. Pods of one shape get one flavor. In a group of
   * very many shapes, so do all pods that the same flavors suit.
   */
  for(parts: readonly Part[]): Part[][] {
    const pods = parts.map(({ podSet: { sample } }) => ({ sample, options: this.#optionsFor(sample) }));
    let keys = pods.map(
      ({ sample: p }) =>
        `${p.placement?.key ?? ''} ${textOf(requestsWithShared(p))} ${textOf(p.reserve)} ${p.devices?.flavor ?? ''}`,
    );
    const optionsByKey = (): Map<string, Choice[]> => new Map(keys.map((key, i) => [key, pods[i]?.options ?? []]));
    if ([...optionsByKey().values()].reduce((ways, { length }) => ways * length, 1) > MOST_CHOICES) {
      keys = pods.map(({ options }) => options.join());
    }
    let choices = [new Map<string | undefined, Choice>()];
    for (const [key, options] of optionsByKey()) {
      const last = options.length - 1;
      choices = choices
        .flatMap((chosen) => options.map((flavor, i) => (i < last ? new Map(chosen) : chosen).set(key, flavor)))
        .slice(0, MOST_CHOICES);
    }
    return choices.map((chosen) => parts.map((part, i) => ({ ...part, flavor: chosen.get(keys[i]) })));
  }

  /** Whether a flavor that was chosen earlier is still open to these members. */
  allows({ podSet, flavor }: Part): boolean {
    return this.#optionsFor(podSet.sample).includes(flavor);
  }

  /** A queue that only observes holds nothing back, so it takes a paused flavor when no other is left. */
  #optionsFor(pod: PodRecord): Choice[] {
    const suitable = this.#suitableFor(pod);
    if (this.paused.size === 0) return suitable;
    const open = suitable.filter((flavor) => !this.paused.has(flavor));
    return open.length > 0 || this.queue.policy.enforce ? open : suitable;
  }

  /** In the queue's order: `[undefined]` if the pod needs no flavor, and `[]` if none suits it. */
  #suitableFor(pod: PodRecord): Choice[] {
    const { queue } = this;
    const beside = queue.flavors.find(({ name }) => name === pod.devices?.flavor);
    if (beside && suits(pod.placement, beside.nodeLabels)) return [beside.name];
    if (!queue.needsFlavor(requestsWithShared(pod)) && !queue.needsFlavor(pod.reserve)) return [undefined];
    const steered = isSteered(pod, queue);
    const suitable = queue.flavors.filter(({ nodeLabels }) => !steered || suits(pod.placement, nodeLabels));
    const twins = suitable.filter(({ name }) => this.#twins.has(`${name} ${textOf(pod.requests)}`));
    return (twins.length > 0 ? twins : suitable).map(({ name }) => name);
  }
}
