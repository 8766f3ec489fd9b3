import type { AnchorHTMLAttributes, VNode } from 'preact';
import type { Choices } from './choices.ts';
import { count } from './format.ts';
import type { Overview, Paged } from './view.ts';

/** What every part of the page is given. */
export interface PartProps {
  view: Overview;
  choices: Choices;
  colourOf: (queue: string) => string;
}

export function Swatch({ colour }: { colour: string }): VNode {
  return <i class="swatch" style={{ background: colour }} />;
}

/** A real link, so that it can be copied or opened in another tab. */
export function Link(
  props: { choices: Choices; to: Record<string, string> } & Pick<AnchorHTMLAttributes, 'children' | 'class' | 'style'>,
): VNode {
  const { choices, to, ...rest } = props;
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choices.set(to);
  };
  return <a {...rest} href={choices.hrefWith(to)} data-workload={to.workload} onClick={follow} />;
}

export function Select(props: {
  choices: Choices;
  name: string;
  label: string;
  options: string[];
  value: string;
}): VNode {
  const { choices, name, label, options, value } = props;
  const chosen = choices.get(name);
  return (
    <select
      aria-label={label}
      value={options.includes(chosen) ? chosen : value}
      onChange={({ currentTarget }) => choices.set({ [name]: currentTarget.value })}
    >
      {options.map((option) => (
        <option key={option} value={option}>
          {option}
        </option>
      ))}
    </select>
  );
}

/** It stands above its list, where no page moves it. A button at the end stays enabled, or it would lose the focus. */
export function Pager(props: { choices: Choices; name: string; label: string; list: Paged<unknown> }): VNode | null {
  const {
    choices,
    name,
    label,
    list: { page, pages },
  } = props;
  if (pages === 1) return null;
  const turn = (to: number, text: string): VNode => {
    const exists = to >= 1 && to <= pages;
    return (
      <button aria-disabled={!exists} onClick={() => exists && choices.set({ [name]: String(to) })}>
        {text}
      </button>
    );
  };
  return (
    <nav aria-label={label}>
      <span class="soft">
        Page {count(page)} of {count(pages)}
      </span>
      {turn(page - 1, 'Previous')}
      {turn(page + 1, 'Next')}
    </nav>
  );
}
