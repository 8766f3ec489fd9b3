import type { Policy } from '../../policies/config/policy.ts';

/** Gives a queue's present name. */
export type NameNow = (queue: string) => string;

/** A name that has left the policy means the queue that has it as an alias, if only one has. */
export function renamesIn({ queues, aliases }: Policy): NameNow {
  const heirs = new Map<string, string>();
  for (const [alias, named] of aliases) {
    const old = alias.slice(alias.indexOf('/') + 1);
    for (const { name } of queues.has(old) ? [] : named) heirs.set(old, (heirs.get(old) ?? name) === name ? name : old);
  }
  return (queue) => heirs.get(queue) ?? queue;
}
