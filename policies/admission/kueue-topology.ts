import { queueFor, type NamespaceRecord, type Policy, type QueuePolicy } from '../config/policy.ts';
import { orRefusal, Refusal } from '../errors.ts';
import { GANG, GROUP_SIZE, QUEUE, REQUIRE_TOPOLOGY, SLICES } from '../keys.ts';
import { without, type Labels } from '../pods/selector.ts';
import { checkSliceSize, KUEUE_TOPOLOGY, topologyFromKueue } from './kueue.ts';
import { planFor, type Keys } from './plan.ts';
import { countableGangsOf, templatesOf } from '../workloads/kinds.ts';
import { checkTopology } from './topology.ts';
import { at, mapOf, typeOf, valuesOf, type Workload } from '../workloads/fields.ts';
import { jobPods } from '../workloads/job.ts';

// Kueue reads its topology annotations from each pod template, and admits the workload whole. Each pod has its own
// translated when it is created, so what is left for the workload is to make those pods a gang, and to size their slices.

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

const isJobSet = ({ kind }: Workload): boolean => kind === 'JobSet';

/** The pods of one Job of a JobSet's template. */
function jobSizeAt(workload: Workload, path: string): number | undefined {
  const jobSpec = path.split('/').slice(1, -1);
  return isJobSet(workload)
    ? jobPods(
        jobSpec.reduce<unknown>(
          (value, key) => (Array.isArray(value) ? valuesOf(value)[Number(key)] : at(value, key)),
          workload,
        ),
      )
    : undefined;
}

/** The slices of each template, by its path. In Kueue each template has a domain of its own, unless all are one pod set group. */
function slicesByTemplate(workload: Workload): Map<string, Labels> {
  const templates = templatesOf(workload).filter(({ makes }) => makes === 'pods');
  const [first, ...others] = annotationsIn(workload).map((annotations) => annotations[POD_SET_GROUP]);
  const isOneSet = others.every((name) => name !== undefined && name === first);
  const members = countableGangsOf(workload).flatMap((gang) => gang.members);
  return new Map(
    templates.flatMap(({ path, value }) => {
      const kueues = without(mapOf(value, 'annotations') ?? {}, SLICES);
      const { [SLICES]: asked } = topologyFromKueue(kueues, jobSizeAt(workload, path));
      const level = KUEUE_TOPOLOGY.get(REQUIRE_TOPOLOGY)
        ?.map((key) => kueues[key])
        .find(Boolean);
      const { count } = members.find((member) => member.path === path) ?? {};
      const isOwn = !isOneSet && level && count && !asked?.includes(`${level}=`);
      const slices = [isOwn ? `${level}=${count}` : [], asked ?? []].flat().join();
      return slices ? [[path, { [SLICES]: slices }] as const] : [];
    }),
  );
}

/** A workload's keys, with those that Kueue's topology annotations imply in a queue with placement. */
export function withKueueTopology(workload: Workload, keys: Keys, setting: Setting): Implied {
  const queue = queueOf(keys, setting);
  const { policy } = setting;
  const own = keys.annotations ?? {};
  const templates = annotationsIn(workload);
  if (!policy || !queue?.placement || ![own, ...templates].some(asksKueue)) return { keys, warnings: [] };
  const annotations = topologyFromKueue(own);
  const byTemplate = slicesByTemplate(workload);
  const implied = { ...keys, annotations, byTemplate };
  if ((own[GANG] ?? own[GROUP_SIZE]) !== undefined) return { keys: implied, warnings: [] };
  const gang = { ...implied, annotations: { ...annotations, [GANG]: 'true' } };
  // What Kueue ran must not be refused for a gang that its author never asked for.
  if (!(orRefusal(() => planFor(workload, gang, new Map())) instanceof Refusal)) return { keys: gang, warnings: [] };
  const alone = `podgate cannot start this ${workload.kind}'s pods together, so Kueue's topology annotations apply to each pod alone.`;
  return { keys: implied, warnings: [alone] };
}

/** Refuses a level that a template has just been given, since the refusal of its pods would reach only their controller. */
export function checkKueueLevels(workload: Workload, old: Workload | undefined, keys: Keys, setting: Setting): void {
  const queue = queueOf(keys, setting);
  const before = new Set((old ? annotationsIn(old) : []).map((annotations) => JSON.stringify(annotations)));
  for (const annotations of queue?.placement ? annotationsIn(workload) : []) {
    if (before.has(JSON.stringify(annotations))) continue;
    if (!isJobSet(workload)) checkSliceSize(annotations);
    checkTopology(topologyFromKueue(annotations, 1), queue, setting.policy);
  }
}

/** A Job that was queued as no gang, before its queue had placement, cannot become one: its template is frozen. */
export const isFrozenApart = (old: Workload): boolean =>
  typeOf(old) === 'Job.batch' &&
  templatesOf(old).some(({ value }) => mapOf(value, 'labels')?.[QUEUE] && !mapOf(value, 'annotations')?.[GROUP_SIZE]);
