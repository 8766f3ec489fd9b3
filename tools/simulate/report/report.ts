import { createHash } from 'node:crypto';
import type { Attempt } from '../replay.ts';
import { byQueue, percentile, quotaOf, sortedWaits } from '../summary.ts';
import { usageOver, waitingOver, type Axis } from './timeline.ts';
import type { Trace } from '../trace/trace.ts';
import { assetOf } from '../../page/assets.ts';
import type { Plot } from '../../page/browser/plot.ts';
import { inline, markup, type Markup } from './markup.ts';
import { captionOf, figuresTable, limitedIn, neverRanTable, queuesOf, spell, type Run, type Table } from './tables.ts';
import { verdictOf } from './verdict.ts';
import { counted } from '../../../policies/errors.ts';

const STEPS = 150;

/** The report's script draws it, with the chart of `podgate ui`. */
const plot = (data: Plot): Markup => markup`<div data-plot="${JSON.stringify(data, rounded)}"></div>`;
const rounded = (_: string, value: unknown): unknown =>
  typeof value === 'number' ? Number(value.toPrecision(5)) : value;

function table({ heading, rows }: Table): Markup {
  const body = rows.map((row) => markup`<tr>${row.map((cell) => markup`<td>${cell}</td>`)}</tr>`);
  return markup`<div class="scroll"><table><thead><tr>${heading.map((cell) => markup`<th>${cell}</th>`)}</tr></thead>
<tbody>${body}</tbody></table></div>`;
}

/** What one policy gave a queue, or all of them. */
interface Share {
  readonly attempts: readonly Attempt[];
  readonly quota: ReadonlyMap<string, number>;
}

function section(name: string, shares: readonly Share[], resources: readonly string[], axis: Axis): Markup {
  const span = (axis.end - axis.start) / 1000;
  const usage = resources.map((resource) =>
    plot({
      title: `${resource} in use (quota dashed)`,
      series: shares.map(({ attempts, quota }) => ({
        values: usageOver(attempts, resource, axis),
        level: quota.get(resource),
      })),
      span,
      resource,
    }),
  );
  const waiting = plot({
    title: 'Jobs waiting',
    series: shares.map(({ attempts }) => ({ values: waitingOver(attempts, axis) })),
    span,
  });
  const percentiles = (waits: Float64Array): number[] =>
    Array.from({ length: 101 }, (_, p) => percentile(waits, p) ?? []).flat();
  const waits = plot({
    title: 'Wait, by percentile of jobs',
    series: shares.map(({ attempts }) => ({ values: percentiles(sortedWaits(attempts)) })),
  });
  return markup`<section><h2>${name}</h2><div class="plots">${usage}${waiting}${waits}</div></section>`;
}

/** One file, which loads nothing else and runs no script but its own. */
export function reportOf(traceName: string, { jobs, resources, notes }: Trace, runs: readonly Run[]): string {
  const start = Math.min(...runs.map(({ replay }) => replay.start));
  const axis = { start, end: Math.max(...runs.map(({ replay }) => replay.end)), steps: STEPS };
  const limited = limitedIn(runs, resources);
  const whole = runs.map(({ replay }) => ({
    attempts: replay.attempts,
    quota: quotaOf(replay.policy.queues.values()),
  }));
  const split = runs.map(({ replay }) => ({ policy: replay.policy, attempts: byQueue(replay) }));
  const queues = queuesOf(runs).flatMap((name) => {
    const shares = split.map(({ policy, attempts }) => {
      const queue = policy.queues.get(name);
      return { attempts: attempts.get(name) ?? [], quota: quotaOf(queue ? [queue] : []) };
    });
    return shares.some(({ attempts }) => attempts.length > 0) ? section(name, shares, limited, axis) : [];
  });
  const neverRan = runs.map((run) => {
    const stuck = neverRanTable(run);
    return stuck.rows.length > 0 ? markup`<h2>${stuck.title} under ${run.file}</h2>${table(stuck)}` : '';
  });
  const script = assetOf('report.js');
  const hash = createHash('sha256').update(script).digest('base64');
  return markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${hash}'">
<title>podgate simulate: ${traceName}</title>${inline('style', assetOf('report.css'))}</head><body>
<h1>${counted(jobs.length, 'job')} from ${traceName}</h1>
<div id="verdict">${verdictOf(runs).map((line) => markup`<p>${line}</p>`)}</div>
${runs.map((run, i) => markup`<p><b class="run${i}">━━</b> ${captionOf(run, i, runs)}</p>`)}
${notes.map((note) => markup`<p class="hint">${note}</p>`)}
<div id="figures">${table(figuresTable(runs, resources))}</div>
<p class="hint">${runs.length > 1 ? 'A → B where the policies differ. ' : ''}A resource's column is mean use divided by quota,
over ${spell((axis.end - start) / 1000)}, so above 100% is borrowing. Plots over time show the mean of each of ${STEPS} steps.</p>
<noscript><p class="hint">The plots need JavaScript.</p></noscript>
${section('All queues', whole, limited, axis)}${queues}${neverRan}
${inline('script', script)}</body></html>
`.source;
}
