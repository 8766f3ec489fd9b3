import { at } from './fields.ts';
import { ofJobs } from './job.ts';
import type { Kind } from './kind.ts';
import { podTemplatesIn, templateAt } from './templates.ts';

export const cronJob: Kind = {
  name: 'CronJob',
  group: 'batch',
  resource: 'cronjobs',
  shortName: 'cj',
  runs: 'onSchedule',
  templates(workload) {
    const job = at(workload.spec, 'jobTemplate');
    return [...podTemplatesIn(workload), ...(job ? [templateAt('/spec/jobTemplate', job, 'jobs')] : [])];
  },
  jobSpecs: ({ spec }) => [at(spec, 'jobTemplate', 'spec')],
  gangs: ({ spec }) => [{ members: [ofJobs('/spec/jobTemplate/spec', at(spec, 'jobTemplate', 'spec'))] }],
};
