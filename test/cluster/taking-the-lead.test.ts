import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Controller } from '../../server/controller/controller.ts';
import { connect } from '../../server/kube/client.ts';
import { podgateNamespace, until, useCluster } from '../support/cluster.ts';

const cluster = useCluster({ replicas: 0 });

test('a replica that fails while it takes the lead says so, and tries until it leads', async () => {
  const records = [];
  const log = pino({ level: 'debug' }, { write: (line) => records.push(JSON.parse(line)) });
  const client = await connect({ kubeconfig: await cluster.plane.kubeconfigFor(podgateNamespace, 'podgate') });
  const controller = new Controller({ client, namespace: podgateNamespace, log });
  onTestFinished(async () => {
    await controller.resign();
    controller.stop();
    client.close();
  });
  const catchUp = vi.spyOn(controller.pods, 'catchUp').mockRejectedValue(new Error('a fault'));
  await controller.start();
  await until(() => records.some(({ msg }) => msg === 'Cannot take the lead; still trying'), 'the warning');
  expect(controller.leading).toBe(false);
  catchUp.mockRestore();
  await until(() => controller.leading, 'it to lead');
});
