import type { Broken } from '../groups/group.ts';
import { timeOf } from '../pods/time.ts';
import { wait, type Wait } from '../published/reasons.ts';

/** `obstacle` is what keeps its replacement waiting. */
export function describeBroken({ missing, onDownNodes, unbound, since, until, evicts }: Broken, obstacle?: Wait): Wait {
  const parts = [
    [missing, 'missing or waiting'],
    [onDownNodes, 'on a node that is not Ready'],
    [unbound, 'without a node'],
  ] as const;
  const members = (count: number): string => (count === 1 ? '1 member is' : `${count} members are`);
  const lacks = parts.flatMap(([count, what]) => (count > 0 ? `${members(count)} ${what}` : [])).join(', ');
  const figures = `its gang has been broken since ${timeOf(since)}: ${lacks}${obstacle ? `; ${obstacle.figures}` : ''}`;
  const remedy = evicts
    ? `Unless it is whole by ${timeOf(until)}, podgate interrupts all of it and places it afresh.`
    : 'Its other members keep running until it is whole again, or someone restarts it.';
  return wait('Recovering', figures, remedy);
}
