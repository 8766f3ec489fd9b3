import { setTimeout as sleep } from 'node:timers/promises';
import { limitsDevices, places, type Policy } from '../../../policies/config/policy.ts';
import type { DeviceChange } from '../../../policies/engine/devices.ts';
import type { Engine } from '../../../policies/engine/engine.ts';
import type { DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice } from '../../../policies/kubernetes.ts';
import { driverOf, sliceRecordOf } from '../../../policies/nodes/inventory.ts';
import { claimRecordOf } from '../../../policies/pods/devices.ts';
import { serves } from '../../kube/discovery.ts';
import { OutageReporter } from '../../kube/retry.ts';
import type { Context } from '../context.ts';
import { Watches } from './watches.ts';

const RETRY_MS = 2000;
const PATIENCE_MS = 1500;

interface Watched {
  'resource.k8s.io/v1/resourceclaims': ResourceClaim;
  'resource.k8s.io/v1/resourceclaimtemplates': ResourceClaimTemplate;
  'resource.k8s.io/v1/resourceslices': ResourceSlice;
  'resource.k8s.io/v1/deviceclasses': DeviceClass;
}

/**
 * Watches claims and templates while the policy limits devices, and with `placement` also slices and classes. Any quota of
 * GPUs does, so nothing is watched until a pod asks for a device by its class.
 */
export class DeviceSource {
  readonly watches: Watches<Watched>;
  readonly #outage: OutageReporter;
  /** Unset until the API server has been asked. */
  #served: boolean | undefined;
  #policy: Policy | undefined;
  #isNeeded = false;
  #discovery: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: Context,
    private readonly engine: Engine,
    private readonly changed: () => void,
  ) {
    this.watches = new Watches(context, () => this.#tellState());
    this.#outage = new OutageReporter(context.log, 'find out whether device claims are served');
  }

  follow(policy: Policy): void {
    this.#policy = limitsDevices(policy) ? policy : undefined;
    if (this.#policy && this.#isNeeded && !this.#served) this.#discovery = this.#discover();
    this.#watch();
  }

  /** Says that such a pod has come. It resolves once claims are known, or are late. */
  async needed(): Promise<void> {
    if (this.watches.current) return;
    if (!this.#isNeeded && this.#policy) this.#discovery = this.#discover();
    this.#isNeeded = true;
    const listed = this.#discovery?.then(() => this.watches.listedOrLate());
    await Promise.race([listed, sleep(PATIENCE_MS, undefined, { ref: false })]);
  }

  async listedOrLate(): Promise<void> {
    if (this.#isNeeded) await this.needed();
    await this.watches.listedOrLate();
  }

  stop(): void {
    this.#policy = undefined;
    clearTimeout(this.#retry);
    this.watches.stop();
  }

  async #discover(): Promise<void> {
    clearTimeout(this.#retry);
    try {
      this.#served = await serves(this.context.client, 'resource.k8s.io/v1');
      this.#outage.succeeded();
      if (this.#policy) this.#watch();
    } catch (error) {
      this.#outage.failed(error);
      if (this.#policy) this.#retry = setTimeout(() => void this.#discover(), RETRY_MS).unref();
    }
  }

  #watch(): void {
    const { watches } = this;
    const charging = this.#policy !== undefined && this.#served === true;
    const counting = charging && this.#policy !== undefined && places(this.#policy);
    watches.set('resource.k8s.io/v1/resourceclaims', charging, ({ namespace, name }, claim) =>
      this.#apply({
        kind: 'deviceClaim',
        namespace,
        source: { kind: 'ResourceClaim', name },
        claim: claim && claimRecordOf(claim),
      }),
    );
    watches.set('resource.k8s.io/v1/resourceclaimtemplates', charging, ({ namespace, name }, template) =>
      this.#apply({
        kind: 'deviceClaim',
        namespace,
        source: { kind: 'ResourceClaimTemplate', name },
        claim: template && claimRecordOf(template.spec),
      }),
    );
    watches.set('resource.k8s.io/v1/resourceslices', counting, ({ name }, slice) =>
      this.#apply({ kind: 'resourceSlice', name, slice: slice && sliceRecordOf(slice) }),
    );
    watches.set('resource.k8s.io/v1/deviceclasses', counting, ({ name }, deviceClass) =>
      this.#apply({ kind: 'deviceClass', name, driver: deviceClass && driverOf(deviceClass) }),
    );
    this.#tellState();
  }

  #tellState(): void {
    const watched = this.#policy !== undefined && this.#served !== false;
    this.#apply({ kind: 'deviceClaims', state: watched ? (this.watches.current ? 'known' : 'listing') : 'unwatched' });
  }

  #apply(change: DeviceChange): void {
    this.engine.apply(change, this.context.client.now());
    this.changed();
  }
}
