import { logsOf, type Advice } from './finding.ts';

export const BLOCKED: Advice = {
  cause: "A firewall, an overlay network or a NetworkPolicy keeps the API server from the replicas' port.",
  remedy:
    'On private GKE set the value port=10250. On EKS with an overlay network set hostNetwork=true. ' +
    'With networkPolicy.enabled, add the API server to networkPolicy.webhookFrom.',
};

/** The API server passes on Go's error as text. The first pattern that matches decides. */
const CAUSES: [RegExp, Advice][] = [
  [/no endpoints available/, { cause: 'No replica is ready.', remedy: 'Mend the replicas.' }],
  [
    /service "podgate" not found/,
    { cause: 'Service podgate is missing.', remedy: 'Run helm upgrade to bring it back.' },
  ],
  [
    /x509:|tls:|root certificates/,
    {
      cause: 'The API server does not trust the certificate, or another program answers on the port.',
      remedy: 'Mend the certificates. If they are well, set the value port to one that is free on the nodes.',
    },
  ],
  [
    /Address is not allowed/,
    {
      cause: 'The API server of EKS cannot reach pods on an overlay network.',
      remedy: 'Set the value hostNetwork=true.',
    },
  ],
  [
    /No agent available/,
    {
      cause: "The API server's tunnel to the nodes is down.",
      remedy: 'Mend the konnectivity-agent pods in kube-system.',
    },
  ],
  [/deadline exceeded|timeout|no route to host|unreachable/i, BLOCKED],
  [
    /connection refused|connection reset|broken pipe|EOF|no such host/,
    {
      cause: 'Nothing takes reviews where the Service points.',
      remedy: 'Mend the replicas. For a podgate outside the cluster, correct service.externalName and service.port.',
    },
  ],
];

/** What probably made the API server's call to a webhook fail with this error. */
export function adviceOnCall(error: string, home: string): Advice {
  // Every call's URL ends in ?timeout=10s.
  const text = error.replace(/"https:[^"]*"/, '');
  const known = CAUSES.find(([pattern]) => pattern.test(text))?.[1];
  return (
    known ?? { cause: 'A replica, or a proxy before it, answered with an error.', remedy: `Read ${logsOf(home)}.` }
  );
}
