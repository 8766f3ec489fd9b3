import { ANSWERS_CONFIGMAP } from '../../policies/keys.ts';
import type { ConfigMap } from '../../policies/kubernetes.ts';
import { UNREADABLE } from '../commands/cluster/installation.ts';
import { AnswerReader } from '../work/answers.ts';
import { answersIn } from '../work/reading.ts';

/** A reader, and what the viewer must be told if it has none of the leader's answers. */
export interface Answering {
  readonly reader: AnswerReader;
  readonly notice?: string;
}

const without = (notice: string): Answering => ({
  reader: new AnswerReader(undefined, () => ({ reason: 'Unknown', figures: '', remedy: notice })),
  notice,
});

export function answeringFrom(found: ConfigMap | 'forbidden' | undefined, home: string): Answering {
  const what = `ConfigMap ${ANSWERS_CONFIGMAP} in namespace ${home}`;
  if (found === 'forbidden')
    return without(
      `You may not read ${what}, which says why work waits and which nodes are down. ` +
        "Ask your cluster's administrator to add you to the chart's statusReaders.",
    );
  // The chart makes it empty, and the first leader fills it.
  if (!found?.binaryData) return { reader: new AnswerReader() };
  const answers = answersIn(found);
  return answers ? { reader: new AnswerReader(answers) } : without(`${what} ${UNREADABLE}`);
}
