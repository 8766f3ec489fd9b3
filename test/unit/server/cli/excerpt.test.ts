import { expect, test } from 'vitest';
import { explainer } from '../../../../policies/explain/reasons.ts';
import { explainInExcerpt } from '../../../../server/cli/why/gated.ts';
import { given, queue } from '../../../support/engine.ts';

test("a long backlog is explained from one group of each kind, with the leader's reasons and no Event", async () => {
  const cluster = given(queue('q', { cpu: 4 })).submit('q/running', { cpu: 4 });
  for (let index = 0; index < 300; index++) cluster.submitGroup(`q/gang-${index}`, 4, { cpu: index % 100 ? 1 : 2 });
  cluster.submit('q/lone', { cpu: 1 }).submit('q/huge', { cpu: 5 });
  const { view, status, now } = cluster;
  const pods = [...view.roster.members.values()].map(({ pod }) => pod);
  const gated = pods.filter((pod) => pod.gated);
  const sight = { status, policy: view.policy, pods, context: [], listed: [], isExcerpt: true };
  const { waits, books, isSampled } = await explainInExcerpt(undefined, gated, sight);

  const explain = explainer(view, now);
  const told = ({ reason, figures }) => `${reason}: ${figures}`;
  expect(gated.map(({ uid }) => told(waits.get(uid)))).toEqual(gated.map(({ uid }) => told(explain(uid))));
  expect([isSampled, books.view.roster.members.size]).toEqual([true, 10]);
  const places = new Set([...waits.values()].map(({ place }) => place));
  expect(places).toEqual(new Set([undefined, ...status.queues[0].line.map(({ place }) => place)]));
});
