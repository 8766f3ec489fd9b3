import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { carryOut } from '../../certs/issue.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { until, type Team } from './cluster.ts';

/**
 * Someone else's mutating webhook on one team's pods, until the test ends. Its name sorts after podgate's, so it runs
 * later. `answer` takes a pod and returns `{ patch }`, `{ deny: status }` or nothing.
 */
export async function addWebhook(team: Team, operation: 'CREATE' | 'UPDATE', answer) {
  const { caBundle, cert, key } = await carryOut({ kind: 'issueAuthority', reason: '' }, ['localhost'], Date.now());
  let called = false;
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { request, apiVersion, kind } = await json(incoming);
    const isProbe = request.name === 'probe';
    called ||= isProbe;
    const { patch, deny } = (isProbe ? undefined : answer(request.object)) ?? {};
    const edits = patch && { patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
    const response = { uid: request.uid, allowed: !deny, status: deny, ...edits };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ apiVersion, kind, response }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');

  const configurations = 'admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
  const name = `third-party-${team.name}`;
  await team.client.create(resourcePath(configurations), {
    metadata: { name },
    webhooks: [
      {
        name: 'pods.example.test',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { url: `https://localhost:${server.address().port}`, caBundle: btoa(caBundle) },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: [operation] }],
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': team.name } },
      },
    ],
  });
  onTestFinished(async () => {
    await team.client.delete(resourcePath(configurations, { name }));
    server.close().closeAllConnections();
  });

  await until(async () => {
    await team.submit('probe', { queue: undefined });
    await team.client.mergePatch(team.path('probe'), { metadata: { labels: { edited: 'true' } } });
    await team.delete('probe');
    return called;
  }, 'the API server to call the new webhook');
}
