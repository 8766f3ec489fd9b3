import { createContext, Script } from 'node:vm';
import { celEnv, celFunc, celMethod, CelScalar, parse, plan, type CelInput } from '@bufbuild/cel';
import { strings } from '@bufbuild/cel/ext';
import type { Device } from '../../../policies/kubernetes.ts';
import type { Matches } from '../../../policies/nodes/device-records.ts';
import { parseQuantity, inUnits } from '../../../policies/pods/quantity.ts';

// Evaluates device selectors as kube-scheduler does. Quantities and versions are numbers here, since selectors only compare them.

/** For all the devices of one slice. Tenants write selectors too. */
const MOST_MS = 250;

const withTimeLimit = new Script('work()');
const context = createContext();

const { BOOL, DOUBLE, INT, STRING } = CelScalar;

const quantity = (text: string): number => inUnits(parseQuantity(text));

/** A pre-release has no such number, and makes the expression fail. */
function semver(text: string): number {
  const parts = /^(\d{1,5})\.(\d{1,5})\.(\d{1,5})$/.exec(text)?.slice(1);
  return parts ? parts.reduce((sum, part) => sum * 1e5 + Number(part), 0) : NaN;
}

function compare(a: number, b: number): number {
  if (Number.isNaN(a - b)) throw new Error('These cannot be compared.');
  return Math.sign(a - b);
}

const env = celEnv({
  funcs: [
    ...strings,
    celFunc('quantity', [STRING], DOUBLE, quantity),
    celFunc('semver', [STRING], DOUBLE, (text) => compare(semver(text), 0) * semver(text)),
    celMethod('compareTo', DOUBLE, [DOUBLE], INT, function (other) {
      return BigInt(compare(this, other));
    }),
    celMethod('isGreaterThan', DOUBLE, [DOUBLE], BOOL, function (other) {
      return compare(this, other) > 0;
    }),
    celMethod('isLessThan', DOUBLE, [DOUBLE], BOOL, function (other) {
      return compare(this, other) < 0;
    }),
  ],
});

type Attribute = NonNullable<Device['attributes']>[string];

/** The client library's type calls `int` by another name. */
function valueOf({ bool, string, version, int }: Attribute & { int?: number }): CelInput {
  if (int !== undefined) return BigInt(int);
  return version === undefined ? (bool ?? string ?? null) : semver(version);
}

/** A name with no domain is in the driver's. `empty` are domains that it has even if the device does not. */
function byDomain<Value>(
  all: Record<string, Value> = {},
  read: (value: Value) => CelInput,
  driver: string,
  empty: readonly string[],
): CelInput {
  const found = new Map(empty.map((domain) => [domain, new Map<string, CelInput>()]));
  for (const [key, value] of Object.entries(all)) {
    const [name = '', domain = driver] = key.split('/').reverse();
    found.set(domain, (found.get(domain) ?? new Map<string, CelInput>()).set(name, read(value)));
  }
  return found;
}

/** To look up a domain that a device lacks is no error. An expression that also asks which domains there are gets no such help. */
function domainsIn(expression: string): string[] {
  if (/\b(attributes|capacity)\b(?!\s*\[)/.test(expression)) return [];
  return [...expression.matchAll(/\[\s*["']([\w.-]+)["']/g)].flatMap(([, text]) => text ?? []);
}

export type Selector = (driver: string, devices: readonly Device[]) => Matches;

/** One that cannot be parsed, or has once taken too long, answers no more. */
export function selectorOf(expression: string): Selector {
  const domains = domainsIn(expression);
  let program: ReturnType<typeof plan<Record<string, typeof CelScalar.DYN>>> | undefined;
  let isBroken = false;

  function evaluate(
    driver: string,
    { attributes, capacity, allowMultipleAllocations = false }: Device,
  ): boolean | undefined {
    const device = new Map<string, CelInput>([
      ['driver', driver],
      ['allowMultipleAllocations', allowMultipleAllocations],
      ['attributes', byDomain(attributes, valueOf, driver, domains)],
      ['capacity', byDomain(capacity, ({ value }) => quantity(value), driver, domains)],
    ]);
    const result = (program ??= plan(env, parse(expression)))({ device });
    return typeof result === 'boolean' ? result : undefined;
  }

  return (driver, devices) => {
    let matches: Matches = [];
    const work = (): unknown => (matches = devices.map((device) => evaluate(driver, device)));
    try {
      if (!isBroken) withTimeLimit.runInContext(Object.assign(context, { work }), { timeout: MOST_MS });
    } catch {
      isBroken = true;
    }
    return matches;
  };
}
