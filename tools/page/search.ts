import type { WorkItem } from '../work/items.ts';
import type { PodRecord } from '../../policies/pods/record.ts';
import { formatWorkload } from '../../policies/pods/workload.ts';

const SHORT_KINDS = new Map([
  ['po', 'pod'],
  ['deploy', 'deployment'],
  ['sts', 'statefulset'],
  ['rs', 'replicaset'],
  ['cj', 'cronjob'],
  ['no', 'node'],
]);

/** kubectl also takes `jobs/x`, `job.batch/x` and `deploy/x`. */
function withPlainKind(word: string): string {
  const [, kind, name] = /^([a-z]+)(?:\.[a-z0-9.-]+)?\/(.*)$/.exec(word) ?? [];
  return kind === undefined ? word : `${SHORT_KINDS.get(kind) ?? kind.replace(/s$/, '')}/${name ?? ''}`;
}

const namesOf = (namespace: string, kind: string, name: string): string =>
  `${namespace}/${name} ${namespace}/${kind}/${name}`;

/** A pod is also found by its own controller, which may be only a part of its workload, and by its own user. */
const textOfPod = ({ namespace, name, owner, user, node }: PodRecord): string =>
  `${namesOf(namespace, 'pod', name)} ${owner ? formatWorkload(owner) : ''} ${user} ${node ? `node/${node}` : ''}`.toLowerCase();

/** The names of what an item belongs to: its queue's ancestors, and the workloads that made it. */
export type NamesAbove = (item: WorkItem) => string[];

/** Kept for as long as the item is, since each key that is typed searches them all again. */
const texts = new WeakMap<WorkItem, string>();

/** Finds what holds every word, in any case. */
export class Search {
  /** Each word with its other spelling. */
  readonly #words: (readonly [string, string])[];

  constructor(
    text: string,
    private readonly namesAbove: NamesAbove = () => [],
  ) {
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    this.#words = words.map((word) => [word, withPlainKind(word)]);
  }

  get isEmpty(): boolean {
    return this.#words.length === 0;
  }

  isIn(text: string): boolean {
    const lower = text.toLowerCase();
    return this.#words.every(([word, plain]) => lower.includes(word) || lower.includes(plain));
  }

  finds(item: WorkItem): boolean {
    if (this.isEmpty) return true;
    const text =
      texts.get(item) ?? [this.#textOf(item), ...[...item.waiting, ...item.running].map(textOfPod)].join(' ');
    texts.set(item, text);
    return this.isIn(text);
  }

  /** Whether a word is its whole name, so that `train-1` is listed before `train-10`. */
  names(item: WorkItem): boolean {
    const { name, namespace } = item;
    const whole = [name, formatWorkload(item), `${namespace}/${name}`];
    return this.#words.some(([word, plain]) => whole.includes(word) || whole.includes(plain));
  }

  /** The members that hold a word which the workload itself does not. */
  membersOf(item: WorkItem): PodRecord[] {
    const holds = (text: string, [word, plain]: readonly [string, string]): boolean =>
      text.includes(word) || text.includes(plain);
    const own = this.#textOf(item);
    const left = this.#words.filter((word) => !holds(own, word));
    if (left.length === 0) return [];
    const found = [...item.waiting, ...item.running].filter(
      (pod) => !pod.standIn && left.some((word) => holds(textOfPod(pod), word)),
    );
    return found.sort((a, b) => a.name.length - b.name.length);
  }

  #textOf(item: WorkItem): string {
    const { namespace, kind, name, queue, user, next, trouble } = item;
    const said = [next?.answer.reason, next?.answer.figures, trouble?.reason];
    return [namesOf(namespace, kind, name), queue, user, ...said, ...this.namesAbove(item)].join(' ').toLowerCase();
  }
}
