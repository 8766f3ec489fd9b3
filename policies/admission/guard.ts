import type { View } from '../engine/view.ts';
import { Refusal } from '../errors.ts';
import { CHANGEABLE, GATE, HOLD, PREFIX, PRIORITY, QUEUE } from '../keys.ts';
import type { ObjectMeta, Pod } from '../kubernetes.ts';
import { max } from '../pods/amounts.ts';
import { groupByKeys, identify } from '../pods/identity.ts';
import { formatQuantity } from '../pods/quantity.ts';
import type { PodRecord } from '../pods/record.ts';
import { recordOf } from '../workloads/pod-record.ts';
import { effectiveRequests } from '../pods/requests.ts';
import { valueOf } from '../pods/selector.ts';
import { readTerms } from '../pods/terms.ts';
import { excessOfPod, refusalOf } from './priority.ts';
import { stampCarriesOver } from './users.ts';
import { checkKeys, checkQueue } from './validate.ts';

// The chart's matchConditions send only the updates that a rule here could refuse. Change both together.

interface Update {
  readonly old: Pod;
  readonly pod: Pod;
  readonly before: PodRecord;
  readonly after: PodRecord;
  readonly view: View;
}

/** Throws a `Refusal` to deny. */
type Rule = (update: Update) => void;

function guarded(cause: string, remedy: string): never {
  throw new Refusal('Guarded', `${cause} ${remedy} To override, you need the verb "release" on queues.podgate.dev.`);
}

function changedKeys(old: ObjectMeta = {}, next: ObjectMeta = {}): string[] {
  const naming = groupByKeys(old);
  return (['labels', 'annotations'] as const).flatMap((place) =>
    Object.keys({ ...old[place], ...next[place] }).filter(
      (key) =>
        (key.startsWith(PREFIX) || (place === 'labels' && naming.includes(key))) &&
        valueOf(old[place], key) !== valueOf(next[place], key),
    ),
  );
}

const keepManaged: Rule = ({ old, pod }) => {
  const [was, is] = [old, pod].map(({ metadata }) => metadata?.labels?.[QUEUE] !== undefined);
  if (was && !is) guarded(`${QUEUE} cannot be removed.`, 'Delete the pod instead.');
  if (is && !was)
    guarded('A pod that was not queued at creation cannot join a queue.', 'Create it again with the label.');
};

const keepGate: Rule = ({ before, after }) => {
  if (before.gated && !after.gated)
    guarded(`Only podgate removes the gate ${GATE}.`, 'The pod runs when its queue has room.');
};

function checkMove(before: PodRecord, after: PodRecord, view: View): void {
  const namespace = view.namespace(before.namespace);
  checkQueue(after.queue, namespace, view.policy);
  const [from, to] = [before, after].map(({ queue }) => view.queueFor(namespace, queue)?.policy);
  if (!stampCarriesOver(from, to))
    guarded("The pod's user comes from a label that the other queue does not read.", 'Create it again in that queue.');
}

const keepKeys: Rule = ({ old, pod, before, after, view }) => {
  for (const key of changedKeys(old.metadata, pod.metadata)) {
    if (!before.gated) guarded(`${key} is frozen once a pod is released.`, 'Create a new pod instead.');
    if (key === QUEUE && identify(old.metadata ?? {}).kind === 'lone') checkMove(before, after, view);
    else if (CHANGEABLE.includes(key)) readTerms(pod.metadata?.annotations ?? {});
    else
      guarded(
        `${key} cannot be changed.`,
        `A waiting pod may change ${PRIORITY} and ${HOLD}, and one in no group its queue.`,
      );
    checkKeys(pod.metadata ?? {});
    const excess = key === HOLD ? undefined : excessOfPod(pod.metadata, view.namespace(before.namespace), view);
    if (excess) throw refusalOf(excess);
  }
};

const keepCharge: Rule = ({ old, pod, before, after, view }) => {
  if (before.gated) return;
  if (before.outcome && !after.outcome)
    guarded('A finished pod has given its quota back.', 'Create a new pod instead.');
  const asked = effectiveRequests({ spec: pod.spec });
  const askedBefore = effectiveRequests({ spec: old.spec });
  const sameSpec = JSON.stringify(old.spec) === JSON.stringify(pod.spec);
  const queue = view.queueFor(view.namespace(before.namespace), before.queue, before);
  for (const resource of new Set([before.requests, after.requests, asked].flatMap((amounts) => [...amounts.keys()]))) {
    if (!queue?.slots.get(resource)) continue;
    const [charge = 0n, next = 0n, wanted = 0n, had = 0n] = [before.requests, after.requests, asked, askedBefore].map(
      (amounts) => amounts.get(resource),
    );
    const figures = `${resource} from ${formatQuantity(charge, resource)} to ${formatQuantity(max(next, wanted), resource)}`;
    if (!sameSpec && queue.policy.enforce && (next > charge || wanted > max(charge, had))) {
      guarded(`A released pod cannot grow past its charge (${figures}).`, 'Create a larger pod, which waits its turn.');
    }
    if (sameSpec && next !== charge && !after.outcome) {
      guarded(`This status would change the pod's charge in ${resource}.`, 'Leave it to the kubelet.');
    }
  }
};

const RULES = [keepManaged, keepGate, keepKeys, keepCharge];

/** Refuses an update that would let a pod skip its queue or shed its charge. */
export function guardUpdate(old: Pod, pod: Pod, view: View): void {
  if ([old, pod].every(({ metadata }) => metadata?.labels?.[QUEUE] === undefined)) return;
  const update = { old, pod, before: recordOf(old), after: recordOf(pod), view };
  for (const rule of RULES) rule(update);
}

/** The API server copies a binding's labels and annotations onto the pod, unseen by any rule on updates. */
export function guardBinding(binding: ObjectMeta | undefined): void {
  const [key] = changedKeys({}, binding);
  if (key !== undefined) guarded(`A binding cannot set ${key}.`, 'Leave it out.');
}
