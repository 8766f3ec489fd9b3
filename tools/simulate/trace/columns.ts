import { didYouMean, quote, Refusal } from '../../../policies/errors.ts';
import { resourceProblem } from '../../../policies/pods/resources.ts';

export const REQUIRED = ['queue', 'submit', 'duration'];
export const OPTIONAL = ['size', 'priority', 'topology', 'limit', 'user'];
const FIELDS = [...REQUIRED, ...OPTIONAL];

/** For each field of a job and each resource, the heading of its column. */
export type Columns = ReadonlyMap<string, string>;

/** The fields that hold words, whose cells say nothing of how numbers are spelled. */
export const WORDS = ['queue', 'topology', 'user'];

export const isResource = (key: string): boolean => !FIELDS.includes(key);

/** Headings match whatever their case, and whether words are joined by spaces, dashes or underscores. */
export const folded = (heading: string): string => heading.toLowerCase().replace(/[\s_-]/g, '');

function keyProblem(key: string): string | undefined {
  if (key === 'pods') return 'podgate counts pods itself. For the pods of a group, write size.';
  const problem = isResource(key) ? resourceProblem(key) : undefined;
  return (
    problem && `${quote(key)} is not one of ${FIELDS.join(', ')}.${didYouMean(key, FIELDS)} As a resource: ${problem}`
  );
}

/** Reads `queue=user,cpu=cores`. A required field that is left out is in the column of its own name. */
export function parseColumns(text: string): Columns {
  const columns = new Map<string, string>();
  for (const item of text.replace(/,\s*$/, '').split(',')) {
    const [key = '', heading] = item.split(/=(.*)/s).map((part) => part.trim());
    if (!key || !heading) throw new Refusal('InvalidValue', `${quote(item)} is not FIELD=COLUMN, as in queue=user.`);
    const problem = keyProblem(key) ?? (columns.has(key) ? `${key} is there twice. Remove one.` : undefined);
    if (problem) throw new Refusal('InvalidValue', problem);
    columns.set(key, heading);
  }
  for (const field of REQUIRED) if (!columns.has(field)) columns.set(field, field);
  return columns;
}

/** The columns of a trace whose headings are the names of fields and resources. */
export function columnsNamedBy(header: readonly string[]): Columns {
  const isKey = (key: string): boolean => /^([\w-]+|[\w-]+(\.[\w-]+)+\/[\w.-]+)$/.test(key) && !keyProblem(key);
  const keys = header.map((heading) => heading.toLowerCase().replace(/^(hugepages-\d+)([kmg])i$/, () => heading));
  return new Map([...REQUIRED, ...keys.filter(isKey)].map((key) => [key, key]));
}
