import { levelsOf, type Policy, type QueuePolicy } from '../../policies/config/policy.ts';
import { listOf, quote, Refusal } from '../../policies/errors.ts';
import { HOSTNAME, PREFER_TOPOLOGY, REQUIRE_TOPOLOGY } from '../../policies/keys.ts';
import type { Labels } from '../../policies/pods/selector.ts';
import type { Job } from './job.ts';

const KEYS = new Map([
  ['require', REQUIRE_TOPOLOGY],
  ['required', REQUIRE_TOPOLOGY],
  ['prefer', PREFER_TOPOLOGY],
  ['preferred', PREFER_TOPOLOGY],
]);

/** A level answers to its label, and to the part after the slash. */
function levelsNamed(word: string, levels: readonly string[]): string[] {
  if (levels.includes(word)) return [word];
  const typed = word.toLowerCase();
  const found = levels.filter((level) => `/${level.toLowerCase()}`.endsWith(`/${typed}`));
  return found.length === 0 && (typed === 'node' || typed === 'host') ? [HOSTNAME] : found;
}

/** The annotations for a cell such as `rack`, `prefer rack` or `require block prefer rack`. */
export function topologyOf({ row, topology = '' }: Job, queue: QueuePolicy, policy: Policy): Labels {
  const levels = levelsOf(policy, queue);
  const refuse = (cause: string): never => {
    const remedy = `Write "require LEVEL", "prefer LEVEL" or both, with one of: ${listOf(levels)}.`;
    throw new Refusal('InvalidValue', `row ${row}: topology ${quote(topology)} ${cause}. ${remedy}`);
  };
  const annotations: Record<string, string> = {};
  const words = topology.split(/[\s,;:=]+/).filter(Boolean);
  for (let word; (word = words.shift());) {
    const key = KEYS.get(word.toLowerCase());
    const name = key === undefined ? word : (words.shift() ?? refuse(`has no level after ${word}`));
    const [level, second] = levelsNamed(name, levels);
    if (level === undefined) return refuse(`names ${quote(name)}, which is no level of queue ${quote(queue.name)}`);
    if (second !== undefined) refuse(`could mean ${level} or ${second}`);
    if ((key ?? REQUIRE_TOPOLOGY) in annotations) refuse('names two levels of one kind');
    annotations[key ?? REQUIRE_TOPOLOGY] = level;
  }
  return annotations;
}
