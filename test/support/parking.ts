import { resourcePath } from '../../server/kube/paths.ts';

export const PARKED = 'podgate.dev/parked';
export const jobsIn = (team, name?) => resourcePath('batch/v1/jobs', { namespace: team.name, name });
export const isParked = ({ metadata, spec }) =>
  PARKED in (metadata.annotations ?? {}) && (spec.suspend ?? spec.runPolicy?.suspend);
export const parkedIn = async ({ client }, team) => (await client.list(jobsIn(team))).filter(isParked);
