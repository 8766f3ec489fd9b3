import { HISTORY_CONFIGMAP } from '../../policies/keys.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';
import { endingOf, type Run } from '../../policies/published/runs.ts';
import { readParts, type StoredPart } from '../../server/controller/stored-runs.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { hasCode, messageOf } from '../../server/kube/errors.ts';
import { describeDropped, runsIn } from '../work/runs.ts';
import type { Absent, RunList, RunRow } from './browser/view.ts';
import { pageOf } from './paging.ts';
import { Search } from './search.ts';

/** The chart's usageReaders may get the record, but not watch it. */
const POLL_MS = 10_000;
const PAGE_RUNS = 25;

interface RunQuestion {
  queues: ReadonlySet<string> | undefined;
  search: string;
  /** With this, all the runs of that workload, whatever else is asked. */
  workload: string;
  runPage: number;
}

function rowOf(run: Run): RunRow & { text: string } {
  const { namespace, kind, name, queue, user, pods, nodes, outcome } = run;
  const title = formatWorkload(run);
  const ending = endingOf(run);
  return {
    id: `${namespace}/${kind}/${name}`,
    title,
    namespace,
    queue,
    user,
    pods,
    nodes: [...nodes],
    outcome,
    ending,
    submittedAt: Date.parse(run.submittedAt),
    startedAt: Date.parse(run.startedAt),
    endedAt: Date.parse(run.endedAt),
    text: [
      `${namespace}/${name} ${namespace}/${title}`,
      queue,
      user,
      ending,
      ...nodes.map((node) => `node/${node}`),
    ].join(' '),
  };
}

/** Keeps a copy of the record of what ran, while somebody looks at the page. */
export class RunReader {
  #stored: StoredPart[] = [];
  #record: { rows: ReturnType<typeof rowOf>[]; dropped: string | undefined } | Absent = { note: 'Reading the record…' };
  #readAt = -Infinity;

  constructor(
    private readonly client: KubeClient,
    private readonly home: string,
  ) {}

  list({ queues, search, workload, runPage }: RunQuestion): RunList | Absent {
    if (performance.now() > this.#readAt + POLL_MS) void this.read();
    if ('note' in this.#record) return this.#record;
    const { rows, dropped } = this.#record;
    const words = new Search(search);
    const found = rows.filter(({ id, queue, text }) =>
      workload ? id === workload : (queues?.has(queue) ?? true) && (words.isEmpty || words.isIn(text)),
    );
    return { ...pageOf(found, runPage, PAGE_RUNS), dropped };
  }

  /** A read that fails keeps what was read before. */
  async read(): Promise<void> {
    this.#readAt = Infinity;
    try {
      this.#stored = await readParts(this.client, this.home, this.#stored);
      const record = runsIn(this.#stored);
      this.#record = {
        rows: record.runs.map(rowOf).reverse(),
        dropped: record.dropped ? describeDropped(record) : undefined,
      };
    } catch (error) {
      if (hasCode(error, 403))
        this.#record = { note: `You may not read ${HISTORY_CONFIGMAP}. Ask to be among the chart's usageReaders.` };
      else if ('note' in this.#record) this.#record = { note: `Cannot read ${HISTORY_CONFIGMAP}: ${messageOf(error)}` };
    }
    this.#readAt = performance.now();
  }
}
