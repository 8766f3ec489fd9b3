import type { VNode } from 'preact';
import type { PartProps } from './controls.tsx';
import { age, dateAndTime } from './format.ts';
import type { WindowRow } from './view.ts';

export function WindowTag({ window: { name, from, until }, now }: { window: WindowRow; now: number }): VNode {
  return (
    <span class={from <= now ? 'tag warn' : 'tag'}>
      {name} {from <= now ? `ends in ${age(until - now)}` : `opens in ${age(from - now)}`}
    </span>
  );
}

/** The windows that are open or next. */
export function Windows({ view: { windows, now } }: PartProps): VNode | null {
  const ahead = windows.filter(({ until }) => until > now);
  if (ahead.length === 0) return null;
  return (
    <section id="windows">
      <h2>Windows</h2>
      <ul>
        {ahead.map((window) => (
          <li key={window.name}>
            <WindowTag window={window} now={now} /> {window.subject}{' '}
            <span class="soft">
              {dateAndTime(window.from)} to {dateAndTime(window.until)}
            </span>
          </li>
        ))}
      </ul>
    </section>
  );
}
