import { setTimeout as sleep } from 'node:timers/promises';
import { quote } from '../../policies/errors.ts';
import { POLICY_CONFIGMAP, POLICY_FILE, STATUS_CONFIGMAP } from '../../policies/keys.ts';
import type { ConfigMap, KubeObject } from '../../policies/kubernetes.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import { ApiError, hasCode, messageOf } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { homeOf } from './cluster/installation.ts';
import { ifAllowed } from './cluster/rights.ts';
import { preview, type DiffOptions } from './policy-diff.ts';
import { configMapPath, textIn } from './policy/stored.ts';
import { print } from './terminal/output.ts';
import { checkedPolicy } from './terminal/policy-file.ts';
import type { FiledPolicy } from './policy/manifest.ts';

export interface ApplyOptions extends DiffOptions {
  dryRun: boolean;
  /** In seconds. */
  timeout: number;
}

const POLL_MS = 250;
/** The chart sets it on the Deployment. The ConfigMap keeps Helm's own marks after Helm has handed it over. */
const POLICY_OWNER = 'podgate.dev/policy-owner';
const HELM_RELEASE = 'meta.helm.sh/release-name';

async function refuseHelms(client: KubeClient, home: string, stored: ConfigMap | undefined): Promise<void> {
  const path = resourcePath('apps/v1/deployments', { namespace: home, name: 'podgate' });
  const owner = (await ifAllowed(client.find<KubeObject>(path)))?.metadata?.annotations?.[POLICY_OWNER];
  const release = stored?.metadata?.annotations?.[HELM_RELEASE];
  if (owner === undefined ? release === undefined : owner !== 'Helm') return;
  const ifStale = owner === undefined ? ` If that was done already, remove its annotation ${HELM_RELEASE}.` : '';
  throw new Error(
    `Helm owns ConfigMap ${POLICY_CONFIGMAP}, so the next upgrade would undo this or fail. Give helm upgrade ` +
      `--set-file policy=FILE instead, or give it --set policy=null once to hand the ConfigMap over.${ifStale}`,
  );
}

const editedMeanwhile = (since: string): Error =>
  new Error(
    `ConfigMap ${POLICY_CONFIGMAP} has been edited since ${since}, so nothing was written. ` +
      'Run podgate policy get, make your change there, and apply that.',
  );

function explain(error: unknown, home: string): unknown {
  if (hasCode(error, 409)) return editedMeanwhile('this command read it');
  if (hasCode(error, 404))
    return new Error(`${messageOf(error)}. If podgate is not installed in ${quote(home)}, give --podgate-namespace.`);
  return error instanceof ApiError && error.code === 0
    ? new Error(`${messageOf(error)}. The policy may have been written: podgate policy get shows it.`)
    : error;
}

/** A patch keeps the other keys, and stores no second copy in an annotation, which would hold only 256 KiB. */
async function write(
  client: KubeClient,
  home: string,
  stored: ConfigMap | undefined,
  text: string,
  dryRun: boolean,
): Promise<void> {
  const query = { dryRun: dryRun ? 'All' : undefined };
  const metadata = { name: POLICY_CONFIGMAP, resourceVersion: stored?.metadata?.resourceVersion };
  const body = { metadata, data: { [POLICY_FILE]: text } };
  const sent = stored
    ? client.send({
        method: 'PATCH',
        path: configMapPath(home, POLICY_CONFIGMAP),
        contentType: 'application/merge-patch+json',
        query,
        body: { ...body, binaryData: { [POLICY_FILE]: null } },
      })
    : client.send({ method: 'POST', path: configMapPath(home), query, body });
  await sent.catch((error: unknown) => {
    throw explain(error, home);
  });
}

/** Why the text is not known to be in force when the time is up. Nothing, if it is. */
async function awaitInForce(
  client: KubeClient,
  home: string,
  text: string,
  seconds: number,
): Promise<string | undefined> {
  const deadline = performance.now() + seconds * 1000;
  const read = async (name: string): Promise<string | undefined> => {
    const timeoutMs = Math.max(2000, deadline - performance.now());
    return textIn(await client.find<ConfigMap>(configMapPath(home, name), { timeoutMs }));
  };
  for (;;) {
    let problem = `it is not in force after ${seconds} s. Run podgate doctor.`;
    try {
      if ((await read(STATUS_CONFIGMAP)) === text) return undefined;
      if ((await read(POLICY_CONFIGMAP)) !== text) return 'someone has replaced it since. Run podgate policy get.';
    } catch (error) {
      problem = `this command cannot tell whether it is in force: ${messageOf(error)}`;
      if (hasCode(error, 403)) return problem;
    }
    if (performance.now() >= deadline) return problem;
    await sleep(POLL_MS);
  }
}

async function apply(client: KubeClient, next: FiledPolicy, options: ApplyOptions): Promise<void> {
  const { dryRun, output, timeout } = options;
  const home = await homeOf(client, options);
  // It is read before the diff, so that the write fails unless the diff was made against what it replaces.
  const stored = await client.find<ConfigMap>(configMapPath(home, POLICY_CONFIGMAP));
  await refuseHelms(client, home, stored);
  const changed = textIn(stored) !== next.text;
  if (changed && stored && next.resourceVersion && next.resourceVersion !== stored.metadata?.resourceVersion)
    throw editedMeanwhile(`${next.file} was saved from it`);
  const diff = await preview(client, home, next, { needsPods: false });
  if (output === 'text') print({ ...diff, lines: [...diff.lines, ''] }, options);
  if (changed) await write(client, home, stored, next.text, dryRun);
  const problem = dryRun ? undefined : await awaitInForce(client, home, next.text, timeout);
  const done = changed ? 'The policy was written' : 'The ConfigMap had this policy already';
  const line = problem === undefined ? `${done}, and it is in force.` : `${done}, but ${problem}`;
  print(
    {
      data: { ...diff.data, dryRun, written: changed && !dryRun, inForce: dryRun ? undefined : !problem, problem },
      lines: [dryRun ? 'This was a dry run: nothing changed.' : line],
      complete: problem === undefined,
    },
    options,
  );
}

export async function applyPolicy(path: string, options: ApplyOptions): Promise<void> {
  const next = await checkedPolicy(path, options);
  if (!next) return;
  await withClient(options, (client) => apply(client, next, options));
}
