const numbers = new Intl.NumberFormat('en', { maximumFractionDigits: 3 });

export const count = (value: number): string => numbers.format(value);

const isBytes = (resource: string): boolean => /memory|storage|^hugepages-/.test(resource);

const POWERS_OF_TWO = Array.from({ length: 64 }, (_, power) => 2 ** power);

/** Bytes are written in Ki, Mi and Gi, so an axis of them needs other ticks than round numbers. */
export const ticksFor = (resource = ''): number[] | undefined => (isBytes(resource) ? POWERS_OF_TWO : undefined);

/** Bytes that are round in decimal units, as `64G` is, keep those units. */
export function amount(value: number, resource: string): string {
  if (value < 1000 || !isBytes(resource)) return count(value);
  if (value % (value < 1e6 ? 1000 : 1e6) === 0 && (value >= 1e6 || value % 1024 !== 0)) {
    const power = Math.min(6, Math.floor(Math.log10(value) / 3));
    return `${count(value / 1000 ** power)}${'kMGTPE'.charAt(power - 1)}`;
  }
  const power = Math.min(6, Math.floor(Math.log2(value) / 10));
  if (power === 0) return count(value);
  return `${count(Math.round((value / 1024 ** power) * 10) / 10)}${'KMGTPE'.charAt(power - 1)}i`;
}

export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(seconds / 3600);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

export const clock = (at: number): string => new Date(at).toLocaleTimeString();

export const dateAndTime = (at: number): string =>
  new Date(at).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** Short enough for an axis. */
export const brief = (value: number, resource = ''): string =>
  value >= 1024 && isBytes(resource) ? amount(value, resource) : compact.format(value);

/** `nvidia.com/gpu` is a gpu. */
export const shortName = (resource: string): string => resource.slice(resource.lastIndexOf('/') + 1);

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
