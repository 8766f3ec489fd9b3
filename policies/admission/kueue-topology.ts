import { levelsOf, queueFor, type NamespaceRecord, type Policy, type QueuePolicy } from '../config/policy.ts';
import { listOf, orRefusal, Refusal } from '../errors.ts';
import { GANG, GROUP_SIZE, PREFER_TOPOLOGY, QUEUE, REQUIRE_TOPOLOGY } from '../keys.ts';
import type { Labels } from '../pods/selector.ts';
import { KUEUE_SLICES, KUEUE_TOPOLOGY, topologyFromKueue } from './kueue.ts';
import { planFor, type Keys } from './plan.ts';
import { templatesOf } from '../workloads/kinds.ts';
import { checkTopology } from './validate.ts';
import { mapOf, typeOf, type Workload } from '../workloads/fields.ts';

// Kueue reads its topology annotations from each pod template, and admits the workload whole. Each pod has its own
// translated when it is created, so what is left for the workload is to make those pods a gang.

const UNCONSTRAINED = 'kueue.x-k8s.io/podset-unconstrained-topology';
const POD_SET_GROUP = 'kueue.x-k8s.io/podset-group-name';

interface Implied {
  readonly keys: Keys;
  readonly warnings: readonly string[];
}

interface Setting {
  readonly namespace: NamespaceRecord;
  readonly policy: Policy | undefined;
}

const annotationsIn = (workload: Workload): Labels[] =>
  templatesOf(workload).flatMap(({ makes, value }) => (makes === 'pods' ? [mapOf(value, 'annotations') ?? {}] : []));

const asksKueue = (annotations: Labels): boolean =>
  annotations[UNCONSTRAINED] === 'true' || [...KUEUE_TOPOLOGY.values()].flat().some((key) => annotations[key]);

const queueOf = ({ labels }: Keys, { namespace, policy }: Setting): QueuePolicy | undefined =>
  policy && queueFor(policy, namespace, labels?.[QUEUE] ?? '');

/** A group has one topology. Where templates differ it is held to the widest level, and prefers the narrowest. */
function commonLevels(templates: readonly Labels[], levels: readonly string[]): Labels {
  const asked = templates
    .map(topologyFromKueue)
    .map((annotations) => [annotations[REQUIRE_TOPOLOGY], annotations[PREFER_TOPOLOGY]])
    .filter((pair) => pair.some(Boolean));
  if (new Set(asked.map(String)).size < 2) return {};
  const required = levels.find((level) => asked.some(([require]) => require === level));
  const preferred = levels.findLast((level) => asked.flat().includes(level));
  return { ...(required && { [REQUIRE_TOPOLOGY]: required }), ...(preferred && { [PREFER_TOPOLOGY]: preferred }) };
}

function differencesFromKueue(templates: readonly Labels[]): string[] {
  const [first, ...others] = templates.map((annotations) => annotations[POD_SET_GROUP]);
  const isOneSet = others.every((name) => name !== undefined && name === first);
  const required = new Set(templates.flatMap((annotations) => topologyFromKueue(annotations)[REQUIRE_TOPOLOGY] ?? []));
  return [
    ...(isOneSet || required.size === 0
      ? []
      : [
          `the pods of all templates are placed as one group, where Kueue gave each template its own ${listOf([...required])}.`,
        ]),
    ...(templates.some((annotations) => annotations[KUEUE_SLICES])
      ? [
          `${KUEUE_SLICES} is taken as a preference: the group spans as few such domains as it can, but may split a slice.`,
        ]
      : []),
  ];
}

/** A workload's keys, with those that Kueue's topology annotations imply in a queue with placement. */
export function withKueueTopology(workload: Workload, keys: Keys, setting: Setting): Implied {
  const [queue, { policy }] = [queueOf(keys, setting), setting];
  const [own, templates] = [keys.annotations ?? {}, annotationsIn(workload)];
  if (!policy || !queue?.placement || ![own, ...templates].some(asksKueue)) return { keys, warnings: [] };
  const annotations = { ...commonLevels(templates, levelsOf(policy, queue)), ...topologyFromKueue(own) };
  const warnings = differencesFromKueue(templates);
  if ((own[GANG] ?? own[GROUP_SIZE]) !== undefined) return { keys: { ...keys, annotations }, warnings };
  const gang = { ...keys, annotations: { ...annotations, [GANG]: 'true' } };
  // What Kueue ran must not be refused for a gang that its author never asked for.
  if (!(orRefusal(() => planFor(workload, gang, new Map())) instanceof Refusal)) return { keys: gang, warnings };
  const alone = `podgate cannot start this ${workload.kind}'s pods together, so Kueue's topology annotations apply to each pod alone.`;
  return { keys: { ...keys, annotations }, warnings: [alone] };
}

/** Refuses a level that a template has just been given, since the refusal of its pods would reach only their controller. */
export function checkKueueLevels(workload: Workload, old: Workload | undefined, keys: Keys, setting: Setting): void {
  const queue = queueOf(keys, setting);
  const before = new Set((old ? annotationsIn(old) : []).map((annotations) => JSON.stringify(annotations)));
  for (const annotations of queue?.placement ? annotationsIn(workload) : []) {
    if (!before.has(JSON.stringify(annotations))) checkTopology(topologyFromKueue(annotations), queue, setting.policy);
  }
}

/** A Job that was queued as no gang, before its queue had placement, cannot become one: its template is frozen. */
export const isFrozenApart = (old: Workload): boolean =>
  typeOf(old) === 'Job.batch' &&
  templatesOf(old).some(({ value }) => mapOf(value, 'labels')?.[QUEUE] && !mapOf(value, 'annotations')?.[GROUP_SIZE]);
