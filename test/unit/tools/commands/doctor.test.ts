import { expect, test } from 'vitest';
import { adviceOnCall } from '../../../../tools/doctor/unreachable.ts';

test.each([
  ['context deadline exceeded', 'port=10250'],
  ['dial tcp 127.0.0.1:9443: i/o timeout', 'port=10250'],
  ['Address is not allowed', 'Set the value hostNetwork=true'],
  ['No agent available', 'konnectivity-agent'],
  ['no endpoints available for service "podgate"', 'Mend the replicas'],
  ['service "podgate" not found', 'helm upgrade'],
  ['tls: failed to verify certificate: x509: certificate signed by unknown authority', 'Mend the certificates'],
  ['EOF', 'service.externalName'],
  ['the server rejected our request for an unknown reason', 'kubectl --namespace gate logs'],
])('a call that fails with "%s" is mended by "%s"', (error, remedy) => {
  const failure = `failed to call webhook: Post "https://podgate.gate.svc:443/mutate/pods?timeout=10s": ${error}`;
  expect(adviceOnCall(failure, 'gate').remedy).toContain(remedy);
});
