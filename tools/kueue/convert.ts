import { stringify } from 'yaml';
import { KUEUE_DEFAULT_CLASS } from '../../policies/admission/kueue.ts';
import { readDocument, type Problem } from '../../policies/config/document.ts';
import { doubtsAbout } from '../../policies/config/doubts.ts';
import { InvalidPolicy, parsePolicy } from '../../policies/config/parse.ts';
import { inLineOrder } from '../../policies/config/problems.ts';
import { didYouMean, quote } from '../../policies/errors.ts';
import { ProvisioningChecks } from './checks.ts';
import { isConfiguration, unwrapped, withDeviceClasses } from './devices.ts';
import type { Found } from './documents.ts';
import { isWorkload, noteUnqueuedKinds } from './kinds.ts';
import { dangling, sortOut, TOPICS, type Note, type Objects, type Subject, type Topic } from './objects.ts';
import { quotasIn, type Quotas } from './quotas.ts';
import { checkResourceNames } from './resource-names.ts';
import type { Specs } from './schema.ts';
import { settingsOf, STANDING_NOTES, weightOf } from './settings.ts';
import { Topologies } from './topology.ts';
import { forestOf } from './tree.ts';

export interface Imported {
  /** The text of a valid policy. */
  readonly policy: string;
  /** What is not carried over, or will behave differently, the weightiest first. They quote the input, so escape them. */
  readonly notes: readonly string[];
}

const LONGEST_LABEL = 63;
const PROBLEMS_SHOWN = 3;

/** The policy's names are label values, and its queues and parents share one set of them. */
function namesFor<T extends Subject & { name: string }>(objects: readonly T[], note: Note): Map<T, string> {
  const taken = new Set(objects.map(({ name }) => name));
  const given = new Set<string>();
  return new Map(
    objects.map((object) => {
      let { name } = object;
      if (name.length > LONGEST_LABEL || given.has(name)) {
        for (let count = 2; taken.has(name); count++) name = `${object.name.slice(0, LONGEST_LABEL - 6)}-${count}`;
        note(object, `it is named ${quote(name)} in the policy, since its own name is taken or too long.`, 'naming');
      }
      for (const set of [taken, given]) set.add(name);
      return [object, name];
    }),
  );
}

function fitsLabel(object: Subject & { name: string }, note: Note): boolean {
  if (object.name.length > LONGEST_LABEL) note(object, 'it is left out: no label can hold so long a name.');
  return object.name.length <= LONGEST_LABEL;
}

function aliasesByQueue({ ClusterQueue, LocalQueue }: Objects, note: Note): Map<string, string[]> {
  const aliases = new Map<string, string[]>(ClusterQueue.map(({ name }) => [name, []]));
  for (const local of LocalQueue) {
    const { name, namespace, spec } = local;
    const list = aliases.get(spec.clusterQueue);
    if (!list) {
      const cause = `its ClusterQueue ${quote(spec.clusterQueue)} is not in the input.`;
      note(local, `it is left out, so pods cannot use it: ${cause}${didYouMean(spec.clusterQueue, aliases.keys())}`);
      continue;
    }
    if (!namespace)
      note(local, 'it names no namespace, so its alias holds in every namespace that may use the queue.', 'access');
    if ((spec.stopPolicy ?? 'None') !== 'None')
      note(local, 'stopPolicy is not carried over, so its work will run.', 'access');
    if (name === 'default')
      note(
        local,
        `Kueue can send unlabelled work to it. For the same, label its namespace podgate.dev/default-queue=default.`,
      );
    if (fitsLabel(local, note)) list.push(namespace ? `${namespace}/${name}` : name);
  }
  return aliases;
}

/** In a toleration, Kubernetes reads an empty field as an absent one. */
function flavorOf({ nodeLabels = {}, tolerations = [] }: Specs['ResourceFlavor']): object {
  const filled = tolerations.map((each) => Object.fromEntries(Object.entries(each).filter(([, text]) => text !== '')));
  return {
    ...(Object.keys(nodeLabels).length > 0 && { nodeLabels }),
    ...(filled.length > 0 && { tolerations: filled }),
  };
}

/** The object that each entry of the policy was made from. */
type Origins = (readonly [path: readonly string[], Subject])[];

function policyOf(
  objects: Objects,
  deviceClasses: ReadonlyMap<string, string>,
  note: Note,
): { content: object; origins: Origins } {
  const { cohorts, queues, trees } = forestOf(objects, note);
  checkResourceNames(trees.flat());
  const topologies = new Topologies(objects, note);
  const checks = new ProvisioningChecks(objects, note);
  const flavors = new Map(
    [...namesFor(objects.ResourceFlavor, note)].map(([from, key]) => [
      from.name,
      { key, from, body: flavorOf(from.spec) },
    ]),
  );
  for (const owner of trees.flat()) {
    const missing = owner.groups.flatMap((group) => group.flavors).find(({ name }) => !flavors.has(name));
    if (missing) throw dangling(owner, 'ResourceFlavor', missing.name, flavors.keys());
  }
  const steers = (name: string): boolean =>
    Object.keys(flavors.get(name)?.body ?? {}).length > 0 || topologies.has(name) || checks.has(name);
  const quotas = new Map<Subject, Quotas>(trees.flatMap((tree) => [...quotasIn(tree, steers, note)]));
  const names = namesFor<Subject & { name: string }>([...queues, ...cohorts.values()], note);
  const entry = (member: Subject & { name: string; above?: string }, settings: object): [unknown, object] => {
    const cohort = cohorts.get(member.above ?? '');
    const own = quotas.get(member);
    const listed = own?.flavors?.map((each) => ({ ...each, name: flavors.get(each.name)?.key }));
    return [names.get(member), { parent: cohort && names.get(cohort), ...settings, ...own, flavors: listed }];
  };

  const parents = new Set([...queues, ...cohorts.values()].map(({ above }) => above));
  const branches = [...cohorts.values()].map((cohort) =>
    entry(cohort, { weight: weightOf(cohort, note), ...(!parents.has(cohort.name) && { namespaces: [] }) }),
  );
  const aliases = aliasesByQueue(objects, note);
  const leaves = queues.map((queue) => {
    const hasChoice = (quotas.get(queue)?.flavors?.length ?? 0) > 1;
    const borrowsFirst = hasChoice && queue.spec.flavorFungibility?.whenCanBorrow !== 'TryNextFlavor';
    return entry(queue, {
      ...(aliases.get(queue.name)?.length && { aliases: aliases.get(queue.name) }),
      ...settingsOf(queue, note),
      ...(topologies.places(queue) && { placement: true }),
      ...(borrowsFirst && { borrowBeforeNextFlavor: true }),
    });
  });
  const used = new Set([...quotas.values()].flatMap((each) => each.flavors ?? []).map(({ name }) => name));
  const kept = [...flavors].filter(([name]) => used.has(name) || steers(name));
  const placed = queues.filter((queue) => topologies.places(queue));
  const offered = new Set(placed.flatMap((queue) => quotas.get(queue)?.flavors ?? []).map(({ name }) => name));
  const bodies = kept.map(([name, { key, from, body }]): [string, object] => [
    key,
    {
      ...body,
      ...topologies.keysOf(from, offered.has(name) && !checks.has(name)),
      ...checks.keysOf(from, used.has(name)),
    },
  ]);
  const classes = objects.WorkloadPriorityClass.filter((each) => fitsLabel(each, note));
  for (const each of classes.filter(({ name }) => name === KUEUE_DEFAULT_CLASS)) {
    note(
      each,
      'pods that name no class get this priority in place of their PriorityClass, as from Kueue 0.20. ' +
        "If your Kueue's WorkloadPriorityClassDefaulting was off, remove it from priorityClasses.",
    );
  }
  const origins: Origins = [
    ...kept.map(([, { key, from }]) => [['flavors', key], from] as const),
    ...classes.map((from) => [['priorityClasses', from.name], from] as const),
    ...[...names].map(([from, name]) => [['queues', name], from] as const),
  ];
  const content = {
    version: 1,
    ...(topologies.shared?.length && { topology: topologies.shared }),
    ...(kept.length > 0 && { flavors: new Map(bodies) }),
    ...(deviceClasses.size > 0 && { deviceClasses }),
    ...(classes.length > 0 && { priorityClasses: new Map(classes.map(({ name, spec }) => [name, spec.value])) }),
    queues: new Map([...branches, ...leaves]),
  };
  return { content, origins };
}

/** The user never sees the text that a problem's line is in, so it is traced to the object behind that line. */
function traced(problems: readonly Problem[], policy: string, origins: Origins): string[] {
  const document = readDocument(policy);
  const starts =
    'data' in document ? origins.map(([path, from]) => ({ from, ...document.problem(path, '', 'key') })) : [];
  starts.sort((a, b) => a.line - b.line);
  return problems.map(({ line, message }) => {
    const from = starts.findLast((start) => start.line <= line)?.from;
    return from ? `${message} (${from.source}: ${from.title})` : message;
  });
}

/** Throws, naming the source and the object, unless the whole input makes a valid policy. */
export function importKueue(input: readonly Found[], origin: string): Imported {
  const notes = new Map<string, Topic>();
  const note: Note = ({ title }, text, topic = 'behaviour') => void notes.set(`${title}: ${text}`, topic);
  const found = input.flatMap(unwrapped);
  const others = found.filter((each) => !isConfiguration(each) && !isWorkload(each));
  const { objects, deviceClasses } = withDeviceClasses(sortOut(others, note), found, note);
  noteUnqueuedKinds(found, note);
  const { content, origins } = policyOf(objects, deviceClasses, note);
  // Helm reads YAML 1.1, in which a bare "on" or "no" is a boolean.
  const policy = stringify(content, { aliasDuplicateObjects: false, compat: 'yaml-1.1' });
  if (objects.ClusterQueue.length === 0)
    throw new Error(`There is no ClusterQueue in ${origin}, so nothing to import.`);
  try {
    for (const doubt of doubtsAbout(parsePolicy(policy))) note({ title: 'Policy' }, doubt.message);
  } catch (cause) {
    if (!(cause instanceof InvalidPolicy)) throw cause;
    const shown = inLineOrder(cause.problems, 'errors', PROBLEMS_SHOWN);
    const problems = traced(shown, policy, origins).join(' ');
    throw new Error(`The objects in ${origin} make no valid policy: ${problems}`, { cause });
  }
  for (const [topic, text] of STANDING_NOTES) note({ title: 'Every queue' }, text, topic);
  const ranked = [...notes].sort(([, a], [, b]) => TOPICS.indexOf(a) - TOPICS.indexOf(b));
  return { policy, notes: ranked.map(([text]) => text) };
}
