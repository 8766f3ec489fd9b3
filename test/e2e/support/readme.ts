import { readFileSync } from 'node:fs';
import { registry } from '../node/images.ts';

const page = readFileSync('README.md', 'utf8');

function blockUnder(heading: string, language: string) {
  const section = page.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  const block = section?.split(`\`\`\`${language}\n`)[1]?.split('```')[0];
  if (!block) throw new Error(`The README has no ${language} block under "${heading}".`);
  return block;
}

const commandsUnder = (heading: string) => blockUnder(heading, 'sh').replaceAll('\\\n', '').trim().split('\n');

/** The README's own text, so that the tests fail when it stops being true. */
export const readme = {
  // `make image` and the node's import stand for building and pushing.
  install: commandsUnder('Install on a cluster')
    .filter((command) => !command.startsWith('docker '))
    .map((command) => command.replaceAll('REGISTRY', registry)),
  policy: blockUnder('Queue some pods', 'yaml'),
  // A watch would never end.
  submit: commandsUnder('Queue some pods').map((command) => command.replace(' --watch', '')),
};
