import { ensure } from '../collections.ts';
import { quote } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import type { Report } from './document.ts';
import { lineageOf, type QueuePolicy } from './policy.ts';

/** What a queue's own settings name: its quotas, and each resource under its flavors in every one of them. */
export function eachNamedBy({ quota, flavors }: QueuePolicy, visit: (resource: string, flavor?: string) => void): void {
  const flavored = new Set<string>();
  for (const entry of flavors) for (const resource of entry.quota.keys()) flavored.add(resource);
  const inFlavors = (resource: string): void => flavors.forEach(({ flavor }) => visit(resource, flavor.name));
  for (const resource of quota.keys()) {
    visit(resource);
    if (flavored.delete(resource)) inFlavors(resource);
  }
  flavored.forEach(inFlavors);
}

const tooMany = (queue: string): string =>
  `queue ${quote(queue)} takes the policy past ${LIMITS.quotas} quotas. A resource counts once for each flavor of ` +
  'the queue that names it, and again in each ancestor. Name fewer resources or flavors, or use fewer levels.';

/** A short text can name millions of quotas, so the count stops at the limit. */
export function checkQuotaCount(queues: Iterable<QueuePolicy>, report: Report): void {
  const counted = new Map<QueuePolicy, Map<string | undefined, Set<string>>>();
  let count = 0;
  for (const queue of queues) {
    const lineage = lineageOf(queue).map((above) =>
      ensure(counted, above, () => new Map<string | undefined, Set<string>>()),
    );
    eachNamedBy(queue, (resource, flavor) => {
      if (count > LIMITS.quotas) return;
      for (const byFlavor of lineage) {
        const resources = ensure(byFlavor, flavor, () => new Set<string>());
        if (resources.has(resource)) break;
        resources.add(resource);
        count++;
      }
    });
    if (count <= LIMITS.quotas) continue;
    report(['queues', queue.name], tooMany(queue.name), 'key');
    return;
  }
}
