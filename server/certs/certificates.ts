import { carryOut } from '../../certs/issue.ts';
import { endOf, serviceNames, type Material } from '../../certs/material.ts';
import { inspect, nextStep, type Change } from '../../certs/plan.ts';
import type { Secret, WebhookConfiguration } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../kube/client.ts';
import { named, resourcePath } from '../kube/paths.ts';
import { Alarm, Backoff, OutageReporter, type Log } from '../kube/retry.ts';
import { Watcher } from '../kube/watcher.ts';
import { encode, materialOf, SECRET_NAME, secretWith } from './secret.ts';

export interface CertificateOptions {
  client: KubeClient;
  namespace: string;
  log: Log;
  /** Called with the PEM to serve, at first and whenever it changes. */
  onCertificate: (pair: { cert: string; key: string }) => void;
  /** Stops it, even while the start still waits for the API server. */
  signal?: AbortSignal;
  now?: () => number;
}

export interface Certificates {
  /** True from the first time that the certificate was served and both webhook configurations trusted it. */
  readonly ready: boolean;
  /** When the served certificate expires, in epoch milliseconds. */
  readonly expiresAt: number | undefined;
  stop(): void;
}

const installName = 'podgate';
const configurationResources = [
  'admissionregistration.k8s.io/v1/mutatingwebhookconfigurations',
  'admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
];
// Timers do not follow a change of the wall clock, and cannot span months.
const longestSleepMs = 3_600_000;

const reports: Record<Change['kind'], string> = {
  issueAuthority: 'Issued a CA and a serving certificate',
  issueLeaf: 'Issued a serving certificate',
  addAuthority: 'Began to rotate the CA',
  amend: 'Continued to rotate the CA',
};

/**
 * Keeps the Secret valid, its certificate served and its CA trusted. Every replica runs this: each write is
 * conditional, and the loser of a race adopts what the winner stored. The watches only prompt a pass, which reads
 * afresh, so that a replica whose watch lags cannot put an old CA back.
 */
class CertificateKeeper implements Certificates {
  ready = false;
  expiresAt: number | undefined;
  private served: string | undefined;
  private readonly said = new Set<string>();
  private readonly alarm = new Alarm();
  private readonly stopped = new AbortController();
  private readonly limits = { signal: this.stopped.signal };
  private readonly names: string[];
  private readonly secrets: string;
  private readonly secretPath: string;
  private readonly now: () => number;
  private readonly watchers: Watcher<Secret | WebhookConfiguration>[];

  constructor(private readonly options: CertificateOptions) {
    const { client, namespace, log, now = client.now } = options;
    this.now = now;
    this.names = serviceNames(installName, namespace);
    this.secrets = resourcePath('v1/secrets', { namespace });
    this.secretPath = resourcePath('v1/secrets', { namespace, name: SECRET_NAME });
    const ring = (): void => this.alarm.ring();
    const watch = (path: string, name: string): Watcher<Secret | WebhookConfiguration> =>
      new Watcher({ client, log, path, query: named(name), onPut: ring, onRemove: ring });
    this.watchers = [
      watch(this.secrets, SECRET_NAME),
      ...configurationResources.map((resource) => watch(resourcePath(resource), installName)),
    ];
  }

  async start(): Promise<void> {
    await Promise.all(this.watchers.map((watcher) => watcher.start()));
    void this.run();
  }

  stop(): void {
    this.stopped.abort();
    for (const watcher of this.watchers) watcher.stop();
    this.alarm.ring();
  }

  private async run(): Promise<void> {
    const backoff = new Backoff();
    const outage = new OutageReporter(this.options.log, 'keep the serving certificate up to date');
    while (!this.isStopped()) {
      let pause: number;
      try {
        pause = await this.reconcile();
        backoff.reset();
        outage.succeeded();
      } catch (error) {
        if (this.isStopped()) return;
        outage.failed(error);
        pause = backoff.next(error);
      }
      await this.alarm.sleep(Math.min(pause, longestSleepMs));
    }
  }

  private isStopped(): boolean {
    return this.stopped.signal.aborted;
  }

  /** Returns how long nothing more is due. */
  private async reconcile(): Promise<number> {
    const { client } = this.options;
    // These are read before the Secret: if a newer CA reaches them meanwhile, our patch conflicts.
    const configurations = await Promise.all(
      configurationResources.map(async (resource) => {
        const path = resourcePath(resource, { name: installName });
        return { path, found: await client.find<WebhookConfiguration>(path, this.limits) };
      }),
    );
    const secret = await client.find<Secret>(this.secretPath, this.limits);
    const stored = inspect(secret && materialOf(secret), this.names, this.now());
    if (stored.kind !== 'sound') {
      await this.store(stored, secret);
      return 0;
    }
    // Serving comes before upkeep, so that a Secret that cannot be written stops no review.
    this.serve(stored.material, endOf(stored.leaf));
    for (const { path, found } of configurations) if (found) await this.trust(path, found, stored.material.caBundle);
    const trusted = configurations.every(({ found }) => found);
    if (trusted) this.ready = true;
    else this.sayOnce('info', `Waiting for the mutating and validating webhook configurations named ${installName}`);

    const step = nextStep(stored, this.now(), trusted);
    if (step.kind === 'keep') return step.reviewAt - this.now();
    await this.store(step, secret);
    return 0;
  }

  private async store(change: Change, secret: Secret | undefined): Promise<void> {
    const { client, log } = this.options;
    const body = secretWith(await carryOut(change, this.names, this.now()), secret);
    if (secret) await client.replace(this.secretPath, body, this.limits);
    else await client.create(this.secrets, body, undefined, this.limits);
    log.info({ reason: change.reason }, reports[change.kind]);
  }

  private serve({ cert, key }: Material, expiresAt: number): void {
    if (cert === this.served) return;
    this.options.onCertificate({ cert, key });
    this.served = cert;
    this.expiresAt = expiresAt;
  }

  private async trust(path: string, { metadata, webhooks = [] }: WebhookConfiguration, pem: string): Promise<void> {
    const { client, namespace } = this.options;
    const value = encode(pem);
    const own = [...webhooks.entries()].filter(([, hook]) => hook.clientConfig.service?.namespace === namespace);
    if (own.length < webhooks.length) {
      this.sayOnce(
        'warn',
        `Some webhooks named ${installName} call no Service in ${namespace}; leaving their caBundle`,
      );
    }
    const edits = own
      .filter(([, hook]) => hook.clientConfig.caBundle !== value)
      .map(([index]) => ({ op: 'add', path: `/webhooks/${index}/clientConfig/caBundle`, value }));
    if (edits.length === 0) return;
    const condition = { op: 'replace', path: '/metadata/resourceVersion', value: metadata?.resourceVersion };
    await client.patch(path, [condition, ...edits], undefined, this.limits);
  }

  private sayOnce(level: 'info' | 'warn', message: string): void {
    if (!this.said.has(message)) this.options.log[level](message);
    this.said.add(message);
  }
}

/** Resolves once the Secret and the webhook configurations are being watched, which is before `ready`. */
export async function startCertificates(options: CertificateOptions): Promise<Certificates> {
  const keeper = new CertificateKeeper(options);
  options.signal?.throwIfAborted();
  options.signal?.addEventListener('abort', () => keeper.stop(), { once: true });
  try {
    await keeper.start();
  } catch (error) {
    keeper.stop();
    throw error;
  }
  return keeper;
}
