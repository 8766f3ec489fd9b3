import { plain } from '../../commands/terminal/output.ts';

/** Markup that is safe to embed. Only this file makes it. */
class Markup {
  constructor(readonly source: string) {}
}

export type { Markup };

type Part = string | number | Markup | readonly Part[];

function embed(part: Part): string {
  if (part instanceof Markup) return part.source;
  if (typeof part === 'object') return part.map(embed).join('');
  return plain(String(part)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A template in which every value is text, unless it came from this tag. */
export function markup(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(strings.map((text, i) => text + embed(parts[i] ?? '')).join(''));
}

/** An element with a script or a style that the build has made. Nothing of a user's may come this way. */
export const inline = (tag: 'script' | 'style', code: string): Markup => new Markup(`<${tag}>${code}</${tag}>`);
