import { chownSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from '../../../deploy/sandbox/until.ts';
import { resourcePath } from '../../../server/kube/paths.ts';
import { workImage } from '../node/images.ts';
import { hostId } from '../node/namespaces.ts';
import { PodHistory } from './pod-history.ts';

/**
 * Work that runs until the test lets it finish, and saves its state and exits 0 on SIGTERM. It writes each step to the
 * journal, which is how a test knows what containers did, whatever the API says.
 */
const WORK = `
  note() { echo "$JOB $HOSTNAME $1" >>/shared/journal; }
  trap 'note saved; exit 0' TERM
  note started
  until [ -e "/shared/finish-$JOB" ]; do sleep 0.2; done
  note finished
`;

/** A namespace, and a folder of the node that its containers share with the test. Its methods take the names of Jobs. */
export class Tenant {
  static async create(client, name: string, folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o755 });
    writeFileSync(join(folder, 'journal'), '');
    for (const path of [join(folder, '..'), folder, join(folder, 'journal')]) chownSync(path, hostId, hostId);
    if (name !== 'default') await client.create(resourcePath('v1/namespaces'), { metadata: { name } });
    const account = resourcePath('v1/serviceaccounts', { namespace: name, name: 'default' });
    await until(() => client.find(account), `the ServiceAccount of ${name}`);
    return new Tenant(client, name, folder, await PodHistory.start(client, name));
  }

  private constructor(
    readonly client,
    readonly name: string,
    readonly folder: string,
    readonly history: PodHistory,
  ) {}

  path(resource: string, name?: string) {
    return resourcePath(resource, { namespace: this.name, name });
  }

  /** The spec of a pod of one CPU that does the work above. */
  podSpec(job: string) {
    const container = {
      name: 'main',
      image: workImage,
      command: ['sh', '-c', WORK],
      env: [{ name: 'JOB', value: job }],
      resources: { requests: { cpu: '1' } },
      volumeMounts: [{ name: 'shared', mountPath: '/shared' }],
    };
    const volumes = [{ name: 'shared', hostPath: { path: this.folder } }];
    return { restartPolicy: 'Never', containers: [container], volumes };
  }

  /** Creates a Job in the queue that has this tenant's name. */
  submit(name: string, { pods = 1, annotations = {}, spec = {} } = {}) {
    return this.client.create(this.path('batch/v1/jobs'), {
      metadata: { name, labels: { 'podgate.dev/queue': this.name }, annotations },
      spec: { parallelism: pods, completions: pods, template: { spec: this.podSpec(name) }, ...spec },
    });
  }

  /** From now on, the Job's containers finish their work and exit 0. */
  finish(job: string) {
    writeFileSync(join(this.folder, `finish-${job}`), '');
  }

  /** The sorted names of the Job's pods whose container has taken this step. */
  podsThat(step: 'started' | 'saved' | 'finished', job: string) {
    const lines = readFileSync(join(this.folder, 'journal'), 'utf8').split('\n');
    const entries = lines.map((line) => line.split(' ')).filter((words) => words[0] === job && words[2] === step);
    return entries.map(([, pod]) => pod).sort();
  }

  async untilPods(count: number, step: 'started' | 'saved' | 'finished', job: string) {
    await until(() => this.podsThat(step, job).length >= count, `${count} of ${job}'s pods to have ${step}`);
    return this.podsThat(step, job);
  }

  job(name: string) {
    return this.client.get(this.path('batch/v1/jobs', name));
  }

  pods(job: string) {
    return this.client.list(this.path('v1/pods'), { labelSelector: `job-name=${job}` });
  }

  /** Waits until the Job is Complete or Failed, and gives it. */
  untilOver(name: string, timeoutMs?: number) {
    const ifOver = (job) => outcomesOf(job).length > 0 && job;
    return until(async () => ifOver(await this.job(name)), `Job ${name} to be over`, timeoutMs);
  }

  /** Waits for an Event on the Job, and gives all that have this reason. */
  untilEvents(job: string, reason: string) {
    const fieldSelector = `involvedObject.kind=Job,involvedObject.name=${job},source=podgate,reason=${reason}`;
    const ifAny = (events) => events.length > 0 && events;
    const read = () => this.client.list(this.path('v1/events'), { fieldSelector });
    return until(async () => ifAny(await read()), `an Event ${reason} on Job ${job}`);
  }

  /** Removes all work, so that the next test has the node to itself. */
  async close() {
    this.history.stop();
    await this.client.delete(this.path('batch/v1/jobs'), { propagationPolicy: 'Background' });
    await this.client.delete(this.path('v1/pods'));
    await until(async () => (await this.client.list(this.path('v1/pods'))).length === 0, `${this.name}'s pods to go`);
  }
}

/** Which of Complete and Failed the Job is. */
export const outcomesOf = (job): string[] =>
  (job.status.conditions ?? [])
    .filter(({ type, status }) => status === 'True' && ['Complete', 'Failed'].includes(type))
    .map(({ type }) => type);
