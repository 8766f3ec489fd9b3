import { listOf, quote } from '../../policies/errors.ts';
import { resourceProblem } from '../../policies/pods/resources.ts';
import { faultIn } from './objects.ts';
import { resourcesOf, type Owner } from './quotas.ts';

const NAMES_SHOWN = 5;

/** Kueue takes a quota on any name. Throws one error for all those that no pod can request, however many there are. */
export function checkResourceNames(owners: readonly Owner[]): void {
  const faulty = (owner: Owner): string[] => resourcesOf(...owner.groups).filter((name) => resourceProblem(name));
  const [first, ...others] = owners.filter((owner) => faulty(owner).length > 0);
  if (!first) return;
  const names = faulty(first);
  const cause =
    names.length === 1
      ? resourceProblem(names.join(''))
      : `no pod can request ${names.length} of its resources: ${listOf(names.map(quote), NAMES_SHOWN)}. ` +
        'Remove them, or write cpu, memory, pods or a full name such as nvidia.com/gpu.';
  const titles = others.map(({ title }) => title);
  throw faultIn(first, `${cause}${others.length > 0 ? ` There are such names in ${listOf(titles, 3)} too.` : ''}`);
}
