import { listOf, quote } from '../../policies/errors.ts';
import type { KueueObject, Note, Objects } from './objects.ts';
import type { Specs } from './schema.ts';
import { flavorsOf } from './topology.ts';

type ClusterQueue = KueueObject<Specs['ClusterQueue']>;
type Config = KueueObject<Specs['ProvisioningRequestConfig']>;

const PROVISIONING_CONTROLLER = 'kueue.x-k8s.io/provisioning-request';

/** The request that an admission check makes, or else why it cannot be carried over. */
function configOf(name: string, { AdmissionCheck, ProvisioningRequestConfig }: Objects): Config | string {
  const check = AdmissionCheck.find((each) => each.name === name);
  if (!check) return 'it is not in the input, or you may not list it';
  if (check.spec.controllerName !== PROVISIONING_CONTROLLER)
    return `podgate has nothing like its controller ${quote(check.spec.controllerName)}`;
  const wanted = check.spec.parameters?.name ?? '';
  const config = ProvisioningRequestConfig.find((each) => each.name === wanted);
  return config ?? `its ProvisioningRequestConfig ${quote(wanted)} is not in the input, or you may not list it`;
}

/** Kueue's admission checks that ask the autoscaler. They belong to a queue, where `provisioning` belongs to a flavor. */
export class ProvisioningChecks {
  /** By ResourceFlavor. */
  readonly #configs = new Map<string, Config>();

  constructor(
    objects: Objects,
    private readonly note: Note,
  ) {
    const asking = new Map(objects.ClusterQueue.map((queue) => [queue, this.#read(queue, objects)]));
    for (const [queue, own] of asking) {
      const gained = flavorsOf(queue).filter((flavor) => this.has(flavor) && !own.has(flavor));
      if (gained.length > 0)
        note(queue, `it now asks the autoscaler in ${listOf(gained.map(quote))}, as another queue there did.`, 'start');
    }
    for (const config of new Set(this.#configs.values())) {
      note(
        config,
        'install podgate with the chart value provisioningRequests=true, or its flavors are passed over.',
        'start',
      );
      if (config.spec.managedResources?.length)
        note(config, 'managedResources is not carried over: a request covers every pod that gets the flavor.');
      if (config.spec.retryStrategy)
        note(
          config,
          "retryStrategy is not carried over: podgate tries the next flavor, and retries by the policy's backoff.",
        );
    }
  }

  has(flavor: string): boolean {
    return this.#configs.has(flavor);
  }

  /** A flavor's keys in the policy. `isUsed` says whether any queue still chooses it. */
  keysOf(flavor: KueueObject<Specs['ResourceFlavor']>, isUsed: boolean): object {
    const config = this.#configs.get(flavor.name);
    if (!config) return {};
    if (!isUsed) this.note(flavor, 'it became plain quota, so its pods start without asking the autoscaler.', 'start');
    const { provisioningClassName: className, parameters } = config.spec;
    return { provisioning: { className, parameters } };
  }

  /** Gives the flavors in which this queue asked. */
  #read(queue: ClusterQueue, objects: Objects): Set<string> {
    const { admissionChecks = [], admissionChecksStrategy } = queue.spec;
    const rules = [
      ...admissionChecks.map((name) => ({ name, onFlavors: undefined })),
      ...(admissionChecksStrategy?.admissionChecks ?? []),
    ];
    const asked = new Set<string>();
    for (const { name, onFlavors } of rules) {
      const config = configOf(name, objects);
      if (typeof config === 'string') {
        this.note(
          queue,
          `admission check ${quote(name)} is not carried over, so work starts without it: ${config}.`,
          'start',
        );
        continue;
      }
      for (const flavor of flavorsOf(queue).filter((each) => !onFlavors?.length || onFlavors.includes(each))) {
        const kept: Config = this.#configs.get(flavor) ?? config;
        this.#configs.set(flavor, kept);
        asked.add(flavor);
        if (kept !== config)
          this.note(
            queue,
            `a flavor has one provisioning, so ${quote(flavor)} uses ${kept.title}, not ${config.title}.`,
            'start',
          );
      }
    }
    return asked;
  }
}
