import { quote, Refusal } from '../errors.ts';
import { RESERVE } from '../keys.ts';
import type { PodSpec } from '../kubernetes.ts';
import { at, numberAt, textAt } from './fields.ts';
import { namedByLabel, type Kind } from './kind.ts';
import { containersOf, reserveFor } from './template-pod.ts';
import { fieldsTemplate } from './templates.ts';

const ROLES = ['driver', 'executor'] as const;
type Role = (typeof ROLES)[number];

const LEAST_OVERHEAD_MIB = 384;
const conf = (spec: unknown, key: string): string | undefined => textAt(spec, 'sparkConf', `spark.${key}`);

/** Spark writes sizes as the JVM does: `4g` is 4 GiB. */
function mebibytes(text = '0', unit = 'm'): number {
  const [, digits, suffix = unit] = /^(\d{1,15})(?:([kmgtp]|(?=b))b?)?$/.exec(text.trim().toLowerCase()) ?? [];
  if (digits !== undefined) return Math.floor(Number(digits) * 1024 ** ('kmgtp'.indexOf(suffix || '?') - 1));
  throw new Refusal('InvalidQuantity', `${quote(text)} is no size that Spark reads. Write it as in 512m or 4g.`);
}

function memoryOf(spec: unknown, role: Role): number {
  const setting = (name: string): string | undefined => textAt(spec, role, name) ?? conf(spec, `${role}.${name}`);
  const isJvm = !['Python', 'R'].includes(textAt(spec, 'type') ?? '');
  const factor = Number(setting('memoryOverheadFactor') ?? textAt(spec, 'memoryOverheadFactor')) || (isJvm ? 0.1 : 0.4);
  const heap = mebibytes(setting('memory') ?? '1g');
  const overhead = setting('memoryOverhead');
  const own = heap + (overhead ? mebibytes(overhead) : Math.max(Math.floor(heap * factor), LEAST_OVERHEAD_MIB));
  if (role === 'driver') return own;
  const python = textAt(spec, 'type') === 'Python' ? conf(spec, 'executor.pyspark.memory') : undefined;
  const offHeap = conf(spec, 'memory.offHeap.enabled') === 'true' ? conf(spec, 'memory.offHeap.size') : undefined;
  return own + mebibytes(python) + mebibytes(offHeap, '');
}

function podSpecOf(spec: unknown, role: Role): PodSpec {
  const cpu =
    textAt(spec, role, 'coreRequest') ??
    conf(spec, `kubernetes.${role}.request.cores`) ??
    textAt(spec, role, 'cores') ??
    conf(spec, `${role}.cores`);
  const gpu = textAt(spec, role, 'gpu', 'name');
  const gpus = textAt(spec, role, 'gpu', 'quantity');
  const requests = { cpu: cpu ?? '1', memory: `${memoryOf(spec, role)}Mi`, ...(gpu && gpus && { [gpu]: gpus }) };
  return { containers: [{ name: '', resources: { requests } }, ...containersOf(at(spec, role, 'sidecars'))] };
}

function firstExecutors(spec: unknown): number {
  const instances = numberAt(spec, 'executor', 'instances') ?? Number(conf(spec, 'executor.instances'));
  if ((at(spec, 'dynamicAllocation', 'enabled') ?? conf(spec, 'dynamicAllocation.enabled') === 'true') !== true)
    return Number.isNaN(instances) ? 2 : instances;
  const bound = (name: string): number =>
    numberAt(spec, 'dynamicAllocation', name) ?? (Number(conf(spec, `dynamicAllocation.${name}`)) || 0);
  return Math.max(instances || 0, bound('initialExecutors'), bound('minExecutors'));
}

/** The `reserve` that covers the driver and the executors that it starts with. */
function firstReserve(spec: unknown): string {
  const executors = firstExecutors(spec);
  if (!Number.isSafeInteger(executors) || executors < 0)
    throw new Refusal('InvalidValue', `The executors cannot be counted. Correct their number, or write ${RESERVE}.`);
  return reserveFor([
    { spec: podSpecOf(spec, 'driver'), count: 1 },
    { spec: podSpecOf(spec, 'executor'), count: executors },
  ]);
}

const stateIn = (status: unknown): string => textAt(status, 'applicationState', 'state') ?? '';

/** A driver creates its executors, so the application cannot wait as a whole. The driver reserves for them instead. */
export const sparkApplication: Kind = {
  name: 'SparkApplication',
  group: 'sparkoperator.k8s.io',
  resource: 'sparkapplications',
  shortName: 'sparkapp',
  runs: 'toCompletion',
  nameOnPod: namedByLabel('sparkoperator.k8s.io/app-name'),
  templates: ({ spec }) => ROLES.map((role) => fieldsTemplate(`/spec/${role}`, at(spec, role), 'pods')),
  gangs: ({ spec }) => [
    {
      groupBy: 'spark-app-selector',
      members: [
        { path: '/spec/driver', count: 1, reserve: () => firstReserve(spec) },
        { path: '/spec/executor', count: 0 },
      ],
      isUnsized: true,
    },
  ],
  firstPods({ spec }) {
    const metadata = { labels: at(spec, 'driver', 'labels'), annotations: at(spec, 'driver', 'annotations') };
    return [{ template: { metadata, spec: podSpecOf(spec, 'driver') }, count: 1 }];
  },
  isOver: ({ status }) => ['COMPLETED', 'FAILED'].includes(stateIn(status)),
  hasSucceeded: ({ status }) => stateIn(status) === 'COMPLETED',
  needs: ({ labels }) => labels['spark-role'] === 'driver',
  suspension: { fields: ['spec.suspend'], isDone: ({ status }) => stateIn(status) === 'SUSPENDED' },
  interrupt: () => 'suspend',
  // The operator would retry a driver that fails by itself.
  fail: (_, { message }) => [{ status: { applicationState: { state: 'FAILED', errorMessage: message } } }],
};
