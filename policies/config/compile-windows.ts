import { didYouMean, orRefusal, quote, Refusal } from '../errors.ts';
import { parseTime } from '../pods/time.ts';
import type { Path } from './document.ts';
import type { Override, Policy, QueuePolicy, Window } from './policy.ts';
import type { PolicyFile, WindowFile } from './schema.ts';
import type { Values } from './values.ts';
import { inZone, startAfter } from './windows.ts';

type OverrideFile = NonNullable<WindowFile['queues']>[string];

/** Says what is wrong with one key of a window, or with none with the window itself. */
type Refuse = (problem: string, ...path: Path) => void;

const CRON = 'Write five fields as for a CronJob, such as "0 20 * * 1-5".';

/** For a library that throws at bad input. */
function accepts(work: () => unknown): boolean {
  try {
    return work() !== undefined;
  } catch {
    return false;
  }
}

function startsOf({ from, schedule, timeZone }: WindowFile, refuse: Refuse): Window['starts'] {
  const zone = timeZone ?? 'UTC';
  const isZone = timeZone === undefined || accepts(() => inZone(0, zone));
  if (!isZone) refuse(`${quote(zone)} is no time zone. Write one such as Europe/Berlin.`, 'timeZone');
  if (schedule !== undefined) {
    if (from !== undefined) refuse('it has both from and schedule. Remove one.', 'from');
    if (/TZ=/.test(schedule)) refuse('a schedule takes no TZ. Write timeZone beside it.', 'schedule');
    // The library would take a text with a colon for a single date.
    else if (schedule.includes(':') || !accepts(() => startAfter(0, schedule, 'UTC')))
      refuse(`${quote(schedule)} is no schedule, or one that never comes. ${CRON}`, 'schedule');
    return { schedule, timeZone: zone };
  }
  const time = from === undefined ? undefined : orRefusal(() => parseTime(from));
  if (!time) refuse('it lacks a start. Add from, or schedule.');
  else if (time instanceof Refusal) refuse(time.detail, 'from');
  else if (timeZone === undefined) return time.at;
  else if (time.hasOffset) refuse('from has an offset of its own. Remove that, or timeZone.', 'timeZone');
  else if (isZone) return inZone(time.at, zone);
  return NaN;
}

function overrideOf(queue: QueuePolicy, file: OverrideFile, path: Path, values: Values): Override {
  const listed = queue.flavors.map(({ flavor }) => flavor.name);
  const flavors = (file.flavors ?? []).map((entry, index) => {
    const at = [...path, 'flavors', index];
    if (!listed.includes(entry.name) && !values.hasGap(['queues', queue.name, 'flavors'])) {
      const hint = didYouMean(entry.name, listed) || ' List it there, with a quota of 0 if need be.';
      values.report([...at, 'name'], `queue ${quote(queue.name)} has no flavor ${quote(entry.name)}.${hint}`);
    }
    return [entry.name, values.allowance(at, entry)] as const;
  });
  return {
    ...values.allowance(path, file),
    flavors: new Map(flavors),
    weight: file.weight,
    pause: file.paused === undefined ? undefined : values.pause(path, file.paused),
  };
}

function windowOf(name: string, file: WindowFile, queues: Policy['queues'], values: Values): Window {
  const path = ['windows', name];
  const refuse: Refuse = (problem, ...at) => {
    if (!values.hasGap([...path, ...at]))
      values.report([...path, ...at], `window ${quote(name)}: ${problem}`, at.length === 1 ? 'value' : 'key');
  };
  // JavaScript would sort it before the others, and their order matters.
  if (/^\d+$/.test(name)) refuse('its name is a number. Add a letter.');
  const overrides = Object.entries(file.queues ?? {}).flatMap(([queueName, override]) => {
    const queue = queues.get(queueName);
    if (!queue && !values.hasGap(['queues', queueName])) {
      const hint = didYouMean(queueName, queues.keys()) || ' Add it under queues, or remove it here.';
      refuse(`the policy has no queue ${quote(queueName)}.${hint}`, 'queues', queueName);
    } else if (Object.keys(override).length === 0)
      refuse(`it changes nothing of ${quote(queueName)}. Give that a setting.`, 'queues', queueName);
    return queue ? [[queueName, overrideOf(queue, override, [...path, 'queues', queueName], values)] as const] : [];
  });
  if (file.nodes && Object.keys(file.nodes).length === 0)
    refuse('nodes has no label. For all nodes, write { kubernetes.io/os: linux }.', 'nodes');
  if (!file.nodes && Object.keys(file.queues ?? {}).length === 0) refuse('it does nothing. Give it nodes, or queues.');
  const lasts = values.period([...path, 'for'], file.for) ?? NaN;
  return { name, starts: startsOf(file, refuse), lasts, nodes: file.nodes, queues: new Map(overrides) };
}

export const windowsOf = ({ windows = {} }: PolicyFile, queues: Policy['queues'], values: Values): Window[] =>
  Object.entries(windows).map(([name, file]) => windowOf(name, file, queues, values));
