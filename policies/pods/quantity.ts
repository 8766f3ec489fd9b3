import { quote, Refusal } from '../errors.ts';
import { LIMITS } from '../limits.ts';

// Written by hand: the client library's quantityToScalar goes through a float, so 0.1 ten times is not 1.

/** Amounts count billionths, the finest step that a Kubernetes quantity has. */
export const UNIT = 10n ** 9n;

/** In cores, bytes or devices. A large whole amount is divided first, so that it is not rounded twice. */
export const inUnits = (amount = 0n): number =>
  amount % UNIT === 0n ? Number(amount / UNIT) : Number(amount) / Number(UNIT);

const DECIMAL = new Map(Object.entries({ n: -9, u: -6, m: -3, '': 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 }));
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const MAX_BINARY = (2n ** 63n - 1n) * UNIT;

function refuse(text: string, cause: string): never {
  throw new Refusal('InvalidQuantity', `${quote(text)} ${cause}`);
}

function spellings(text: string): string {
  const [, number, letter] = /^([\d.]+) *([kmgtpe])i?b?$/i.exec(text) ?? [];
  if (!number || !letter) return 'Write a number with an optional suffix, such as 2, 0.5, 500m, 16G or 16Gi.';
  const upper = letter.toUpperCase();
  const milli = letter === 'm' ? `, or ${number}m (thousandths)` : '';
  return `Write ${number}${upper}i (powers of 1024) or ${number}${upper === 'K' ? 'k' : upper} (powers of 1000)${milli}.`;
}

/** Reads a quantity as the API server does: rounded up to a billionth, and binary ones capped at 2^63 - 1. */
export function parseQuantity(text: string): bigint {
  if (text.length > LIMITS.quantityLength)
    refuse(text, `is longer than ${LIMITS.quantityLength} characters. Use a suffix.`);
  const [, sign, whole = '', fraction = '', suffix = ''] = /^([+-]?)(\d*)(?:\.(\d*))?(.*)$/.exec(text.trim()) ?? [];
  const binary = BINARY.indexOf(suffix) + 1;
  const exponent = binary ? 0 : /^[eE][+-]?\d+$/.test(suffix) ? Number(suffix.slice(1)) : DECIMAL.get(suffix);
  if (exponent === undefined || whole + fraction === '') refuse(text, `is not a quantity. ${spellings(text.trim())}`);
  if (Math.abs(exponent) > LIMITS.quantityExponent) {
    refuse(text, `is out of range. Keep its exponent within ±${LIMITS.quantityExponent}.`);
  }
  const digits = BigInt(whole + fraction) << BigInt(10 * binary);
  if (sign === '-' && digits > 0n) refuse(text, 'is negative. Write 0 or more.');
  const shift = exponent + 9 - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  const amount = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return binary && amount > MAX_BINARY ? MAX_BINARY : amount;
}

/** An exact spelling that `parseQuantity` reads back: with a suffix for bytes, as a plain decimal otherwise. */
export function formatQuantity(amount: bigint, resource = ''): string {
  if (amount > 0n && /memory|storage|^hugepages-/.test(resource)) {
    for (let power = BINARY.length; power > 0; power--) {
      const binary = UNIT << BigInt(10 * power);
      const decimal = UNIT * 1000n ** BigInt(power);
      if (amount % binary === 0n && amount <= MAX_BINARY) return `${amount / binary}${BINARY[power - 1] ?? ''}`;
      if (amount % decimal === 0n) return `${amount / decimal}${'kMGTPE'.charAt(power - 1)}`;
    }
  }
  const fraction = String(amount % UNIT)
    .padStart(9, '0')
    .replace(/0+$/, '');
  return fraction ? `${amount / UNIT}.${fraction}` : String(amount / UNIT);
}
