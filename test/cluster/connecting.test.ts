import { mkdirSync, readFileSync } from 'node:fs';
import https from 'node:https';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { readDockerfile } from '../../deploy/image/dockerfile.ts';
import { kubernetes, nodeAt } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';
import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { connect } from '../../server/kube/client.ts';
import { useCluster } from '../support/cluster.ts';
import { issue, listen, startProxy } from '../support/network.ts';

// Go never proxies a loopback address. This one is not among those, yet a connection to it stays on loopback.
const ELSEWHERE = '0.0.0.0';

const files = new Workspace();
afterAll(() => files.close());
const root = await issue('CN=root');
const intermediate = await issue('CN=intermediate', root);
const serving = await issue('CN=server', intermediate, ['127.0.0.1', 'localhost']);
const person = await issue('CN=ada, O=system:masters', root, ['ada.test']);
const tls = { cert: serving.cert + intermediate.cert, key: serving.key };
const [rootFile, intermediateFile] = [files.write('root.crt', root.cert), files.write('middle.crt', intermediate.cert)];

let port, token, kubectl;
const cluster = useCluster({
  apiServerFlags: [
    `--client-ca-file=${rootFile}`,
    // Only callers that ask for this name get the chain. The harness goes by address.
    `--tls-sni-cert-key=${files.write('chain.crt', tls.cert)},${files.write('chain.key', tls.key)}:localhost`,
  ],
});
beforeAll(async () => {
  port = Number(new URL(cluster.client.server).port);
  token = JSON.parse(readFileSync(cluster.plane.kubeconfig, 'utf8')).users[0].user.token;
  kubectl = await new ProgramFinder(files).find(kubernetes('kubectl', cluster.plane.version));
});

function kubeconfigWith({ cluster: fields = {}, user = { token } }) {
  const base = {
    server: `https://127.0.0.1:${port}`,
    'tls-server-name': 'localhost',
    'certificate-authority': rootFile,
  };
  const config = {
    'current-context': 'c',
    clusters: [{ name: 'c', cluster: { ...base, ...fields } }],
    users: [{ name: 'c', user }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
  };
  return files.write('kubeconfig', JSON.stringify(config));
}

/** Nothing is inherited, so the machine's own proxies, authorities and plugins play no part. */
const isolated = (env = {}) => ({ HOME: files.path('home'), PATH: files.path('bin'), ...env });

async function run(command, args, env) {
  let output = '';
  const { code } = await files.start(command, args, { env, onLine: (line) => (output += `${line}\n`) }).exited;
  return { works: code === 0, output };
}

const commands = () => [
  [kubectl, 'get', '--raw', '/api/v1/pods'],
  [...builtPodgate, 'release', '--all', '--dry-run'],
];

/** Lists pods with kubectl and then with podgate. `after` reads what each left behind. */
async function both({ env = {}, after = () => undefined, ...config }) {
  const results = [];
  for (const [command, ...args] of commands()) {
    const result = await run(command, [...args, '--kubeconfig', kubeconfigWith(config)], isolated(env));
    results.push({ ...result, after: after() });
  }
  return results;
}

const twice = (result) => [result, result];
const WORKS = twice({ works: true });
const failure = (pattern) => twice({ works: false, output: expect.stringMatching(pattern) });

describe('trust', () => {
  const noAuthority = { 'certificate-authority': undefined };

  test.each([
    ['only an intermediate', { cluster: { 'certificate-authority': intermediateFile } }],
    ['an inline intermediate', { cluster: { ...noAuthority, 'certificate-authority-data': btoa(intermediate.cert) } }],
    ['SSL_CERT_FILE', { cluster: noAuthority, env: { SSL_CERT_FILE: rootFile } }],
    ['insecure-skip-tls-verify', { cluster: { ...noAuthority, 'insecure-skip-tls-verify': true } }],
  ])('both connect with %s', async (_, config) => {
    expect(await both(config)).toMatchObject(WORKS);
  });

  test('both read SSL_CERT_DIR, and refuse a server that nothing vouches for', async () => {
    mkdirSync(files.path('authorities'));
    const config = { cluster: noAuthority, env: { SSL_CERT_DIR: files.path('authorities') } };
    expect(await both(config)).toMatchObject(failure(/unknown authority|Check the kubeconfig's certificate-authority/));
    files.write('authorities/ours.pem', root.cert);
    expect(await both(config)).toMatchObject(WORKS);
  });

  test("a kubeconfig's authority replaces the system's", async () => {
    const other = files.write('other.crt', (await issue('CN=other')).cert);
    const config = { cluster: { 'certificate-authority': other }, env: { SSL_CERT_FILE: rootFile } };
    expect(await both(config)).toMatchObject(failure(/certificate/));
  });

  test('serve releases pods with only an intermediate', async () => {
    const user = JSON.parse(readFileSync(await cluster.plane.kubeconfigFor('podgate-system', 'podgate'), 'utf8'))
      .users[0].user;
    await cluster.podgate.stop('SIGINT');
    await cluster.podgate.startReplica({
      kubeconfig: kubeconfigWith({ user, cluster: { 'certificate-authority': intermediateFile } }),
    });
    const team = await cluster.team({ quota: { cpu: 1 } });
    await team.submit('pod');
    await team.untilReleased('pod');
    expect(cluster.problems()).toEqual([]);
  });
});

describe('who the server takes the caller for', () => {
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
  const certificate = { 'client-certificate-data': btoa(person.cert), 'client-key-data': btoa(person.key) };
  const absent = { apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'made-up-login' };

  test.each([
    ['a client certificate', () => certificate, { username: 'ada' }],
    ['a token beside a plugin', () => ({ token, exec: absent }), { username: 'admin' }],
    [
      'impersonation',
      () => ({
        token,
        as: 'zoë',
        'as-uid': '7',
        'as-groups': ['a', 'b, c'],
        'as-user-extra': { 'x.test/y': ['1', '2'] },
      }),
      { username: 'zoë', uid: '7', groups: ['a', 'b, c', 'system:authenticated'], extra: { 'x.test/y': ['1', '2'] } },
    ],
  ])('is the same with %s', async (_, user, expected) => {
    const kubeconfig = kubeconfigWith({ user: user() });
    const theirs = await files.run(kubectl, ['auth', 'whoami', '-o=json', '--kubeconfig', kubeconfig], {
      env: isolated(),
    });
    const client = await connect({ kubeconfig, env: isolated() });
    onTestFinished(() => client.close());
    const { status } = await client.create(path, {});
    expect(status).toEqual(JSON.parse(theirs).status);
    expect(status.userInfo).toMatchObject(expected);
  });
});

describe('a credential plugin', () => {
  const seen = () => JSON.parse(readFileSync(files.path('seen'), 'utf8'));
  /** `status` is the code that gives its answer. */
  function plugin(status, fields = {}) {
    const script = `
      const fs = require('node:fs');
      fs.writeFileSync(process.env.SEEN, process.env.KUBERNETES_EXEC_INFO);
      console.error('Visit the made-up page');
      console.log(JSON.stringify({ ...JSON.parse(process.env.KUBERNETES_EXEC_INFO), status: ${status} }));`;
    const [args, env] = [[files.write('made-up-login.cjs', script)], [{ name: 'SEEN', value: files.path('seen') }]];
    const apiVersion = 'client.authentication.k8s.io/v1';
    return { exec: { apiVersion, command: process.execPath, args, env, interactiveMode: 'IfAvailable', ...fields } };
  }

  test('shows its prompt, and is told the same of the cluster', async () => {
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'ours' } }];
    const user = plugin(JSON.stringify({ token }), { provideClusterInfo: true });
    const [theirs, ours] = await both({ user, cluster: { extensions }, after: seen });
    expect([theirs, ours]).toMatchObject(
      twice({ works: true, output: expect.stringContaining('Visit the made-up page') }),
    );
    expect(ours.after).toEqual(theirs.after);
    expect(ours.after.spec.cluster.config).toEqual({ audience: 'ours' });
  });

  test('may give a certificate', async () => {
    const user = plugin(JSON.stringify({ clientCertificateData: person.cert, clientKeyData: person.key }));
    expect(await both({ user })).toMatchObject(WORKS);
  });

  test('reads what is typed at a terminal', async () => {
    const user = plugin(`{ token: fs.readFileSync(0, 'utf8').trim() }`, { interactiveMode: 'Always' });
    expect(await both({ user })).toMatchObject(failure(/terminal/));
    const terminal = `import os, pty, sys
pid, fd = pty.fork()
if pid == 0: os.execv(sys.argv[2], sys.argv[2:])
os.write(fd, sys.argv[1].encode() + b'\\n\\x04')
try:
    while os.read(fd, 4096): pass
except OSError: pass
sys.exit(os.waitpid(pid, 0)[1] != 0)`;
    for (const command of commands()) {
      const args = ['-c', terminal, token, ...command, '--kubeconfig', kubeconfigWith({ user })];
      expect(await run('python3', args, isolated({ PATH: process.env.PATH }))).toMatchObject({ works: true });
      expect(seen().spec).toEqual({ interactive: true });
    }
  });

  test('that is not installed gives its hint, and one that fails its own words', async () => {
    const absent = plugin('{}', { command: 'made-up-login', installHint: 'Ask the platform team for it' });
    expect(await both({ user: absent })).toMatchObject(failure(/Ask the platform team for it/));
    expect(await both({ user: plugin('process.exit(7)') })).toMatchObject(failure(/made-up page[^]* 7/));
  });
});

describe('a proxy', () => {
  const remote = () => ({ server: `https://${ELSEWHERE}:${port}` });
  const through = (proxy, config) => both({ ...config, after: () => [...new Set(proxy.asked.splice(0))] });

  test.each(['http', 'https', 'socks5'])('of scheme %s is taken from HTTPS_PROXY', async (scheme) => {
    const proxy = await startProxy(scheme, port, { tls });
    const results = await through(proxy, { cluster: remote(), env: { HTTPS_PROXY: proxy.url } });
    expect(results).toMatchObject(twice({ works: true, after: [ELSEWHERE] }));
  });

  test('is passed by for a range in NO_PROXY and for loopback, unless it is the proxy-url', async () => {
    const proxy = await startProxy('http', port);
    const env = { https_proxy: proxy.url, NO_PROXY: `corp.test,${ELSEWHERE}/8` };
    const direct = twice({ works: true, after: [] });
    expect(await through(proxy, { cluster: remote(), env })).toMatchObject(direct);
    expect(await through(proxy, { env })).toMatchObject(direct);
    expect(await through(proxy, { cluster: { 'proxy-url': proxy.url }, env })).toMatchObject(
      twice({ works: true, after: ['127.0.0.1'] }),
    );
  });

  test('gets its password, and its refusal is not taken for the API server’s', async () => {
    const { url } = await startProxy('http', port, { login: 'ada:p@ss' });
    const as = (login) => both({ cluster: remote(), env: { HTTPS_PROXY: url.replace('//', `//${login}@`) } });
    expect(await as('ada:p%40ss')).toMatchObject(WORKS);
    expect(await as('ada:hunter2')).toMatchObject(
      failure(/^(?![^]*hunter2).*(Proxy Authentication|proxy answered 407)/),
    );
  });

  test('does not make a certificate good for another address', async () => {
    const { url } = await startProxy('http', await listen(https.createServer(tls, (_, reply) => reply.end('{}'))));
    const fields = { ...remote(), 'tls-server-name': undefined, 'proxy-url': url };
    expect(await both({ cluster: fields })).toMatchObject(failure(/not 0\.0\.0\.0|0\.0\.0\.0 is not in/));
  });
});

// Newer releases of Node pool by stricter rules.
describe.each([
  ['this Node', () => process.execPath],
  ["the image's Node", () => new ProgramFinder(files).find(nodeAt(readDockerfile().image.nodeVersion))],
])('on %s', (_, findNode) => {
  const script = `
    const { withClient } = await import(process.argv[1]);
    await withClient({ kubeconfig: process.argv[2] }, async (client) => {
      for (let i = 0; i < 3; i++) await client.get('/version');
    });`;
  const client = new URL('../../dist/server/kube/client.js', import.meta.url).href;
  const askThrice = async (fields) =>
    run(
      await findNode(),
      ['--input-type=module', '-e', script, client, kubeconfigWith({ cluster: fields })],
      isolated(),
    );

  test('requests share one connection', async () => {
    let connections = 0;
    const server = https.createServer(tls, (_, reply) => reply.end('{}')).on('connection', () => connections++);
    expect(await askThrice({ server: `https://127.0.0.1:${await listen(server)}` })).toMatchObject({ works: true });
    expect(connections).toBe(1);
  });

  test.each(['http', 'https', 'socks5'])(
    'a proxy of scheme %s keeps one tunnel open, and is given the name to resolve',
    async (scheme) => {
      const proxy = await startProxy(scheme, port, { tls });
      const fields = { server: `https://localhost:${port}`, 'proxy-url': proxy.url };
      expect(await askThrice(fields)).toMatchObject({ works: true });
      expect(proxy.asked).toEqual(['localhost']);
    },
  );
});

test('both read on after the API server answers 429 twice', async () => {
  let refusals = 0;
  const front = https.createServer(tls, ({ url: path, headers }, reply) => {
    if (refusals < 2) {
      refusals++;
      reply.writeHead(429, { 'retry-after': '1' }).end();
      return;
    }
    const upstream = { host: '127.0.0.1', port, path, headers, servername: 'localhost', ca: root.cert, agent: false };
    https.get(upstream, (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers)));
  });
  const after = () => {
    const count = refusals;
    refusals = 0;
    return count;
  };
  const results = await both({ cluster: { server: `https://127.0.0.1:${await listen(front)}` }, after });
  expect(results).toMatchObject(twice({ works: true, after: 2 }));
});
