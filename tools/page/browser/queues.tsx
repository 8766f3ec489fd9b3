import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Swatch, type PartProps } from './controls.tsx';
import { age, amount, brief, count, dateAndTime } from './format.ts';
import type { Budget, QueueRow, Usage } from './view.ts';

function UsageBar({ name, used, quota, borrowed, lent, ceiling, paused }: Usage): VNode {
  const width = (value: number): { width: string } => ({ width: `${(100 * value) / (Math.max(used, quota) || 1)}%` });
  const own = Math.min(used, quota);
  return (
    <span class="usage" title={ceiling === undefined ? undefined : `It may use at most ${amount(ceiling, name)}.`}>
      <span class="soft">
        {name} {paused && <span class="tag act">paused</span>}
      </span>
      <span>
        {amount(used, name)} of {amount(quota, name)}
        {borrowed > 0 && <em class="borrowed"> ({amount(borrowed, name)} borrowed)</em>}
        {lent > 0 && <em class="lent"> ({amount(lent, name)} lent)</em>}
        {ceiling !== undefined && ceiling !== quota && <span class="soft"> max {amount(ceiling, name)}</span>}
      </span>
      <span class="bar">
        <i class="own" style={width(own)} />
        <i class="borrowed" style={width(used - own)} />
        <i class="lent" style={width(Math.min(lent, quota - own))} />
      </span>
    </span>
  );
}

function BudgetBar({ resource, per, hours, left, until }: Budget): VNode {
  const spent = hours > 0 ? 1 - left / hours : 1;
  return (
    <span class="usage budget" title={`It starts again on ${dateAndTime(until)}.`}>
      <span class="soft">
        {resource} budget {spent >= 0.9 && <span class="tag act">{left > 0 ? 'nearly spent' : 'spent'}</span>}
      </span>
      <span>
        {brief(left, resource)} of {brief(hours, resource)} hours left this {per}
      </span>
      <span class="bar">
        <i class="own" style={{ width: `${100 * spent}%` }} />
      </span>
    </span>
  );
}

function Figures({ queue, colour, now }: { queue: QueueRow; colour: string; now: number }): VNode {
  const { name, isLeaf, paused, pausedBecause, full, observed, usage, usageNote, running, waiting, oldest } = queue;
  // Each resource of a paused flavor carries the same text.
  const pauses = new Set([pausedBecause, ...usage.map((each) => each.pausedBecause)]);
  return (
    <>
      <span class="title">
        <span>
          {isLeaf && <Swatch colour={colour} />}
          <b>{name}</b> {full && <span class="tag warn">full</span>} {paused && <span class="tag act">paused</span>}{' '}
          {observed !== undefined && <span class="tag">observed</span>}
        </span>
        <span class="soft">
          {count(running)} run · {queue.stalled > 0 && `${count(queue.stalled)} with no Ready node · `}
          {count(waiting)} wait{oldest !== undefined && ` · ${age(now - oldest)}`}
        </span>
      </span>
      {usage.map((each) => (
        <UsageBar key={each.name} {...each} />
      ))}
      {queue.budgets.map((budget) => (
        <BudgetBar key={budget.resource} {...budget} />
      ))}
      {[...pauses, usageNote, observed].map((note) => note && <span class="soft note">{note}</span>)}
    </>
  );
}

/** The list is one stop for Tab. Arrow keys, Home and End move within it. */
function moveFocus(event: KeyboardEvent): void {
  if (!(event.target instanceof HTMLElement)) return;
  const { nextElementSibling, previousElementSibling, parentElement } = event.target;
  const next = new Map([
    ['ArrowDown', nextElementSibling],
    ['ArrowUp', previousElementSibling],
    ['Home', parentElement?.firstElementChild],
    ['End', parentElement?.lastElementChild],
  ]).get(event.key);
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}

export function Queues({ view, choices, colourOf }: PartProps): VNode {
  const [focused, setFocused] = useState('');
  const chosen = choices.get('queue');
  const found = view.foundQueues && new Set(view.foundQueues);
  const queues = view.queues.filter(({ name }) => found?.has(name) ?? true);
  const names = queues.map(({ name }) => name);
  const stop = [choices.get('search').trim(), focused, chosen].find((name) => names.includes(name)) ?? names[0];
  return (
    <section id="queues">
      <div class="head">
        <h2>
          Queues{' '}
          <span class="soft">
            {found && `${count(queues.length)} of `}
            {count(view.queues.length)}
          </span>
        </h2>
        <span class="soft keys">
          <i class="swatch own" />
          own <i class="swatch borrowed" />
          borrowed <i class="swatch lent" />
          lent
        </span>
      </div>
      <div class="list" role="toolbar" aria-orientation="vertical" aria-label="Queues" onKeyDown={moveFocus}>
        {queues.map((queue) => (
          <button
            key={queue.name}
            data-queue={queue.name}
            style={{ paddingLeft: `${10 + 12 * queue.depth}px` }}
            tabIndex={queue.name === stop ? 0 : -1}
            aria-pressed={queue.name === chosen}
            onFocus={() => setFocused(queue.name)}
            onClick={() => choices.set({ queue: queue.name === chosen ? '' : queue.name, workload: '' })}
          >
            <Figures queue={queue} colour={colourOf(queue.name)} now={view.now} />
          </button>
        ))}
      </div>
      {queues.length === 0 && (
        <p class="empty">{found ? 'No queue matches.' : 'No queues yet. Add one to ConfigMap podgate-policy.'}</p>
      )}
    </section>
  );
}
