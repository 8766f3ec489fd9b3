import fastJsonPatch from 'fast-json-patch';
import { Refusal } from '../errors.ts';
import { GROUP_SIZE } from '../keys.ts';
import { readTerms } from '../pods/terms.ts';
import { sizeOf } from '../workloads/kind.ts';
import { countableGangsOf, templatesOf } from '../workloads/kinds.ts';
import { waitsForSiblings, keysOf } from './plan.ts';
import { at, type Workload } from '../workloads/fields.ts';

/** Refuses a count that would leave a gang waiting for pods that are never made. `kubectl scale` shows no workload. */
export function checkScale(workload: Workload, field: readonly string[], replicas: number): void {
  if (at(workload, ...field) === undefined) return;
  const set = { op: 'add', path: `/${field.join('/')}/replicas`, value: replicas } as const;
  const scaled = fastJsonPatch.applyOperation(workload, set, false, false).newDocument;
  for (const gang of countableGangsOf(scaled)) {
    const keys = keysOf(templatesOf(workload).find(({ path }) => path === gang.members[0]?.path)?.value);
    const pods = sizeOf(gang);
    const { groupSize } = readTerms(keys.annotations, true);
    if (pods === 0 || pods >= groupSize || !waitsForSiblings(keys)) continue;
    throw new Refusal(
      'GangDeadlock',
      `The gang waits for ${groupSize} pods, and this ${workload.kind} would make only ${pods}. ` +
        `First annotate it with ${GROUP_SIZE}: "${pods}", which replaces its pods.`,
    );
  }
}
