#!/usr/bin/env node
import { program } from './cli/program.ts';
import { messageOf } from './kube/errors.ts';

try {
  await program().parseAsync();
} catch (error) {
  process.stderr.write(`podgate: ${messageOf(error)}\n`);
  process.exit(1);
}
