import { usesPercentages } from '../../../policies/config/percentages.ts';
import { limitsDevices, places, type Policy } from '../../../policies/config/policy.ts';
import type { DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice } from '../../../policies/kubernetes.ts';
import { classRecordOf, taintRuleOf, type DeviceTaintRule } from '../../../policies/nodes/device-records.ts';
import { claimKeyOf, claimRecordOf, type ClaimSource } from '../../../policies/pods/devices.ts';
import { findResource, serves } from '../../kube/discovery.ts';
import type { Identity } from '../../kube/watcher.ts';
import { orLate, OutageReporter } from '../../kube/retry.ts';
import type { Context, EngineFeed } from '../context.ts';
import { DeviceSelectors } from './selectors.ts';
import { Watches } from './watches.ts';

const RETRY_MS = 2000;
const PATIENCE_MS = 1500;
const LATE_MS = 10_000;

interface Watched {
  'resource.k8s.io/v1/resourceclaims': ResourceClaim;
  'resource.k8s.io/v1/resourceclaimtemplates': ResourceClaimTemplate;
  'resource.k8s.io/v1/resourceslices': ResourceSlice;
  'resource.k8s.io/v1/deviceclasses': DeviceClass;
}

const countsOnNodes = (policy: Policy): boolean => places(policy) || usesPercentages(policy);

/**
 * Watches classes, claims and templates once a pod asks for a device by its class. A policy that counts on nodes also needs
 * slices and taints then. It watches classes from the start, since one with an extended resource serves ordinary pods.
 */
export class DeviceSource {
  readonly watches: Watches<Watched>;
  readonly #ruleWatch: Watches<Record<string, DeviceTaintRule>>;
  readonly #selectors = new DeviceSelectors(
    (change) => this.engine.tell(change),
    () => this.#tellState(),
  );
  /** DeviceTaintRules, in the version that is served. */
  #rules: string | undefined;
  /** Whether claims are needed and the API has been looked up for that, and whether all is listed. */
  #isDiscovered = false;
  #isKnown = false;
  readonly #outage: OutageReporter;
  /** Unset until the API server has been asked. */
  #served: boolean | undefined;
  #policy: Policy | undefined;
  #isNeeded = false;
  #discovery: Promise<void> | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: Context,
    private readonly engine: EngineFeed,
  ) {
    this.watches = new Watches(context, () => this.#tellState());
    this.#ruleWatch = new Watches(context, () => this.#tellState());
    this.#outage = new OutageReporter(context.log, 'find out whether device claims are served');
  }

  follow(policy: Policy): void {
    this.#policy = limitsDevices(policy) || countsOnNodes(policy) ? policy : undefined;
    if (this.#policy && (this.#isNeeded || countsOnNodes(policy)) && !this.#served) this.#discovery = this.#discover();
    this.#watch();
  }

  /** Says that such a pod has come. It resolves once claims are known, or are late. */
  async needed(): Promise<void> {
    if (this.#isKnown) return;
    this.#need();
    await orLate(this.#listed(), PATIENCE_MS);
  }

  async listedOrLate(): Promise<void> {
    await orLate(this.#listed(), LATE_MS);
  }

  stop(): void {
    this.#policy = undefined;
    clearTimeout(this.#retry);
    this.watches.stop();
    this.#ruleWatch.stop();
  }

  #need(): void {
    if (this.#isNeeded) return;
    this.#isNeeded = true;
    if (this.#policy) this.#discovery = this.#discover();
  }

  /** The classes can show that more is needed. */
  async #listed(): Promise<void> {
    for (let awaited; awaited !== this.#discovery;) {
      await (awaited = this.#discovery);
      await Promise.all([this.watches.listedOrLate(), this.#ruleWatch.listedOrLate()]);
    }
    await this.#selectors.idle();
  }

  async #discover(): Promise<void> {
    clearTimeout(this.#retry);
    const isNeeded = this.#isNeeded;
    try {
      this.#served = await serves(this.context.client, 'resource.k8s.io/v1');
      if (isNeeded) this.#rules ??= await findResource(this.context.client, 'resource.k8s.io', 'devicetaintrules');
      this.#isDiscovered ||= isNeeded;
      this.#outage.succeeded();
      if (this.#policy) this.#watch();
    } catch (error) {
      this.#outage.failed(error);
      if (this.#policy) this.#retry = setTimeout(() => void this.#discover(), RETRY_MS).unref();
    }
  }

  #watch(): void {
    const { watches } = this;
    const policy = this.#served ? this.#policy : undefined;
    const onNodes = policy !== undefined && countsOnNodes(policy);
    const charging = policy !== undefined && this.#isDiscovered;
    watches.set('resource.k8s.io/v1/deviceclasses', charging || onNodes, ({ name }, object) => {
      const record = object && classRecordOf(object);
      this.#selectors.put(`class ${name}`, record?.selectors ?? [], { kind: 'deviceClass', name, record });
      if (record?.resource) this.#need();
    });
    watches.set('resource.k8s.io/v1/resourceclaims', charging, (identity, claim) =>
      this.#putClaim('ResourceClaim', identity, claim),
    );
    watches.set('resource.k8s.io/v1/resourceclaimtemplates', charging, (identity, template) =>
      this.#putClaim('ResourceClaimTemplate', identity, template?.spec),
    );
    watches.set('resource.k8s.io/v1/resourceslices', charging && onNodes, ({ name }, slice) =>
      this.#selectors.putSlice(name, slice),
    );
    if (this.#rules)
      this.#ruleWatch.set(this.#rules, charging && onNodes, ({ name }, object) => {
        const rule = object && taintRuleOf(object);
        this.#selectors.put(`rule ${name}`, rule?.selectors ?? [], { kind: 'deviceTaintRule', name, rule });
      });
    this.#tellState();
  }

  #putClaim(kind: ClaimSource['kind'], { namespace, name }: Identity, object?: Partial<ResourceClaim>): void {
    const source = { kind, name };
    const claim = object && claimRecordOf(object);
    const expressions = claim?.requests?.flatMap(({ selectors }) => selectors) ?? [];
    this.#selectors.put(claimKeyOf(namespace, source), expressions, { kind: 'deviceClaim', namespace, source, claim });
  }

  #tellState(): void {
    const isListed = this.#isDiscovered && this.watches.current && !this.#ruleWatch.isBehind;
    this.#isKnown = isListed && (this.#isKnown || this.#selectors.isIdle);
    const watched = this.#policy !== undefined && this.#served !== false;
    this.engine.tell({ kind: 'deviceClaims', state: watched ? (this.#isKnown ? 'known' : 'listing') : 'unwatched' });
  }
}
