import { orRefusal, Refusal } from '../errors.ts';
import type { Amounts } from '../pods/amounts.ts';
import { parseQuantity } from '../pods/quantity.ts';
import { resourceProblem } from '../pods/resources.ts';
import { nameOf } from './check.ts';
import type { Path, Report } from './document.ts';
import { readPause } from './pause.ts';
import { isPercentage, parsePercentage } from './percentages.ts';
import type { Allowance, Pausable } from './policy.ts';
import type { AllowanceFile } from './schema.ts';
import { parseDuration } from '../pods/time.ts';

/** Whether a mistake that is already reported took away something at, in or around this path. `*` is any step. */
export type HasGap = (path: Path) => boolean;

/** Reads the values of a policy from their text, and reports each that is malformed at its path. */
export class Values {
  constructor(
    readonly report: Report,
    readonly hasGap: HasGap,
  ) {}

  allowance(path: Path, file: AllowanceFile): Allowance {
    const read = (key: keyof AllowanceFile, written = file[key]): Amounts => this.amounts([...path, key], written);
    const quota = { ...file.quota };
    const percentages = new Map<string, bigint>();
    for (const [resource, text] of Object.entries(quota)) {
      if (!isPercentage(text)) continue;
      percentages.set(resource, this.read([...path, 'quota', resource], parsePercentage, text) ?? 0n);
      quota[resource] = 0;
    }
    return { quota: read('quota', quota), percentages, borrowLimit: read('borrowLimit'), lendLimit: read('lendLimit') };
  }

  amounts(path: Path, written: Record<string, string | number> = {}): Amounts {
    const amounts = new Map<string, bigint>();
    for (const [resource, text] of Object.entries(written)) {
      const problem = resourceProblem(resource);
      if (problem) this.report([...path, resource], `${nameOf(path)}: ${problem}`, 'key');
      if (isPercentage(text))
        this.report([...path, resource], `${nameOf(path)}: only a quota can be a percentage. Write a quantity.`);
      else amounts.set(resource, this.read([...path, resource], parseQuantity, text) ?? 0n);
    }
    return amounts;
  }

  duration(path: Path, text: string | number): number {
    return this.read(path, parseDuration, text) ?? NaN;
  }

  period(path: Path, text: string | number | undefined): number | undefined {
    const period = text === undefined ? undefined : this.duration(path, text);
    if (period !== undefined && period < 1000)
      this.report(path, `${nameOf(path)} must be at least 1s. Remove it for none.`);
    return period;
  }

  read<T>(path: Path, parse: (text: string) => T, text: string | number): T | undefined {
    const value = orRefusal(() => parse(String(text)));
    if (!(value instanceof Refusal)) return value;
    this.report(path, `${nameOf(path)}: ${value.detail}`);
    return undefined;
  }

  pause(owner: Path, written: boolean | string | undefined): Pausable {
    const path = [...owner, 'paused'];
    return readPause(written, (problem) => this.report(path, `${nameOf(path)} ${problem}`));
  }
}
