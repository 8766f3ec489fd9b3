import { didYouMean, orRefusal, quote, Refusal } from '../errors.ts';
import type { LabelSelector } from '../kubernetes.ts';
import type { Amounts } from '../pods/amounts.ts';
import { parseQuantity } from '../pods/quantity.ts';
import { nameOf } from './check.ts';
import type { Path } from './document.ts';
import { parseDuration } from './duration.ts';
import type { Policy, QueuePolicy } from './policy.ts';
import type { PolicyFile, QueueFile } from './schema.ts';

export type Report = (path: Path, message: string, at?: 'key' | 'value') => void;

/** The resources that a pod can request without a domain, besides `hugepages-<size>`. */
const STANDARD_RESOURCES = ['cpu', 'memory', 'ephemeral-storage', 'pods'];

/** A quota on a name that no pod can request would limit nothing, in silence. */
export function resourceProblem(name: string): string | undefined {
  const bare = name.replace(/^(requests|limits)\.|^count\//, '');
  if (bare !== name) return `podgate limits requests, and names them without a prefix. Write ${quote(bare)}.`;
  if (name.includes('/') || name.startsWith('hugepages-') || STANDARD_RESOURCES.includes(name)) return undefined;
  const hint = /gpu/i.test(name) ? '' : didYouMean(name, STANDARD_RESOURCES);
  return `no pod can request ${quote(name)}.${hint || ' Write cpu, memory, pods or a full name such as nvidia.com/gpu.'}`;
}

/** Turns the text of a checked file into values, and reports what a schema cannot see. */
class Compiler {
  constructor(private readonly report: Report) {}

  policy(file: PolicyFile): Policy {
    const backoff = {
      base: this.#duration(['backoff', 'base'], file.backoff.base),
      max: this.#duration(['backoff', 'max'], file.backoff.max),
    };
    if (backoff.base <= 0) this.report(['backoff', 'base'], 'backoff.base must be more than 0s.');
    if (backoff.max < backoff.base) this.report(['backoff', 'max'], 'backoff.max must be at least backoff.base.');
    return {
      queues: new Map(Object.entries(file.queues).map(([name, queue]) => [name, this.#queue(name, queue)])),
      replacementGrace: this.#duration(['replacementGrace'], file.replacementGrace),
      terminatingGrace: this.#duration(['terminatingGrace'], file.terminatingGrace),
      backoff,
      ignoreGates: file.ignoreGates,
      logLevel: file.logLevel,
    };
  }

  #queue(name: string, file: QueueFile): QueuePolicy {
    const path = ['queues', name];
    if (!file.namespaces && !file.namespaceSelector) {
      const remedy = 'Add namespaces, such as ["*"] for all, or a namespaceSelector.';
      this.report(path, `no namespace may use queue ${quote(name)}. ${remedy}`, 'key');
    }
    return {
      name,
      namespaces: file.namespaces ?? [],
      namespaceSelector: this.#selector([...path, 'namespaceSelector'], file.namespaceSelector),
      quota: this.#amounts([...path, 'quota'], file.quota),
      backfillFor: this.#duration([...path, 'backfillFor'], file.backfillFor),
      paused: file.paused,
    };
  }

  #selector(path: Path, selector: LabelSelector | undefined): LabelSelector | undefined {
    selector?.matchExpressions?.forEach(({ operator, values = [] }, index) => {
      const takesValues = operator === 'In' || operator === 'NotIn';
      if (takesValues === values.length > 0) return;
      this.report([...path, 'matchExpressions', index], `${operator} ${takesValues ? 'needs' : 'takes no'} values.`);
    });
    return selector;
  }

  #amounts(path: Path, written: Record<string, string | number> = {}): Amounts {
    const amounts = new Map<string, bigint>();
    for (const [resource, text] of Object.entries(written)) {
      const problem = resourceProblem(resource);
      if (problem) this.report([...path, resource], `${nameOf(path)}: ${problem}`, 'key');
      amounts.set(resource, this.#read([...path, resource], parseQuantity, text) ?? 0n);
    }
    return amounts;
  }

  #duration(path: Path, text: string | number): number {
    return this.#read(path, parseDuration, text) ?? NaN;
  }

  #read<T>(path: Path, parse: (text: string) => T, text: string | number): T | undefined {
    const value = orRefusal(() => parse(String(text)));
    if (!(value instanceof Refusal)) return value;
    this.report(path, `${nameOf(path)}: ${value.detail}`);
    return undefined;
  }
}

export function compile(file: PolicyFile, report: Report): Policy {
  return new Compiler(report).policy(file);
}
