export const GREY = '#8b93a3';
const PALETTE = [
  ...['#3b7ddd', '#1fa187', '#9467d6', '#e0629a', '#c79a10', '#56c8ea', '#6f9f2f', '#d9603b'],
  ...['#a3244f', '#8a5a2b', '#f2b279', '#4b3fb5', '#9fdc8f', '#d3b3f0', '#17677a', '#dcd94a'],
];

/** Past the palette, the golden angle and three lightnesses keep neighbours apart. */
export const colourAt = (index: number): string =>
  PALETTE[index] ?? `hsl(${((index * 137.508) % 360).toFixed(1)} 70% ${36 + 17 * (index % 3)}%)`;

/** A colour of its own for each of these names, by its position. Any other name is grey. */
export function coloursOf(names: readonly string[]): (name: string) => string {
  const colours = new Map(names.map((name, index) => [name, colourAt(index)]));
  return (name) => colours.get(name) ?? GREY;
}
