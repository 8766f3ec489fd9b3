import { policySchema } from '../../policies/config/schema.ts';

function rowsOf(schema, prefix = '') {
  return Object.entries(schema.properties ?? {}).flatMap(([name, key]) => {
    if (!key.description) return [];
    const path = prefix + name;
    const required = schema.required?.includes(name) ? 'required' : '';
    const shown = typeof key.default === 'string' ? key.default : JSON.stringify(key.default);
    const fallback = shown === undefined || key.properties ? required : `\`${shown}\``;
    const choices = key.enum ? ` Values: ${key.enum.map((value) => `\`${value}\``).join(', ')}.` : '';
    return [
      `| \`${path}\` | ${fallback} | ${key.description}${choices} |`,
      ...rowsOf(key, `${path}.`),
      ...rowsOf(key.additionalProperties || {}, `${path}.NAME.`),
    ];
  });
}

/** The page, with the table that starts at `| Key | Default |` made afresh from the schema's described keys. */
export function withKeyTable(page) {
  const table = ['| Key | Default | Meaning |', '|---|---|---|', ...rowsOf(policySchema), ''].join('\n');
  const [before, after] = page.split(/^\| Key \| Default \|.*\n(?:\|.*\n)*/m);
  if (after === undefined) throw new Error('The page has no table that starts with "| Key | Default |".');
  return before + table + after;
}

/** What stands under a second-level heading. */
export const sectionOf = (page, heading) => page.split(/^## /m).find((text) => text.startsWith(`${heading}\n`)) ?? '';

/** The names in the first column of the tables under a second-level heading, less their placeholders. */
export function namesUnder(page, heading) {
  return [...sectionOf(page, heading).matchAll(/^\| `(\w[^` ]*(?: [a-z]+)*)/gm)].map(([, name]) => name).sort();
}
