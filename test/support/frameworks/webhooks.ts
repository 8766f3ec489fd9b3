import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import jsonPatch from 'fast-json-patch';
import { carryOut } from '../../../certs/issue.ts';
import { loopback } from '../../../deploy/sandbox/ports.ts';
import { until } from '../../../deploy/sandbox/until.ts';
import { messageOf } from '../../../server/kube/errors.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { plural } from './kinds.ts';

/**
 * Serves the frameworks' webhooks on loopback. Each is `{ kind, operations, objectSelector, mutate }`, or has
 * `validate` instead. Both get the object and its old version: `mutate` changes it in place, and either throws to deny.
 */
export async function startWebhooks({ client, workspace }, hooks) {
  const { caBundle, cert, key } = await carryOut({ kind: 'issueAuthority', reason: '' }, ['localhost'], Date.now());
  const probe = { kind: { apiVersion: 'v1', kind: 'ConfigMap' }, operations: ['CREATE'] };
  const heard = new Set();
  const all = [
    ...hooks,
    ...['mutate', 'validate'].map((phase) => ({
      ...probe,
      objectSelector: { matchLabels: { probe: 'frameworks' } },
      [phase]: () => heard.add(phase),
    })),
  ];

  const server = createServer({ cert, key }, async (incoming, reply) => {
    const review = await json(incoming).catch(() => undefined);
    if (!review) return reply.destroy();
    const { apiVersion, kind, request } = review;
    const response = { uid: request.uid, ...answer(all[parseInt(incoming.url.slice(1))], request) };
    reply.setHeader('content-type', 'application/json').end(JSON.stringify({ apiVersion, kind, response }));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, loopback), 'listening');
  workspace.onClose(() => server.close().closeAllConnections());

  const entryFor = ({ kind, operations, objectSelector }, index) => ({
    name: `hook-${index}.example.test`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://localhost:${server.address().port}/${index}`, caBundle: btoa(caBundle) },
    objectSelector,
    rules: [{ apiGroups: [groupOf(kind)], apiVersions: ['*'], resources: [plural(kind)], operations }],
  });
  for (const [phase, type] of Object.entries({ mutate: 'mutating', validate: 'validating' })) {
    // Webhooks are called in the order of these names. The real ones come before podgate's too.
    await client.create(resourcePath(`admissionregistration.k8s.io/v1/${type}webhookconfigurations`), {
      metadata: { name: 'frameworks' },
      webhooks: all.flatMap((hook, index) => (hook[phase] ? [entryFor(hook, index)] : [])),
    });
  }
  await until(async () => {
    const trial = { metadata: { name: 'probe', labels: { probe: 'frameworks' } } };
    await client.create(resourcePath('v1/configmaps', { namespace: 'default' }), trial, { dryRun: 'All' });
    return heard.size === 2;
  }, "the frameworks' webhooks to be called");
}

const groupOf = ({ apiVersion }) => (apiVersion.includes('/') ? apiVersion.split('/')[0] : '');

function answer({ mutate, validate }, { object, oldObject }) {
  const changed = structuredClone(object);
  try {
    (mutate ?? validate)(changed, oldObject);
  } catch (error) {
    return { allowed: false, status: { code: 422, message: messageOf(error) } };
  }
  if (!mutate) return { allowed: true };
  const patch = Buffer.from(JSON.stringify(jsonPatch.compare(object, changed))).toString('base64');
  return { allowed: true, patchType: 'JSONPatch', patch };
}
