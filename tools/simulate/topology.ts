import { levelsOf, type Policy, type QueuePolicy } from '../../policies/config/policy.ts';
import { listOf, orRefusal, quote, Refusal } from '../../policies/errors.ts';
import { HOSTNAME, PREFER_TOPOLOGY, REQUIRE_TOPOLOGY, SLICES } from '../../policies/keys.ts';
import type { Labels } from '../../policies/pods/selector.ts';
import type { Job } from './job.ts';
import { checkTopology } from '../../policies/admission/topology.ts';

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

/** The annotations for a cell such as `rack`, `require block prefer rack` or `block slices rack=16 host=4`. */
export function topologyOf({ row, topology = '' }: Job, queue: QueuePolicy, policy: Policy): Labels {
  const levels = levelsOf(policy, queue);
  const refuse = (cause: string): never => {
    const remedy = `Write any of "require LEVEL", "prefer LEVEL" and "slices LEVEL=SIZE", with one of: ${listOf(levels)}.`;
    throw new Refusal('InvalidValue', `row ${row}: topology ${quote(topology)} ${cause}. ${remedy}`);
  };
  const levelOf = (name: string): string => {
    const [level, second] = levelsNamed(name, levels);
    if (level === undefined) return refuse(`names ${quote(name)}, which is no level of queue ${quote(queue.name)}`);
    return second === undefined ? level : refuse(`could mean ${level} or ${second}`);
  };
  const annotations: Record<string, string> = {};
  const [words = [], cuts] = topology.split(/\bslices?\b/i).map((text) => text.split(/[\s,;:=]+/).filter(Boolean));
  for (let word; (word = words.shift());) {
    const key = KEYS.get(word.toLowerCase());
    const level = levelOf(key === undefined ? word : (words.shift() ?? refuse(`has no level after ${word}`)));
    if ((key ?? REQUIRE_TOPOLOGY) in annotations) refuse('names two levels of one kind');
    annotations[key ?? REQUIRE_TOPOLOGY] = level;
  }
  if (!cuts) return annotations;
  annotations[SLICES] = cuts.flatMap((word, i) => (i % 2 === 0 ? `${levelOf(word)}=${cuts[i + 1] ?? ''}` : [])).join();
  const problem = orRefusal(() => checkTopology(annotations, queue, policy));
  if (problem instanceof Refusal) throw new Refusal('InvalidValue', `row ${row}: ${problem.detail}`);
  return annotations;
}
