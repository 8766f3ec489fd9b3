import { didYouMean, listOf, quote } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import type { Report } from './document.ts';
import type { QueueFile } from './schema.ts';

type Files = ReadonlyMap<string, QueueFile>;

/** Why `name` leads to no root, if the fault is its own and not an ancestor's. */
function orphanProblem(name: string, parent: string, files: Files): string | undefined {
  if (!files.has(parent)) {
    const others = [...files.keys()].filter((other) => other !== name);
    return `its parent ${quote(parent)} does not exist.${didYouMean(parent, others) || ' Add it under queues.'}`;
  }
  const path = new Set([name]);
  let above: string | undefined = parent;
  for (; above !== undefined && !path.has(above); above = files.get(above)?.parent) path.add(above);
  return above === name ? `its parents form a cycle: ${listOf([...path, name])}. Remove one parent.` : undefined;
}

/** The queues, each after its parent. If some lead to no root within the depth limit, reports the first cause. */
export function parentsFirst(files: Files, report: Report): Files {
  const placed = new Map<string, QueueFile>();
  let rest = [...files];
  const isReady = ([, { parent }]: [string, QueueFile]): boolean => parent === undefined || placed.has(parent);
  for (let depth = 0; depth < LIMITS.queueDepth; depth++) {
    for (const [name, file] of rest.filter(isReady)) placed.set(name, file);
    rest = rest.filter(([name]) => !placed.has(name));
  }
  const tooDeep = `it is more than ${LIMITS.queueDepth} levels down its tree. Give it a higher parent.`;
  for (const [name, { parent = '' }] of rest) {
    const problem = placed.has(parent) ? tooDeep : orphanProblem(name, parent, files);
    if (!problem) continue;
    report(['queues', name, 'parent'], `queue ${quote(name)}: ${problem}`);
    break;
  }
  return placed;
}
