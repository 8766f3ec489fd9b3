import { listOf, quote, Refusal } from '../errors.ts';
import { AFTER } from '../keys.ts';
import { formatWorkload } from '../pods/workload.ts';
import type { Kind } from './kind.ts';
import { KINDS } from './kinds.ts';

const MOST = 100;
const AWAITABLE = KINDS.filter((kind) => kind.hasSucceeded);

/** It takes kubectl's spellings: `Job`, `jobs`, `job.batch`. */
export function kindAwaitedAs(entry: string): Kind | undefined {
  const [typed] = entry.toLowerCase().split(/[./]/);
  return AWAITABLE.find(({ name, resource, shortName }) => [name.toLowerCase(), resource, shortName].includes(typed));
}

/** The entries of an `after`, each as in `job/prepare`. One that is malformed stays as it is, and so is never found. */
export function parseAfter(text = ''): string[] {
  const entries = text.split(/[\s,]+/).filter(Boolean);
  const named = entries.map((entry) => {
    const kind = kindAwaitedAs(entry);
    const [, name, extra] = entry.split('/');
    return kind && name && extra === undefined ? formatWorkload({ kind: kind.name, name }) : entry;
  });
  return [...new Set(named)];
}

/** `own` is the workload that has the annotation, as in `job/train`. */
export function checkAfter(text: string, own: string): void {
  const refuse = (cause: string): never => {
    throw new Refusal('InvalidValue', `${AFTER} ${cause}`);
  };
  const entries = parseAfter(text);
  if (entries.length > MOST) refuse(`names ${entries.length} workloads. Name at most ${MOST}.`);
  for (const entry of entries) {
    if (!/^[^/]+\/[a-z\d][a-z\d.-]{0,252}$/.test(entry))
      refuse(`has ${quote(entry)}. Name workloads of the same namespace, as in "job/prepare, jobset/train".`);
    const kinds = AWAITABLE.map(({ name }) => name.toLowerCase());
    if (!kindAwaitedAs(entry))
      refuse(
        `has ${quote(entry)}, of a kind that podgate cannot see succeed. Name one of ${listOf(kinds, kinds.length)}.`,
      );
    if (entry === own) refuse(`names ${own} itself, which would then never start. Remove that entry.`);
  }
}
