import { fastify, type FastifyInstance } from 'fastify';
import { assetOf } from './assets.ts';
import type { Choices, Feed } from './feed.ts';
import { SHELL } from './shell.ts';

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
};

const text = { type: 'string', maxLength: 2000, default: '' };
const page = { type: 'integer', minimum: 1, default: 1 };
const workload = { type: 'string', maxLength: 2000, pattern: '^[a-z0-9][a-z0-9-]*/[^/]+/.+$' };
const taking = (properties: object, rules: object = {}): { schema: object } => ({
  schema: { querystring: { type: 'object', properties, ...rules } },
});

const choices = {
  ...{ search: text, queue: text, reason: text, page },
  ...{ workload: text, runningPage: page, memberPage: page, nodePage: page, nodeResource: text, useResource: text },
  by: { type: 'string', enum: ['queue', 'user'], default: 'queue' },
};

/** The page, its script and its data. */
export function dashboardSite(feed: Feed): FastifyInstance {
  const site = fastify({ forceCloseConnections: true });
  site.addHook('onRequest', (request, reply, done) => {
    void reply.headers(HEADERS);
    // Another site can point its own name at 127.0.0.1, and the browser would then let it read the answers.
    if (/^(127\.0\.0\.1|localhost)(:\d+)?$/i.test(request.headers.host ?? '')) done();
    else
      void reply.code(403).send('podgate ui answers only to 127.0.0.1 and localhost. Open the URL that it printed.\n');
  });
  const serve = (path: string, type: string, body: string): void =>
    void site.get(path, (_, reply) => reply.type(`${type}; charset=utf-8`).send(body));
  serve('/', 'text/html', SHELL);
  serve('/style.css', 'text/css', assetOf('main.css'));
  serve('/main.js', 'text/javascript', assetOf('main.js'));
  site.get<{ Querystring: Choices }>('/overview', taking(choices), ({ query }) => feed.overview(query));
  site.get<{ Querystring: { workload: string } }>(
    '/evictions',
    taking({ workload }, { required: ['workload'] }),
    ({ query }) => feed.evictions(query.workload),
  );
  return site;
}
