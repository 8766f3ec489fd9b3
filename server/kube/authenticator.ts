import type { KubeConfig } from '@kubernetes/client-node';
import { readFile } from 'node:fs/promises';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { isFields, listIn, textOf, type Fields, type Selection } from './kubeconfig.ts';
import { Plugin, type Proof } from './plugin.ts';

/** The keys of a user that are left to KubeConfig. It ignores `tokenFile`, and of impersonation knows only `as`. */
const FOR_THE_LIBRARY = ['client-certificate', 'client-certificate-data', 'username', 'auth-provider'];

/** Importing the library takes a third of `serve`'s memory, which a ServiceAccount's token must not cost. */
async function loadLibrary(user: Fields): Promise<KubeConfig> {
  const library = await import('@kubernetes/client-node');
  const config = new library.KubeConfig();
  config.loadFromString(
    JSON.stringify({
      users: [{ name: 'chosen', user: { ...user, exec: undefined } }],
      contexts: [{ name: 'chosen', context: { cluster: 'none', user: 'chosen' } }],
      'current-context': 'chosen',
    }),
  );
  return config;
}

export function impersonationOf(user: Fields): OutgoingHttpHeaders {
  const extras = Object.entries(isFields(user['as-user-extra']) ? user['as-user-extra'] : {});
  const escape = (key: string): string =>
    encodeURIComponent(key).replace(/[()]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  const wanted: [string, unknown][] = [
    ['user', user.as],
    ['uid', user['as-uid']],
    ['group', user['as-groups']],
    ...extras.map(([key, values]): [string, unknown] => [`extra-${escape(key)}`, values]),
  ];
  const headers: Record<string, string[]> = {};
  for (const [name, value] of wanted) {
    // Node sends each character of a header as one byte, and the server reads UTF-8.
    const values = listIn(value)
      .map((each) => Buffer.from(String(each)).toString('latin1'))
      .filter(Boolean);
    if (values.length > 0) headers[`impersonate-${name}`] = values;
  }
  if (!user.as && Object.keys(headers).length > 0) throw new Error('as-groups, as-uid and as-user-extra need "as"');
  return headers;
}

/** The source of one user's proof. A new one has nothing cached. */
export class Authenticator {
  private library: KubeConfig | undefined;
  private readonly plugin: Plugin | undefined;

  constructor(private readonly selection: Selection) {
    const { exec } = selection.user;
    this.plugin = isFields(exec) ? new Plugin(exec, selection) : undefined;
  }

  /** As for kubectl, a plugin runs only if the kubeconfig has no proof of its own. */
  async proof(ca: Buffer | undefined): Promise<Proof> {
    const { user } = this.selection;
    const proof = FOR_THE_LIBRARY.some((key) => user[key]) ? await this.fromLibrary() : { token: textOf(user.token) };
    if (user.tokenFile) proof.token = (await readFile(textOf(user.tokenFile), 'utf8')).trim();
    return this.plugin && !Object.values(proof).some(Boolean) ? this.plugin.proof(ca) : proof;
  }

  private async fromLibrary(): Promise<Proof> {
    const headers: OutgoingHttpHeaders = {};
    const options: RequestOptions = { headers };
    await (this.library ??= await loadLibrary(this.selection.user)).applyToHTTPSOptions(options);
    const [cert, key] = [options.cert, options.key].map((pem) => (Buffer.isBuffer(pem) ? pem : undefined));
    return { token: textOf(headers.Authorization).replace(/^Bearer /, ''), cert, key, auth: options.auth ?? undefined };
  }
}
