import { addNode, nodePath } from '../../deploy/sandbox/nodes.ts';
import { timeMs } from './meters.ts';
import { policyWith, type PodgateStage } from './podgate.ts';
import { atLeast, ofRatio } from './report.ts';
import { byCreators, Run } from './run.ts';
import { alternate, burstOf, type Settings } from './scenarios.ts';

/** A pod with no controller would be steered, and not pinned. */
const ownerReferences = [
  { apiVersion: 'example.test/v1', kind: 'Keeper', name: 'burst', uid: 'burst', controller: true },
];

/** The burst with `placement`, against the same podgate with a policy that makes it watch no node. */
export async function placedBurst(stage: PodgateStage, { rounds, sized, report }: Settings) {
  const { client, installation } = stage;
  const [pods, nodes] = [sized(1000), sized(500)];
  await byCreators(nodes, (index) => addNode(client, `node-${index}`));
  const sideWith = (name: string, placement: boolean) => ({
    ...stage.subject,
    name,
    pod(...args) {
      const pod = stage.subject.pod(...args);
      return { ...pod, metadata: { ...pod.metadata, ownerReferences } };
    },
    async enter() {
      await stage.subject.enter();
      await installation.setPolicy(policyWith({}, { placement }));
    },
  });
  const [subject, floor] = [sideWith('with placement', true), sideWith('without', false)];
  await Run.of(client, subject, { queue: 'wide' }, (run) => burstOf(run, pods));
  const compare = await alternate({ ...stage, subject, floor }, rounds, (side) =>
    Run.of(client, side, { queue: 'wide' }, async (run) => (1000 * pods) / (await timeMs(() => burstOf(run, pods)))),
  );
  const name = `Burst with placement: ${pods} pods on ${nodes} nodes`;
  report({ name, unit: 'pods/s', ...compare(), target: ofRatio(atLeast(0.9)) });
  await installation.setPolicy(policyWith());
  await client.delete(nodePath());
}
