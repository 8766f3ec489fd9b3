import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageRoot } from '../sandbox/package-root.ts';

// deploy/Dockerfile is the one list of what the image holds. Only the forms that it uses are read, and any other is
// refused, so that the two builds cannot drift apart unseen.

export type Step =
  | { kind: 'run'; command: string }
  /** From the repository, or from an earlier stage. */
  | { kind: 'copy'; stage: string | undefined; sources: string[]; target: string };

export interface Stage {
  name: string;
  nodeVersion: string;
  workdir: string;
  steps: Step[];
  user?: string;
  /** Each as `NAME=value`. They reach the image's process and no `RUN`, so none may follow them. */
  environment: string[];
  entrypoint: string[];
  command: string[];
}

export interface Dockerfile {
  stages: Stage[];
  /** The last stage. */
  image: Stage;
}

const FROM = /^FROM (?:--platform=\$BUILDPLATFORM )?node:(\d+\.\d+\.\d+)-slim(?: AS (\w+))?$/;
const COPY = /^(?:--from=(\w+) )?((?:[\w./][\w./-]* )+)([\w./-]+)$/;

const unreadable = (line: string): Error => new Error(`The build without an engine cannot carry out "${line}".`);

/** What may follow each instruction. An engine would expand a variable, and read flags, a here-document or a further line. */
const WORDS = /^\[("[^"\\\p{Cc}]*"(, ?"[^"\\\p{Cc}]*")*)?\]$/u;
const FORMS = new Map([
  ['WORKDIR', /^\/[\w./-]*$/],
  ['USER', /^\w+(:\w+)?$/],
  ['ENV', /^\w+=\w+$/],
  ['ENTRYPOINT', WORDS],
  ['CMD', WORDS],
  ['RUN', /^(?!\s*(--|\[)|.*<<|.*\\\s*$)/],
  ['COPY', COPY],
]);

const wordsIn = (list: string): string[] => list.split('"').filter((_, index) => index % 2 === 1);

function addTo(stage: Stage, line: string, earlier: readonly Stage[]): void {
  const [, instruction = '', text = ''] = /^(\w+) (.+)$/.exec(line) ?? [];
  if (!FORMS.get(instruction)?.test(text)) throw unreadable(line);
  const [, from, sources = '', target = ''] = COPY.exec(text) ?? [];
  if (instruction === 'WORKDIR' && stage.steps.length === 0) stage.workdir = text;
  else if (instruction === 'USER') stage.user = text;
  else if (instruction === 'ENV') stage.environment.push(text);
  else if (instruction === 'ENTRYPOINT') stage.entrypoint = wordsIn(text);
  else if (instruction === 'CMD') stage.command = wordsIn(text);
  else if (instruction === 'RUN' && stage.environment.length === 0) stage.steps.push({ kind: 'run', command: text });
  else if (instruction === 'COPY' && (!from || earlier.some(({ name }) => name === from)))
    stage.steps.push({ kind: 'copy', stage: from, sources: sources.trim().split(' '), target });
  else throw unreadable(line);
}

export function readDockerfile(text = readFileSync(join(packageRoot, 'deploy', 'Dockerfile'), 'utf8')): Dockerfile {
  const stages: Stage[] = [];
  for (const line of text.split(/\r?\n/).filter((line) => !/^\s*(#|$)/.test(line))) {
    const [, nodeVersion, name = `stage-${stages.length}`] = FROM.exec(line) ?? [];
    const current = stages.at(-1);
    if (nodeVersion)
      stages.push({ name, nodeVersion, workdir: '/', steps: [], environment: [], entrypoint: [], command: [] });
    else if (current) addTo(current, line, stages.slice(0, -1));
    else throw unreadable(line);
  }
  const image = stages.at(-1);
  if (!image) throw new Error('The Dockerfile has no FROM.');
  return { stages, image };
}
