import { ensure } from '../../policies/collections.ts';
import { OTHERS, parseUsage, sum } from '../../policies/published/usage.ts';
import { USAGE_CONFIGMAP, USAGE_FILE } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { isDevice } from '../../policies/nodes/records.ts';
import { DAY_MS, resourceIn } from '../../policies/order/accounts.ts';
import { advanced, type UsageRecord } from '../../policies/order/history.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { hasCode, messageOf } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import type { Absent, UseByDay } from './browser/view.ts';
import type { NameNow } from './renames.ts';

/** The chart's usageReaders may get the record, but not watch it. It is written at most once a minute. */
const POLL_MS = 15_000;
const MOST_SERIES = 8;
const LEAST_DAYS = 7;

interface UseQuestion {
  queues: ReadonlySet<string> | undefined;
  by: 'queue' | 'user';
  resource: string;
  /** How many of the last days. Without it, all that are recorded. */
  range?: number | undefined;
  nameNow?: NameNow | undefined;
}

/** The record's days, with the smallest queues or users taken together. The first kind of device is the default. */
export function useByDay({ at, rows }: UsageRecord, question: UseQuestion): UseByDay | Absent {
  const { queues, by, resource: wanted, range, nameNow = (queue: string): string => queue } = question;
  const chosen = rows
    .map((row) => ({ ...row, queue: nameNow(row.queue) }))
    .filter(({ queue }) => queues?.has(queue) ?? true);
  const resources = [...new Set(chosen.flatMap(({ hours }) => Object.keys(hours)))]
    .filter((name) => name === resourceIn(name))
    .sort((a, b) => Number(isDevice(b)) - Number(isDevice(a)) || a.localeCompare(b));
  const resource = resources.includes(wanted) ? wanted : resources[0];
  if (resource === undefined) return { note: 'No use is recorded yet.' };
  const totals = new Map<string, number[]>();
  const add = (name: string, days: readonly number[]): void => {
    const total = ensure(totals, name, () => []);
    for (const [ago, hours] of days.entries()) total[ago] = (total[ago] ?? 0) + hours;
  };
  for (const { queue, user, hours } of chosen) {
    const days = Object.hasOwn(hours, resource) ? hours[resource]?.slice(0, range) : undefined;
    if (days?.some(Boolean)) add(by === 'queue' ? queue : user || '(unknown)', days);
  }
  const largestFirst = (): [string, number[]][] =>
    [...totals].sort((a, b) => Number(a[0] === OTHERS) - Number(b[0] === OTHERS) || sum(b[1]) - sum(a[1]));
  for (const [name, days] of largestFirst().slice(MOST_SERIES)) {
    if (name !== OTHERS && totals.delete(name)) add(OTHERS, days);
  }
  const length = range ?? Math.max(LEAST_DAYS, ...[...totals.values()].map((days) => days.length));
  const agos = Array.from({ length }, (_, index) => length - 1 - index);
  return {
    resource,
    resources,
    days: agos.map((ago) => (Math.floor(at / DAY_MS) - ago) * DAY_MS),
    series: largestFirst().map(([name, days]) => ({ name, hours: agos.map((ago) => days[ago] ?? 0) })),
  };
}

/** Keeps a copy of ConfigMap podgate-usage, counted on to the time of its last read. */
export class UseReader {
  #record: UsageRecord | Absent = { at: 0, rows: [] };

  constructor(
    private readonly client: KubeClient,
    private readonly home: string,
  ) {}

  byDay(question: UseQuestion): UseByDay | Absent {
    return 'note' in this.#record ? this.#record : useByDay(this.#record, question);
  }

  /** Resolves after the first read. */
  async follow(): Promise<void> {
    this.#record = await this.#read().catch((error: unknown) => {
      if (hasCode(error, 403))
        return { note: `You may not read ${USAGE_CONFIGMAP}. Ask to be among the chart's usageReaders.` };
      return 'rows' in this.#record && this.#record.at > 0
        ? this.#record
        : { note: `Cannot read ${USAGE_CONFIGMAP}: ${messageOf(error)}` };
    });
    setTimeout(() => void this.follow(), POLL_MS).unref();
  }

  async #read(): Promise<UsageRecord | Absent> {
    const path = resourcePath('v1/configmaps', { namespace: this.home, name: USAGE_CONFIGMAP });
    const found = await this.client.find<ConfigMap>(path);
    const record = found ? parseUsage(found.data?.[USAGE_FILE] ?? '') : { at: Date.now(), rows: [] };
    return record
      ? advanced(record, Date.now())
      : { note: `${USAGE_CONFIGMAP} is damaged, or from another release of podgate.` };
  }
}
