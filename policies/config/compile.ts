import { didYouMean, quote } from '../errors.ts';
import { HOSTNAME } from '../keys.ts';
import type { LabelSelector } from '../kubernetes.ts';
import { resourceOfClass } from '../pods/devices.ts';
import { inUnits } from '../pods/quantity.ts';
import { aliasesOf } from './aliases.ts';
import { windowsOf } from './compile-windows.ts';
import type { Path, Report } from './document.ts';
import { parentsFirst } from './family.ts';
import { leafSettingsOf, observing } from './leaf-settings.ts';
import { limitedIn, type Flavor, type Policy, type QueuePolicy, type Timeout, type Toleration } from './policy.ts';
import { checkQuotaCount } from './quotas.ts';
import type { FlavorFile, PolicyFile, QueueFile } from './schema.ts';
import { Values, type HasGap } from './values.ts';

/** What the API server would refuse in a release patch, beyond the spelling of each field. */
function tolerationProblem({ key, operator, value, effect, tolerationSeconds }: Toleration): string | undefined {
  if (!key && operator !== 'Exists') return 'a toleration needs a key, or operator: Exists to tolerate every taint.';
  if (value && operator === 'Exists') return 'operator Exists takes no value. Remove it, or write Equal.';
  if (tolerationSeconds !== undefined && effect !== 'NoExecute') return 'tolerationSeconds needs effect: NoExecute.';
  return undefined;
}

/** Turns the text of a checked file into values, and reports what a schema cannot see. */
class Compiler {
  readonly #flavors = new Map<string, Flavor>();

  constructor(
    private readonly report: Report,
    private readonly hasGap: HasGap,
    private readonly values = new Values(report, hasGap),
  ) {}

  policy(file: PolicyFile): Policy {
    const backoff = {
      base: this.values.duration(['backoff', 'base'], file.backoff.base),
      max: this.values.duration(['backoff', 'max'], file.backoff.max),
    };
    if (backoff.base <= 0) this.report(['backoff', 'base'], 'backoff.base must be more than 0s.');
    if (backoff.max < backoff.base && !this.hasGap(['backoff']))
      this.report(['backoff', 'max'], 'backoff.max must be at least backoff.base.');
    for (const [name, flavor] of Object.entries(file.flavors ?? {}))
      this.#flavors.set(name, this.#flavor(name, flavor));
    const queues = this.#queues(new Map(Object.entries(file.queues)));
    checkQuotaCount(queues.values(), this.report);
    file.exempt?.forEach(({ namespaces, selector }, index) => {
      this.#selector(['exempt', index, 'selector'], selector);
      if (!namespaces && !selector && !this.hasGap(['exempt', index]))
        this.report(['exempt', index], 'this would exempt every pod. Give namespaces or a selector.');
    });
    return {
      topology: this.#levels(['topology'], file.topology) ?? [],
      flavors: this.#flavors,
      deviceClasses: this.#deviceClasses(queues, file.deviceClasses),
      queues,
      windows: windowsOf(file, queues, this.values),
      aliases: aliasesOf(file, queues, this.report),
      exempt: file.exempt ?? [],
      priorityClasses: new Map(Object.entries(file.priorityClasses ?? {})),
      replacementGrace: this.values.duration(['replacementGrace'], file.replacementGrace),
      terminatingGrace: this.values.duration(['terminatingGrace'], file.terminatingGrace),
      backoff,
      ignoreGates: file.ignoreGates,
      logLevel: file.logLevel,
    };
  }

  #flavor(name: string, { nodeLabels = {}, tolerations = [], topology, autoscaled, provisioning }: FlavorFile): Flavor {
    tolerations.forEach((toleration, index) => {
      const problem = tolerationProblem(toleration);
      const path = ['flavors', name, 'tolerations', index];
      if (problem && !this.hasGap(path)) this.report(path, `flavor ${quote(name)}: ${problem}`);
    });
    return {
      name,
      nodeLabels,
      tolerations,
      topology: this.#levels(['flavors', name, 'topology'], topology),
      autoscaled: provisioning ? true : autoscaled,
      provisioning: provisioning && {
        className: provisioning.className,
        timeout: this.values.duration(['flavors', name, 'provisioning', 'timeout'], provisioning.timeout ?? '1h'),
        parameters: Object.fromEntries(
          Object.entries(provisioning.parameters ?? {}).map(([key, value]) => [key, String(value)]),
        ),
      },
    };
  }

  #deviceClasses(queues: Policy['queues'], written: Record<string, string> = {}): Map<string, string> {
    for (const [name, resource] of Object.entries(written)) {
      if (!resource.includes('/'))
        this.report(
          ['deviceClasses', name],
          `device class ${quote(name)}: ${quote(resource)} is no device. Write a full name such as nvidia.com/gpu.`,
        );
    }
    // A claim must be no way round a quota of GPUs. A policy that limits the class by its own name has chosen otherwise.
    const isOwnQuota = limitedIn(queues).has(resourceOfClass('gpu.nvidia.com'));
    return new Map(Object.entries({ ...(!isOwnQuota && { 'gpu.nvidia.com': 'nvidia.com/gpu' }), ...written }));
  }

  #levels(path: Path, levels: readonly string[] | undefined): string[] | undefined {
    const host = levels?.slice(0, -1).indexOf(HOSTNAME) ?? -1;
    if (host >= 0) this.report([...path, host], `${HOSTNAME} is the narrowest level. Put it last, or leave it out.`);
    return levels?.filter((level) => level !== HOSTNAME);
  }

  #queues(files: ReadonlyMap<string, QueueFile>): Map<string, QueuePolicy> {
    const parents = new Set([...files.values()].map(({ parent }) => parent));
    const built = new Map<string | undefined, QueuePolicy>();
    const placed = parentsFirst(files, (path, message) => {
      if (!this.hasGap(['queues', files.get(String(path[1]))?.parent ?? '', 'parent'])) this.report(path, message);
    });
    // A queue that seems to be a leaf may be the parent that another failed to name.
    const leavesAreKnown =
      !this.hasGap(['queues', '*', 'parent']) && [...parents].every((name) => name === undefined || files.has(name));
    for (const [name, file] of new Map([...placed, ...files])) {
      const parent = placed.has(name) ? built.get(file.parent) : undefined;
      const queue = this.#queue(name, file, parent, !parents.has(name));
      if (!queue.isLeaf || leavesAreKnown) this.#checkRole(queue, file);
      built.set(name, queue.enforce ? queue : observing(queue));
    }
    return new Map([...files.keys()].flatMap((name) => built.get(name) ?? []).map((queue) => [queue.name, queue]));
  }

  #queue(name: string, file: QueueFile, parent: QueuePolicy | undefined, isLeaf: boolean): QueuePolicy {
    const path = ['queues', name];
    // With none, fairShare would evict for every small difference in shares.
    const patience = file.preemption.fairShare ? '30s' : '0s';
    const minRuntime = this.values.duration([...path, 'preemption', 'minRuntime'], file.preemption.minRuntime);
    const timeout = (key: 'startTimeout' | 'recovery'): Timeout => {
      const after = this.values.duration([...path, key, 'after'], file[key].after);
      if (after <= 0) this.report([...path, key, 'after'], `${key}.after must be more than 0s.`);
      return { after, evict: file[key].evict };
    };
    const { paused, pausedBecause } = this.values.pause(path, file.paused);
    return {
      name,
      parent,
      isLeaf,
      namespaces: file.namespaces ?? [],
      namespaceSelector: this.#selector([...path, 'namespaceSelector'], file.namespaceSelector),
      ...this.values.allowance(path, file),
      flavors: this.#listedFlavors(name, file),
      borrowBeforeNextFlavor: file.borrowBeforeNextFlavor,
      weight: file.weight,
      rolloutSurge: this.values.amounts([...path, 'rolloutSurge'], file.rolloutSurge),
      backfillFor: this.values.duration([...path, 'backfillFor'], file.backfillFor),
      preemption: {
        ...file.preemption,
        minRuntime,
        after: this.values.duration([...path, 'preemption', 'after'], file.preemption.after ?? patience),
      },
      maxRuntime: this.values.period([...path, 'maxRuntime'], file.maxRuntime) ?? Infinity,
      maxWaitingPods: file.maxWaitingPods,
      maxPriority: file.maxPriority ?? Infinity,
      usageHalfLife: this.values.period([...path, 'usageHalfLife'], file.usageHalfLife),
      users: {
        limit: this.values.amounts([...path, 'users', 'limit'], file.users.limit),
        fair: file.users.fair,
        label: file.users.label,
      },
      startTimeout: timeout('startTimeout'),
      recovery: timeout('recovery'),
      placement: file.placement,
      enforce: file.enforce ?? parent?.enforce ?? true,
      paused: paused || parent?.paused === true,
      pausedBecause,
      pausedUntil: paused ? Infinity : undefined,
      budget: file.budget && this.#budget([...path, 'budget', 'hours'], file.budget),
    };
  }

  #budget(path: Path, { per, hours }: NonNullable<QueueFile['budget']>): QueuePolicy['budget'] {
    const amounts = [...this.values.amounts(path, hours)];
    if (Object.keys(hours).length === 0 && !this.hasGap(path))
      this.report(path, 'this budget limits nothing. Give it hours, as in { nvidia.com/gpu: 20000 }.', 'key');
    return { per, hours: new Map(amounts.map(([resource, amount]) => [resource, inUnits(amount)])) };
  }

  #checkRole(queue: QueuePolicy, { namespaces, namespaceSelector }: QueueFile): void {
    const path = ['queues', queue.name];
    const name = quote(queue.name);
    const isMeant = ['namespaces', 'namespaceSelector'].some((key) => this.hasGap([...path, key]));
    if (queue.isLeaf && !namespaces && !namespaceSelector && !isMeant) {
      const remedy = 'Add namespaces, such as ["*"] for all, or a namespaceSelector.';
      this.report(path, `no namespace may use queue ${name}. ${remedy}`, 'key');
    }
    if (queue.isLeaf && queue.usageHalfLife && !queue.users.fair && !this.hasGap([...path, 'users'])) {
      const message = `usageHalfLife ranks a queue's children or users, and ${name} has no children. Set it on the parent, or set users.fair.`;
      this.report([...path, 'usageHalfLife'], message, 'key');
    }
    for (const key of queue.isLeaf ? [] : leafSettingsOf(queue)) {
      this.report(
        [...path, key],
        `queue ${name} is a parent, and ${key} is not inherited. Set it on its leaves.`,
        'key',
      );
    }
  }

  #listedFlavors(queue: string, { flavors = [] }: QueueFile): QueuePolicy['flavors'] {
    const seen = new Set<string>();
    return flavors.flatMap((entry, index) => {
      const path = ['queues', queue, 'flavors', index];
      const flavor = this.#flavors.get(entry.name);
      const lists = `queue ${quote(queue)} lists flavor ${quote(entry.name)}`;
      if (!flavor) {
        if (this.hasGap(['flavors', entry.name])) return [];
        const hint = didYouMean(entry.name, this.#flavors.keys()) || ' Define it under the top-level key flavors.';
        this.report([...path, 'name'], `${lists}, which does not exist.${hint}`);
      } else if (seen.has(entry.name)) this.report([...path, 'name'], `${lists} twice. Remove one.`);
      seen.add(entry.name);
      const allowance = this.values.allowance(path, entry);
      for (const resource of flavor?.autoscaled ? allowance.percentages.keys() : [])
        this.report(
          [...path, 'quota', resource],
          `${lists}, whose nodes come on demand. Write a quantity, not a percentage of them.`,
        );
      return flavor ? { flavor, ...allowance, ...this.values.pause(path, entry.paused) } : [];
    });
  }

  #selector(path: Path, selector: LabelSelector | undefined): LabelSelector | undefined {
    selector?.matchExpressions?.forEach(({ operator, values = [] }, index) => {
      const takesValues = operator === 'In' || operator === 'NotIn';
      if (takesValues === values.length > 0 || this.hasGap([...path, 'matchExpressions', index])) return;
      this.report([...path, 'matchExpressions', index], `${operator} ${takesValues ? 'needs' : 'takes no'} values.`);
    });
    return selector;
  }
}

export function compile(file: PolicyFile, report: Report, hasGap: HasGap): Policy {
  return new Compiler(report, hasGap).policy(file);
}
