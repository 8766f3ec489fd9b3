#!/usr/bin/env node
import { EXIT } from './cli/exit.ts';
import { plain } from './cli/output.ts';
import { program } from './cli/program.ts';
import { messageOf } from './kube/errors.ts';

try {
  await program().parseAsync();
} catch (error) {
  process.stderr.write(`podgate: ${plain(messageOf(error))}\n`);
  process.exit(EXIT.failed);
}
