import { fastify, type FastifyInstance } from 'fastify';
import { KEPT_DAYS } from '../../policies/order/accounts.ts';
import { assetOf } from './assets.ts';
import type { Choices, Feed } from './feed.ts';

const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E" +
  "%3Cpath fill='%232f6fde' d='M1 2h14v3h-2v10h-3V5H6v10H3V5H1z'/%3E%3C/svg%3E";

/** Holds nothing from the cluster. The script from page/ fills it in. */
const SHELL = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>podgate</title>
<link rel="icon" href="${ICON}">
<link rel="stylesheet" href="/style.css">
<script type="module" src="/main.js"></script>
</head>
<body><noscript>This page needs JavaScript.</noscript><div id="app"></div></body>
</html>
`;

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
};

const workload = { type: 'string', maxLength: 2000, pattern: '^[a-z0-9][a-z0-9-]*/[^/]+/.+$' };
const aboutWorkload = { schema: { querystring: { type: 'object', properties: { workload }, required: ['workload'] } } };

/** People edit addresses, so a choice that makes no sense counts as none. */
function choicesIn(url: string): Choices {
  const query = new URLSearchParams(url.split(/\?(.*)/)[1]);
  const text = (key: string): string => query.get(key) ?? '';
  const page = (key: string): number => Math.max(1, parseInt(text(key), 10) || 1);
  const days = parseInt(text('useDays'), 10);
  return {
    search: text('search'),
    queue: text('queue'),
    reason: text('reason'),
    workload: text('workload'),
    page: page('page'),
    runningPage: page('runningPage'),
    memberPage: page('memberPage'),
    runPage: page('runPage'),
    nodePage: page('nodePage'),
    nodeResource: text('nodeResource'),
    useResource: text('useResource'),
    useDays: days > 0 ? Math.min(days, KEPT_DAYS) : undefined,
    by: text('by') === 'user' ? 'user' : 'queue',
  };
}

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
  site.get('/overview', ({ url }) => feed.overview(choicesIn(url)));
  site.get<{ Querystring: { workload: string } }>('/evictions', aboutWorkload, ({ query }) =>
    feed.evictions(query.workload),
  );
  return site;
}
