import { readDockerfile } from '../../deploy/image/dockerfile.ts';
import { nodeAt } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';

/** The chart's memory limit. */
const LIMIT_MIB = 1024;

export const { image } = readDockerfile();

/** Outside a container, a percentage would be of the whole machine's memory. */
const withinLimit = (flag: string) =>
  flag.replace(/-percentage=(\d+)$/, (_, percent) => `=${Math.floor((LIMIT_MIB * percent) / 100)}`);

/** This checkout's build, with the image's Node, environment and flags, and any more flags for Node. */
export async function shippedPodgate(more: string[] = []): Promise<[string, ...string[]]> {
  const workspace = new Workspace();
  const node = await new ProgramFinder(workspace).find(nodeAt(image.nodeVersion)).finally(() => workspace.close());
  const flags = image.entrypoint.slice(1, -1).map(withinLimit);
  return ['env', ...image.environment, node, ...flags, ...more, builtPodgate[1]];
}
