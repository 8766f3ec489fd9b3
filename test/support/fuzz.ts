import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { parse } from 'yaml';
import { readDockerfile } from '../../deploy/image/dockerfile.ts';
import { readDocument } from '../../policies/config/document.ts';
import { warningsAbout } from '../../policies/config/doubts.ts';
import { readPolicy } from '../../policies/config/parse.ts';
import { orRefusal, Refusal } from '../../policies/errors.ts';
import { sheetOf } from '../../tools/simulate/trace/sheet.ts';
import { traceOf } from '../../tools/simulate/trace/trace.ts';

// Properties of the readers that parse text by hand. Each calls `count` with what became of an input.

const read = (path) => readFileSync(path, 'utf8');

/** One of some good texts, with a few cuts, copies of its own parts, and insertions of `pieces`. */
function mutated(texts, pieces) {
  const inserted = fc.oneof(
    { weight: 4, arbitrary: fc.string({ unit: fc.constantFrom(...pieces), maxLength: 3 }) },
    fc.string({ unit: 'binary', maxLength: 2 }),
    fc.tuple(fc.nat(), fc.nat(40)),
  );
  const edits = fc.array(fc.tuple(fc.noBias(fc.nat()), fc.nat(6), inserted), { minLength: 1, maxLength: 4 });
  return fc.tuple(fc.constantFrom(...texts), edits).map(([good, all]) =>
    all.reduce((text, [place, cut, piece]) => {
      const at = place % (text.length + 1);
      const added = typeof piece === 'string' ? piece : text.substr(piece[0] % (text.length + 1), piece[1]);
      return text.slice(0, at) + added + text.slice(at + cut);
    }, good),
  );
}

const POLICIES = [
  read('deploy/examples/policies/gpu-research.yaml'),
  /```yaml\n([^]*?)```/.exec(read('docs/planning.md'))[1],
  'version: 1\nwindows: { n: { schedule: "0 20 * * 1-5", timeZone: UTC, for: 1h, nodes: { a: b } } }\nqueues:\n  a: &a { namespaces: [x] }\n  b: { <<: *a }\n',
];
const YAML = [
  ...'[]{},:?-#|>"\'\\%!\t\n\r\0 a1*/',
  ': ',
  '- ',
  '\n  ',
  '&a ',
  '*a ',
  '<<: ',
  '\n---\n',
  '!!set ',
  '__proto__',
  '\ufeff',
  '\u00a0',
];

/** podgate reads every scalar as text, and the library does so under this schema. */
const asText = (text) => parse(text, { schema: 'failsafe', merge: true, logLevel: 'silent' });

const policies = (count) =>
  fc.property(mutated(POLICIES, YAML), (text) => {
    const lines = text.split(/\r\n?|\n/).length;
    const result = orRefusal(() => readPolicy(text));
    count(result instanceof Refusal ? 'refused' : 'read');
    for (const { line } of result instanceof Refusal ? result.problems : warningsAbout(result, { now: 1.9e12 }))
      assert(line >= 1 && line <= lines);
    const isPlain = /^[ -~\n]*$/.test(text) && !/!|---/.test(text);
    if (result instanceof Refusal || !isPlain) return;
    const names = (data) => Object.keys(data.queues || {}).sort();
    assert.deepEqual(names(readDocument(text).data), names(asText(text)));
  });

const TRACES = [
  'queue,submit,duration,size,priority,limit,user,cpu,memory\na,10,1200.5,2,-1,1h,ada,0.5,1Gi\nb,"1,200.5",0:20:00,1,0,,bo,500m,2G\n',
  'Queue;Submit;Duration;cpu\na;31.01.2030 14:05;1.200,5;0,5\nb;Jan 31, 2030 2:05 PM +01:00;2-01:30:00;1\n',
  'JobID|Partition|Submit|Elapsed|Timelimit|NNodes|ReqMem|AllocTRES|User\n7|a|2030-01-31T14:05:00|1-00:10:00|UNLIMITED|2|100Mc|cpu=8,mem=4G,node=2,gres/gpu=4|ada\n7.batch||2030-01-31T14:05:00|00:10:00||1||cpu=4|\n',
];
const CSV = [...',;|\t"\n\r .-+:/=eE0199KMG\'', '9'.repeat(20), 'Total', 'None', 'node=0', 'constructor'];

const traces = (count) =>
  fc.property(mutated(TRACES, CSV), (text) => {
    const result = orRefusal(() => traceOf(sheetOf(text), {}));
    count(result instanceof Refusal ? 'refused' : 'read');
    for (const job of result.jobs ?? []) {
      const { submit, duration, size, priority, limit = 1, requests } = job;
      assert([submit, duration, size, priority, limit].every(Number.isSafeInteger));
      assert(duration >= 0 && size >= 1 && limit >= 1 && [...requests.values()].every((amount) => amount > 0n));
    }
  });

const DOCKER = [...'[]",\\#$= \t\n\r./-', '\\\n', '<<EOF', '--from=', 'FROM ', 'COPY ', 'RUN ', 'WORKDIR ', ' AS '];

const dockerfiles = (count) =>
  fc.property(mutated([read('deploy/Dockerfile')], DOCKER), (text) => {
    let stages;
    try {
      ({ stages } = readDockerfile(text));
    } catch (error) {
      assert.match(error.message, /^The (build without an engine cannot carry out|Dockerfile has no FROM)/);
      return count('refused');
    }
    count('read');
    for (const [index, { workdir, user = '0', steps }] of stages.entries()) {
      // An engine would expand a variable, join a continued line, and read a list or a here-document.
      assert.match(`${workdir} ${user}`, /^\/[^$\s]* [^$\s]+$/);
      for (const { command = '', stage } of steps) {
        assert.doesNotMatch(command, /\\\s*$|^\s*\[|<</);
        if (stage) assert(stages.slice(0, index).some(({ name }) => name === stage));
      }
    }
  });

export const readers = { policies, traces, dockerfiles };

/** Returns how many inputs were read, and how many refused. */
export function fuzz(name, options) {
  const seen = { read: 0, refused: 0 };
  fc.assert(
    readers[name]((outcome) => void seen[outcome]++),
    options,
  );
  return seen;
}
