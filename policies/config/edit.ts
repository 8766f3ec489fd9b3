import { listOf, quote, Refusal } from '../errors.ts';
import { POLICY_CONFIGMAP, POLICY_FILE, STATUS_CONFIGMAP } from '../keys.ts';
import type { ConfigMap } from '../kubernetes.ts';
import { readDocument } from './document.ts';
import { warningsAbout, type ClusterFacts } from './doubts.ts';
import { decodeText, policyTextOf, readPolicy } from './parse.ts';
import { withPlace } from './problems.ts';
import { isRecord } from '../collections.ts';

/** Once a reply's warnings pass 4,096 characters, the API server cuts each short and drops the rest. */
const MOST_WARNINGS = 10;

function textsOf({ data = {}, binaryData = {} }: ConfigMap): Map<string, string> {
  const decoded = Object.entries(binaryData).map(
    ([key, text]) => [key, decodeText(Buffer.from(text, 'base64'))] as const,
  );
  return new Map([...decoded, ...Object.entries(data)]);
}

function isPolicy(text: string): boolean {
  const document = text.includes('queues') ? readDocument(text) : {};
  return 'data' in document && isRecord(document.data) && 'queues' in document.data;
}

/** The other keys that hold a different policy, apart from those that `old` had with the same text. */
export function unreadPolicies(configMap: ConfigMap, old: ConfigMap = {}): string[] {
  const texts = textsOf(configMap);
  const before = textsOf(old);
  const isUnread = (key: string, text: string): boolean =>
    text !== texts.get(POLICY_FILE) && text !== before.get(key) && isPolicy(text);
  return [...texts].flatMap(([key, text]) => (isUnread(key, text) ? key : []));
}

/** The warnings for a write to a ConfigMap in podgate's namespace. Throws a `Refusal` to deny it. */
export function reviewPolicyEdit(configMap: ConfigMap, old: ConfigMap | undefined, facts: ClusterFacts): string[] {
  const { name = '' } = configMap.metadata ?? {};
  if (name !== POLICY_CONFIGMAP) {
    const isMisnamed = name !== STATUS_CONFIGMAP && isPolicy(textsOf(configMap).get(POLICY_FILE) ?? '');
    return isMisnamed
      ? [`ConfigMap ${quote(name)} is not read. To put this policy in force, name it ${POLICY_CONFIGMAP}.`]
      : [];
  }
  const text = policyTextOf(configMap);
  // A first `kubectl apply` keeps the keys that it finds, so a policy under another key arrives beside the old one.
  const [unread] = unreadPolicies(configMap, old);
  if (unread !== undefined && old && textsOf(old).get(POLICY_FILE) === text) {
    throw new Refusal(
      'InvalidPolicy',
      `The key ${quote(unread)} holds a policy, but only ${POLICY_FILE} is read, and that is unchanged. ` +
        `Put the policy under that key, as with --from-file=${POLICY_FILE}=FILE.`,
    );
  }
  const written = readPolicy(text);
  const others = [...textsOf(configMap).keys()].filter((key) => key !== POLICY_FILE);
  return [
    ...(others.length > 0 ? [`only the key ${POLICY_FILE} is read, and not ${listOf(others, 3)}.`] : []),
    ...warningsAbout(written, facts, MOST_WARNINGS).map((warning) => withPlace(written.file, warning)),
  ];
}
