import type { PolicyChanges, QueueChange, SettingChange } from './compare.ts';
import type { WindowEffects } from '../../simulate/diff/windows.ts';
import { table } from '../terminal/output.ts';
import { counted } from '../../../policies/errors.ts';

const describeSetting = ({ key, from = '(none)', to = '(none)' }: SettingChange): string => `${key}: ${from} → ${to}`;

function rowsOf({ name, change, formerName, mergedInto, settings }: QueueChange): string[][] {
  const [first = '', ...others] = [
    ...(formerName === undefined ? [] : [`was ${formerName}`]),
    ...(mergedInto ? [`its pods go to ${mergedInto.join(', ')}`] : []),
    ...settings.map((one) => (change === 'added' ? `${one.key}: ${one.to ?? ''}` : describeSetting(one))),
  ];
  return [[name, change, first], ...others.map((detail) => ['', '', detail])];
}

export function describeChanges({ queues, settings }: PolicyChanges): string[] {
  const general = settings.map((one, i) => [...(i === 0 ? ['(policy)', 'changed'] : ['', '']), describeSetting(one)]);
  const rows = [...queues.flatMap(rowsOf), ...general];
  return rows.length > 0 ? table(['QUEUE', 'CHANGE', 'DETAIL'], rows) : ['No queue or setting changes.'];
}

export function describeWindow({ name, from, until, nodes, work }: WindowEffects): string[] {
  const rows = work.map((one) => [one.effect, one.namespace, one.workload, String(one.pods), one.because ?? '']);
  return [
    `Window ${name} keeps ${counted(nodes, 'node')} free from ${from} to ${until}.${rows.length > 0 ? '' : ' Nothing that runs is in its way.'}`,
    ...table(['WOULD', 'NAMESPACE', 'WORKLOAD', 'PODS', 'BECAUSE'], rows),
    '',
  ];
}
