import { quote } from '../errors.ts';
import { MAX_RUNTIME, QUEUE } from '../keys.ts';
import { limitOf } from '../pods/run-limit.ts';
import { readTerms } from '../pods/terms.ts';
import { numberAt, type Workload } from '../workloads/fields.ts';
import { kindOf, partsOf, templatesOf } from '../workloads/kinds.ts';
import { podKeysOf, type Surroundings } from './surroundings.ts';
import { cappedWarning } from './validate.ts';
import { formatDuration } from '../pods/time.ts';

// What the submitter of a new workload should know of the run limit that its pods will get.

function warningsFor(template: unknown, service: Workload | undefined, surroundings: Surroundings): string[] {
  const { labels, annotations = {} } = podKeysOf(template, surroundings) ?? {};
  const name = labels?.[QUEUE];
  if (name === undefined) return [];
  const queue = surroundings.view.queueFor(surroundings.namespace, name)?.policy;
  const deadline = numberAt(template, 'spec', 'activeDeadlineSeconds');
  const own = { deadline, maxRuntime: readTerms(annotations, true).maxRuntime };
  const limit = limitOf(own, queue?.maxRuntime);
  const remedy =
    limit < limitOf(own) ? `use a queue without maxRuntime, which ${quote(name)} has` : `remove ${MAX_RUNTIME}`;
  // The author knows of a deadline that is in the pod's spec.
  const ended =
    service && limit < 1000 * (deadline ?? Infinity)
      ? `each pod of this ${service.kind} is ended after ${formatDuration(limit)}, and its replacement waits its ` +
        `turn again. To keep it running, ${remedy}.`
      : undefined;
  return [cappedWarning(own, queue), ended].flatMap((warning) => warning ?? []);
}

/** For a workload whose templates have the keys that their pods will have. */
export function runLimitWarnings(whole: Workload, surroundings: Surroundings): string[] {
  const service = partsOf(whole).find((part) => part.kind === 'ReplicaSet' || kindOf(part)?.runs === 'forever');
  const warnings = templatesOf(whole).flatMap(({ value, makes }) =>
    makes === 'jobs' ? [] : warningsFor(value, service, surroundings),
  );
  return [...new Set(warnings)];
}
