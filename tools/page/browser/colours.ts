import type { QueueRow } from './view.ts';

export const GREY = '#8b93a3';
const PALETTE = ['#3b7ddd', '#1fa187', '#9467d6', '#e0629a', '#c79a10', '#2aa9cf', '#6f9f2f', '#d9603b'];

/** Each is readable on both a light and a dark page. Past the palette, the golden angle keeps neighbours apart. */
export const colourAt = (index: number): string => PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360} 55% 52%)`;

/** A colour for each leaf. Any other name is grey. */
export function coloursOf(queues: readonly QueueRow[]): (queue: string) => string {
  const colours = new Map(queues.filter(({ isLeaf }) => isLeaf).map(({ name }, index) => [name, colourAt(index)]));
  return (queue) => colours.get(queue) ?? GREY;
}
