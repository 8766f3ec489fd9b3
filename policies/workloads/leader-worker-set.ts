import { at, mapOf, numberAt, replicasOf, type Workload } from './fields.ts';
import { namedByLabel, type Gang, type Kind } from './kind.ts';

const PREFIX = 'leaderworkerset.sigs.k8s.io/';
const TEMPLATES = '/spec/leaderWorkerTemplate';

const sizeOfGroup = ({ spec }: Workload): number => numberAt(spec, 'leaderWorkerTemplate', 'size') ?? 1;

function gangs(workload: Workload): Gang[] {
  const { spec } = workload;
  const leader = at(spec, 'leaderWorkerTemplate', 'leaderTemplate') ? 'leaderTemplate' : 'workerTemplate';
  // With exclusive placement, workers are made once their leader has a node.
  const isLate =
    at(spec, 'startupPolicy') === 'LeaderReady' ||
    mapOf(workload, 'annotations')?.[`${PREFIX}exclusive-topology`] !== undefined;
  const members = [
    { path: `${TEMPLATES}/${leader}`, count: 1 },
    { path: `${TEMPLATES}/workerTemplate`, count: sizeOfGroup(workload) - 1, isLate },
  ];
  return [{ members, groupBy: `${PREFIX}group-key` }];
}

/** Each leader is a gang with its workers. Their `group-key` stays the same through a rollout, even to another size. */
export const leaderWorkerSet: Kind = {
  name: 'LeaderWorkerSet',
  group: 'leaderworkerset.x-k8s.io',
  resource: 'leaderworkersets',
  shortName: 'lws',
  runs: 'forever',
  nameOnPod: namedByLabel(`${PREFIX}name`),
  ordinalOnPod: ({ labels }) => Number(labels?.[`${PREFIX}group-index`] ?? 0),
  revisionOnPod: namedByLabel(`${PREFIX}template-revision-hash`),
  sizeOnPod: ({ annotations }) => annotations?.[`${PREFIX}size`],
  gangs,
  ordinals: ({ spec }) => [0, replicasOf(spec)],
  mostPods: sizeOfGroup,
};
