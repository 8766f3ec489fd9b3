import { readFile } from 'node:fs/promises';
import type { Workspace } from './workspace.ts';

/** The part of an audit.k8s.io/v1 Event that tests read. */
interface AuditedRequest {
  auditID: string;
  verb: string;
  requestURI: string;
  user: { username: string };
  objectRef?: { resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus?: { code: number };
}

/** The API server flags that record every request by a ServiceAccount. In the sandbox, only podgate has one. */
export function auditFlags(workspace: Workspace): string[] {
  const policy = {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [{ level: 'Metadata', userGroups: ['system:serviceaccounts'] }],
  };
  return [
    `--audit-policy-file=${workspace.write('audit-policy.json', JSON.stringify(policy))}`,
    `--audit-log-path=${workspace.path('audit.log')}`,
    // In megabytes. A rotation would hide requests from `readAudit`.
    '--audit-log-maxsize=100000',
  ];
}

/** One entry a request, oldest first. The log itself has two for a watch: its start and its end. */
export async function readAudit(workspace: Workspace): Promise<AuditedRequest[]> {
  const parse: (line: string) => AuditedRequest = JSON.parse;
  const wholeLines = (await readFile(workspace.path('audit.log'), 'utf8')).split('\n').slice(0, -1);
  const requests = wholeLines.map((line) => parse(line));
  return [...new Map(requests.map((request) => [request.auditID, request])).values()];
}
