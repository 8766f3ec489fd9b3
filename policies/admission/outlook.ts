import { forecast, forecastNodes } from '../explain/forecast.ts';
import { GROUP, GROUP_SIZE, QUEUE } from '../keys.ts';
import { addTo } from '../pods/amounts.ts';
import type { PodRecord } from '../pods/record.ts';
import { recordOf } from '../workloads/pod-record.ts';
import { readTerms } from '../pods/terms.ts';
import { sizeOf } from '../workloads/kind.ts';
import { podKeysOf, type Surroundings } from './surroundings.ts';
import { nativeGangWarning } from './native-gang.ts';
import { runLimitWarnings } from './run-limits.ts';
import { countableGangsOf, kindOf, templatesOf } from '../workloads/kinds.ts';
import { podSpecOf } from '../workloads/template-pod.ts';
import { at, mapOf, type Workload } from '../workloads/fields.ts';
import { deadlinesOf, firstPodsOf } from '../workloads/first-pods.ts';
import { describeWait } from '../published/reasons.ts';

// What the submitter of a new workload should hear now, since the warnings on its pods go to its controller.

/** Waits that no end of running work would end. */
const LASTING = ['NeverFits', 'NoMatchingFlavor', 'QueuePaused', 'BudgetSpent'];
/** No label has this value, so no live group has this name. */
const TRIAL_GROUP = ' ';

/** A workload that can be parked loses no time to its wait, and neither do a schedule's Jobs. */
function timeoutWarnings(workload: Workload): string[] {
  const kind = kindOf(workload);
  if (kind?.runs === 'onSchedule' || firstPodsOf(workload)) return [];
  const ofDeadlines = deadlinesOf(workload).map(
    ({ field, seconds }) =>
      `${field} (${seconds}) also runs while the pods wait in their queue, and then fails the work. ` +
      "To limit running time alone, set activeDeadlineSeconds in the pod's spec.",
  );
  return [...ofDeadlines, ...[kind?.waitWarning?.(workload) ?? []].flat()];
}

/** So many pods of one template. */
interface Replicas {
  readonly template: unknown;
  readonly count: number;
}

/** The sets of pods that are released together: each gang that waits for all of its members, and one pod of each template. */
function unitsOf(workload: Workload): (readonly Replicas[])[] {
  const templates = new Map(templatesOf(workload).map(({ path, value }) => [path, value]));
  const whole = countableGangsOf(workload).flatMap((gang) => {
    const members = gang.members.flatMap(({ path, count }) =>
      count > 0 ? { template: templates.get(path), count } : [],
    );
    const { groupSize } = readTerms(mapOf(members[0]?.template, 'annotations') ?? {}, true);
    if (members.length === 1) return [members.map((one) => ({ ...one, count: Math.min(one.count, groupSize) }))];
    return groupSize >= sizeOf(gang) ? [members] : [];
  });
  return [...whole, ...[...templates.values()].map((template) => [{ template, count: 1 }])];
}

function trialOf(unit: readonly Replicas[], surroundings: Surroundings): { pod: PodRecord; count: number }[] {
  return unit.flatMap(({ template, count }, index) => {
    const keys = podKeysOf(template, surroundings);
    if (keys?.labels?.[QUEUE] === undefined || !Number.isInteger(count)) return [];
    const labels = { ...keys.labels, [GROUP]: TRIAL_GROUP };
    const annotations = { ...keys.annotations, [GROUP_SIZE]: String(unit.length) };
    const metadata = { namespace: surroundings.namespace.name, uid: String(index), labels, annotations };
    // Admission may yet add tolerations, so no taint is held against it.
    const spec = { ...podSpecOf(template), tolerations: [{ operator: 'Exists' }] };
    return { pod: recordOf({ metadata, spec }), count };
  });
}

function waitWarnings(workload: Workload, surroundings: Surroundings, now: number): string[] {
  for (const unit of unitsOf(workload)) {
    const { view, namespace } = surroundings;
    const trial = trialOf(unit, surroundings);
    // For quota, each template's pods are tried as one pod that asks for them all.
    const [pod, ...others] = trial.map(({ pod, count }) => ({
      ...pod,
      requests: addTo(new Map(), pod.requests, BigInt(count)),
    }));
    const forQuota = pod && forecast(view, pod, namespace, now, others);
    const wait = forQuota && LASTING.includes(forQuota.reason) ? forQuota : forecastNodes(view, trial, namespace, now);
    if (wait) return [`the ${workload.kind}'s pods will wait. ${describeWait(wait)}`];
  }
  return [];
}

function mayWait(template: unknown, surroundings: Surroundings): boolean {
  const name = podKeysOf(template, surroundings)?.labels?.[QUEUE];
  return name !== undefined && surroundings.view.queueFor(surroundings.namespace, name)?.policy.enforce !== false;
}

/** Warnings for a workload that has podgate's keys in its templates already. */
export function outlookOf(stamped: Workload, surroundings: Surroundings, now: number): string[] {
  const templates = templatesOf(stamped).flatMap(({ value }) => (podKeysOf(value, surroundings) ? [value] : []));
  if (templates.length === 0) return [];
  const waits = templates.some((template) => mayWait(template, surroundings));
  const warnings = [
    ...waitWarnings(stamped, surroundings, now),
    ...(waits ? timeoutWarnings(stamped) : []),
    ...templates.flatMap((template) => nativeGangWarning(at(template, 'spec'), mapOf(template, 'annotations')) ?? []),
    ...runLimitWarnings(stamped, surroundings),
  ];
  return [...new Set(warnings)];
}
