import { quote, Refusal } from '../errors.ts';
import { SLICES } from '../keys.ts';
import { LIMITS } from '../limits.ts';

/** Each run of `size` pods, in the order of their indexes, shares one domain of `level`. */
export interface Slice {
  readonly level: string;
  readonly size: number;
}

export const formatSlices = (slices: readonly Slice[]): string =>
  slices.map(({ level, size }) => `${level}=${size}`).join();

/** The largest is first. It throws a `Refusal`. */
export function parseSlices(text: string): Slice[] {
  const refuse = (cause: string): never => {
    throw new Refusal('InvalidValue', `${SLICES} is ${quote(text)}: ${cause}`);
  };
  const items = text.replace(/,\s*$/, '').split(',');
  const slices = items.map((item) => {
    const [, level, size] = /^\s*([^\s=]+)\s*=\s*(\d+)\s*$/.exec(item) ?? [];
    if (level === undefined) return refuse('write it as in example.com/rack=16,kubernetes.io/hostname=4.');
    if (Number(size) < 1 || Number(size) > LIMITS.groupSize) refuse(`write sizes from 1 to ${LIMITS.groupSize}.`);
    return { level, size: Number(size) };
  });
  slices.sort((a, b) => b.size - a.size);
  for (const [i, { level, size }] of slices.entries()) {
    const wider = slices[i - 1]?.size ?? size;
    if (wider % size !== 0) refuse(`${size} does not divide ${wider}. Make each size a multiple of the next.`);
    if (slices.findIndex((other) => other.level === level) < i) refuse(`${level} is there twice. Remove one.`);
  }
  return slices;
}
