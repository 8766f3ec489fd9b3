import { useLayoutEffect, useRef } from 'preact/hooks';

/**
 * When a workload's view closes and takes the focus with it, the focus goes back to the link that opened it.
 * `shown` is the id of the workload on view, or empty. The result must hear each click, to learn that link's section.
 */
export function useReturnFocus(shown: string): (click: Event) => void {
  const last = useRef({ id: '', section: '' });
  useLayoutEffect(() => {
    const { id, section } = last.current;
    last.current.id = shown;
    if (shown || !id || document.activeElement !== document.body) return;
    const links = [...document.querySelectorAll<HTMLElement>(`[data-workload="${CSS.escape(id)}"]`)];
    const link = links.find((one) => one.closest('section')?.id === section) ?? links[0];
    link?.focus();
  }, [shown]);
  return ({ target }) => {
    if (target instanceof HTMLElement && target.dataset.workload)
      last.current.section = target.closest('section')?.id ?? '';
  };
}
