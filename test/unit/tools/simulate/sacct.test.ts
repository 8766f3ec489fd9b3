import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { formatQuantity } from '../../../../policies/pods/quantity.ts';
import { parseColumns } from '../../../../tools/simulate/trace/columns.ts';
import { sheetOf } from '../../../../tools/simulate/trace/sheet.ts';
import { traceOf } from '../../../../tools/simulate/trace/trace.ts';

const AT = '2030-01-07T09:00:00';
const BY_HAND = 'queue=Account,submit=Submit,duration=Elapsed';

function read(lines, flag) {
  const columns = flag && parseColumns(flag);
  const { jobs, notes } = traceOf(sheetOf(lines.join('\n'), columns), { columns });
  const spelled = ({ requests }) =>
    Object.fromEntries([...requests].map(([name, amount]) => [name, formatQuantity(amount, name)]));
  return { jobs: jobs.map((job) => ({ ...job, ...spelled(job) })), notes: notes.join('\n') };
}
/** One job with these further columns. */
const one = (headings, cells, flag) =>
  read([`JobID|Account|Submit|Elapsed|${headings}`, `1|a|${AT}|01:00:00|${cells}`], flag);

test("the manual's example is read as it says", () => {
  const [, dump] = /```text\n(JobID[^`]*)/.exec(readFileSync('docs/simulate.md', 'utf8'));
  expect(read([dump]).jobs).toMatchObject([
    { queue: 'vision', user: 'ada', size: 2, cpu: '8', memory: '64Gi', 'nvidia.com/gpu': '4', limit: 14_400_000 },
    { queue: 'speech', row: 4, size: 1, memory: '1000Mi', duration: 1_200_000 },
  ]);
});

test.each([undefined, BY_HAND])('each job of a dump with steps counts once, with --columns %s', (flag) => {
  const ids = ['7', '7.batch', '7.extern', '7.0', '8_1', '8_1.batch', '8_2', '9+0', '9+0.0', '9+1', '6.3'];
  const { jobs, notes } = read(['JobID|Account|Submit|Elapsed|', ...ids.map((id) => `${id}|a|${AT}|00:01:00|`)], flag);
  expect(jobs.map(({ row }) => ids[row - 2])).toEqual(['7', '8_1', '8_2', '9+0', '9+1']);
  expect(notes).toMatch(/job steps.*: 6\./);
});

test('a step that a spreadsheet has saved under the id of its job is still a step', () => {
  const rows = [`7;a;ada;${AT};00:02:00`, `7;a;;${AT};00:01:00`, `7,1;a;;${AT};00:01:00`];
  expect(read(['JobID;Account;User;Submit;Elapsed', ...rows]).jobs).toMatchObject([{ row: 2, duration: 120_000 }]);
});

test.each([
  ['1000M', '1000Mi', '500Mi'],
  ['1000', '1000Mi', '500Mi'],
  ['2048K', '2Mi', '1Mi'],
  ['1.50G', '1536Mi', '768Mi'],
  ['2T', '2Ti', '1Ti'],
  ['100Mc', '800Mi', '400Mi'],
  ['4Gn', '8Gi', '4Gi'],
  ['0?', undefined, undefined],
])('ReqMem %s on 8 CPUs and 2 nodes means what Slurm means', (cell, whole, each) => {
  const job = (flag) => one('ReqMem|AllocCPUS|NNodes', `${cell}|8|2`, flag).jobs[0];
  const lone = job(`${BY_HAND},memory=ReqMem`);
  expect([lone.size, lone.memory, lone.cpu]).toEqual([1, whole, undefined]);
  for (const flag of [undefined, `${BY_HAND},memory=ReqMem,cpu=AllocCPUS,size=NNodes`]) {
    const { size, memory, cpu } = job(flag);
    expect([size, memory, cpu]).toEqual([2, each, '4']);
  }
});

test('jobs with one ReqMem and other CPUs get other memory', () => {
  const rows = [1, 4].map((cpus) => `${cpus}|a|${AT}|00:01:00|100Mc|${cpus}`);
  const { jobs } = read(['JobID|Account|Submit|Elapsed|ReqMem|NCPUS', ...rows], `${BY_HAND},memory=ReqMem`);
  expect(jobs.map(({ memory }) => memory)).toEqual(['100Mi', '400Mi']);
});

test.each([
  ['gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G,node=2', '2'],
  ['gres/gpu:a100=2,gres/gpu:l4=1,node=1', '3'],
  ['billing=4,cpu=4,node=1', undefined],
])('the GPUs of %s count once', (tres, gpus) => {
  expect(one('ReqTRES', tres).jobs[0]['nvidia.com/gpu']).toBe(gpus);
  const [job] = one('AllocTRES', tres, 'amd.com/gpu=AllocTRES').jobs;
  expect([job['amd.com/gpu'], job['nvidia.com/gpu']]).toEqual([gpus, undefined]);
});

test.each([
  ['Timelimit', '2-00:00:00', { limit: 172_800_000 }],
  ['Timelimit', '30:00', { limit: 1_800_000 }],
  ['Timelimit', 'Partition_Limit', { limit: undefined }],
  ['TimelimitRaw', '90', { limit: 5_400_000 }],
  ['NNodes', '2K', { size: 2048 }],
  ['Priority', '4294901759', { priority: 0 }],
])('%s %s is read as Slurm writes it', (heading, cell, job) => {
  expect(one(heading, cell).jobs).toMatchObject([job]);
});

test('jobs that never started are left out, and one that ended at once is not', () => {
  const rows = ['1|PENDING|Unknown', '2_[1-9%2]|PENDING|Unknown', `3|CANCELLED by 5|${AT}`, `4|FAILED|${AT}`];
  const { jobs, notes } = read([
    'JobID|State|Start|Partition|Submit|Elapsed',
    ...rows.map((row) => `${row}|a|${AT}|00:00:00`),
  ]);
  expect(jobs.map(({ row }) => row)).toEqual([5]);
  expect(notes).toMatch(/never started.*: 3\./);
});

test('dumps that overlap can be joined, and each run of a requeued job counts', () => {
  const header = 'JobID|Partition|Submit|Elapsed|State';
  const { jobs, notes } = read([
    ...[header, `1|a|${AT}|00:01:00|RUNNING`],
    ...[header, `1|a|${AT}|00:02:00|REQUEUED`, '1|a|2030-01-07T10:00:00|00:03:00|RUNNING'],
  ]);
  expect(jobs.map(({ duration }) => duration)).toEqual([120_000, 180_000]);
  expect(notes).toMatch(/same job and submit time: 1\.\n.*requeued.*: 1\.\n.*still ran.*: 1\./);
});

test('a last line with no amount is not called a row of totals', () => {
  expect(() => one('NCPUS', '1\n```')).toThrow(/row 3, column "Account": the cell is empty/);
});

test('what a dump cannot tell is noted', () => {
  expect(one('ReqMem', '4Gn').notes).toContain('Add NNodes');
  expect(one('ReqMem', '0n').notes).toContain('A ReqMem of 0');
  expect(read(['Account|Submit|Elapsed', `a|${AT}|00:01:00`]).notes).toContain('no JobID column');
});

test.each([
  [() => one('ReqMem', '100Mc'), /row 2, column "ReqMem": .* Add AllocCPUS/],
  [() => one('MaxRSS', '', 'memory=MaxRSS'), /for steps, not for jobs/],
  [() => one('AllocTRES', 'billing=1+,cp+'), /row 2, column "AllocTRES": .* --parsable2/],
  [() => one('JobName|NCPUS|', '1|2|4|'), /row 2 has a bar or a quote/],
  [() => one('JobName', `"x\n2|a|${AT}|01:00:00|y"`), /row 2 has a bar or a quote/],
  [() => read(['JobName|Account|Submit|Elapsed', `batch|a|${AT}|00:01:00`]), /row 2 looks like a job step/],
  [() => read(['JobID    Partition    Elapsed', '-------- ------------ -------']), /--parsable2/],
])('a dump that would be misread is refused with a remedy (%#)', (attempt, message) => {
  expect(attempt).toThrow(message);
});

test("another scheduler's ids and units keep their meaning", () => {
  const { jobs } = read(['job_id,queue,submit,duration,memory', '7.0,a,0,0,1000M', '7.1,a,0,5,1000M']);
  expect(jobs.map(({ memory }) => memory)).toEqual(['1G', '1G']);
});
