import { promisify } from 'node:util';
import { brotliCompress, constants } from 'node:zlib';
import { groupBy } from '../../../policies/collections.ts';
import { HISTORY_CONFIGMAP, HISTORY_FILE } from '../../../policies/keys.ts';
import type { ConfigMap } from '../../../policies/kubernetes.ts';
import { formatPart, nameOfPart, PARTS, RUNS_A_PART, type Part, type Run } from '../../../policies/published/runs.ts';
import { resourcePath } from '../../kube/paths.ts';
import { OutageReporter } from '../../kube/retry.ts';
import type { Context } from '../context.ts';
import { readParts } from '../stored-runs.ts';
import { OWN_LABELS } from './own-config-map.ts';

/** A write follows a run's end by this long, or by longer where its part is large. */
const SOON_MS = 2000;
const BYTES_A_MS = 10;
const RETRY_MS = 10_000;
/** A ConfigMap holds 1 MiB. */
const MOST_BYTES = 1_000_000;
/** The runs that a replica keeps until they are known to be stored. */
const MOST_PENDING = 10_000;
/** A follower keeps a run this long. By then the leader has stored it, or has been replaced. */
const FOLLOWER_KEEPS_MS = 60_000;

const pack = (part: Part): Promise<Buffer> =>
  promisify(brotliCompress)(formatPart(part), { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } });

interface Pending {
  readonly run: Run;
  readonly wasFound: boolean;
  readonly seenAt: number;
  isLogged: boolean;
}

/** What a leader knows of the stored record. */
interface Stored {
  newest: Part;
  readonly versions: Map<string, string | undefined>;
}

/** Logs each run, and adds it to the record. A new leader adds what it has seen end and does not find there. */
export class HistoryKeeper {
  readonly #outage: OutageReporter;
  #pending: Pending[] = [];
  /** How many runs were dropped while this replica led and could not write. */
  #lost = 0;
  #stored: Stored | undefined;
  #restMs = SOON_MS;
  #timer: NodeJS.Timeout | undefined;
  #writing = Promise.resolve();

  constructor(
    private readonly context: Context,
    private readonly mayWrite: () => boolean,
    private readonly isFollower: () => boolean,
  ) {
    this.#outage = new OutageReporter(context.log, `write ${HISTORY_CONFIGMAP}`);
  }

  add(run: Run, wasFound: boolean): void {
    const pending = { run, wasFound, seenAt: this.context.client.now(), isLogged: false };
    const oldest = this.isFollower() ? pending.seenAt - FOLLOWER_KEEPS_MS : -Infinity;
    while ((this.#pending[0]?.seenAt ?? Infinity) < oldest) this.#pending.shift();
    if (this.#pending.push(pending) > MOST_PENDING && this.#pending.shift()?.isLogged) this.#lost++;
    if (this.mayWrite() && !wasFound) this.#log(pending);
  }

  /** Says that this replica's role has changed. */
  forget(): void {
    this.#stored = undefined;
  }

  touch(): void {
    if (this.#timer || this.#pending.length === 0 || !this.mayWrite()) return;
    const write = async (): Promise<void> => {
      await this.save(this.mayWrite);
      this.#timer = undefined;
      this.touch();
    };
    this.#timer = setTimeout(() => void write(), this.#restMs).unref();
  }

  /** Writes all that is pending. It never rejects. */
  save(mayWrite: () => boolean): Promise<void> {
    return (this.#writing = this.#writing.then(async () => {
      try {
        for (let left = this.#pending.length; left > 0 && mayWrite();) {
          const stored = (this.#stored ??= await this.#load());
          left = this.#pending.length > 0 && mayWrite() ? left - (await this.#append(stored)) : 0;
        }
        this.#outage.succeeded();
      } catch (error) {
        // A write with no answer may have been stored, so the record is read again.
        this.#stored = undefined;
        this.#restMs = RETRY_MS;
        this.#outage.failed(error, mayWrite);
      }
    }));
  }

  #log(pending: Pending): void {
    if (!pending.isLogged) this.context.log.info({ run: pending.run }, 'A run has ended');
    pending.isLogged = true;
  }

  /** Reads the record, and drops the pending runs that it has, or has had. */
  async #load(): Promise<Stored> {
    const all = await readParts(this.context.client, this.context.namespace);
    const parts = all.flatMap(({ part }) => part ?? []);
    const runs = parts.flatMap((part) => part.runs);
    const ids = new Set(runs.map(({ id }) => id));
    const byGroup = groupBy(runs, ({ group }) => group);
    // A replica that did not see a gang end may take another pod for its last, and so give it another id.
    const isWithinStored = ({ group, startedAt }: Run): boolean =>
      byGroup.get(group)?.some((run) => run.startedAt <= startedAt && startedAt < run.endedAt) === true;
    const oldestEnd = parts.length === PARTS ? (runs[0]?.endedAt ?? '') : '';
    this.#pending = this.#pending.filter(
      ({ run, wasFound }) => !ids.has(run.id) && run.endedAt > oldestEnd && !(wasFound && isWithinStored(run)),
    );
    for (const pending of this.#pending) this.#log(pending);
    return {
      newest: parts.at(-1) ?? { version: 1, serial: 0, before: 0, runs: [] },
      versions: new Map(all.map(({ name, resourceVersion }) => [name, resourceVersion])),
    };
  }

  /** Writes one part, and returns how many runs that took. */
  async #append(stored: Stored): Promise<number> {
    const { newest } = stored;
    const lost = this.#lost;
    const next: Part = { ...newest, serial: newest.serial + 1, before: newest.before + newest.runs.length, runs: [] };
    let base = newest.runs.length < RUNS_A_PART ? newest : next;
    for (let taken = this.#pending.slice(0, RUNS_A_PART - base.runs.length); ;) {
      const part = { ...base, before: base.before + lost, runs: [...base.runs, ...taken.map(({ run }) => run)] };
      const packed = await pack(part);
      if (packed.length > MOST_BYTES) {
        if (base === next) taken = taken.slice(0, taken.length / 2);
        base = next;
        continue;
      }
      await this.#put(stored, part, packed);
      const done = new Set(taken);
      this.#pending = this.#pending.filter((one) => !done.has(one));
      this.#lost = this.#lost - lost;
      this.#restMs = Math.min(RETRY_MS, Math.max(SOON_MS, packed.length / BYTES_A_MS));
      return taken.length;
    }
  }

  async #put(stored: Stored, part: Part, packed: Buffer): Promise<void> {
    const { client, namespace } = this.context;
    const name = nameOfPart(part.serial);
    const resourceVersion = stored.versions.get(name);
    const metadata = { name, labels: OWN_LABELS, resourceVersion };
    const body = { metadata, binaryData: { [HISTORY_FILE]: packed.toString('base64') } };
    const written = await (resourceVersion
      ? client.replace<ConfigMap>(resourcePath('v1/configmaps', { namespace, name }), body)
      : client.create<ConfigMap>(resourcePath('v1/configmaps', { namespace }), body));
    stored.versions.set(name, written.metadata?.resourceVersion);
    stored.newest = part;
  }
}
