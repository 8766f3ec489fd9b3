#!/usr/bin/env node
import { Refusal } from '../policies/errors.ts';
import { EXIT } from './cli/exit.ts';
import { plain } from './cli/output.ts';
import { program } from './cli/program.ts';
import { messageOf } from './kube/errors.ts';

try {
  await program().parseAsync();
} catch (error) {
  // Only a policy's problems take a line each: in any other message, a line break may be a tenant's.
  const lines =
    error instanceof Refusal && error.code === 'InvalidPolicy' ? error.message.split('\n') : [messageOf(error)];
  process.stderr.write(`podgate: ${lines.map(plain).join('\n')}\n`);
  process.exit(EXIT.failed);
}
