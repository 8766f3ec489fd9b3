#!/usr/bin/env node
import { EXIT } from './cli/terminal/exit.ts';
import { plain } from './cli/terminal/output.ts';
import { program } from './cli/program.ts';
import { messageOf } from './kube/errors.ts';

try {
  await program().parseAsync();
} catch (error) {
  // Only a policy's problems take a line each: in any other message, a line break may be a tenant's.
  // The build gives this file its own copy of each class, so `instanceof Refusal` would miss a command's.
  const isPolicy = error instanceof Error && 'code' in error && error.code === 'InvalidPolicy';
  const lines = isPolicy ? error.message.split('\n') : [messageOf(error)];
  process.stderr.write(`podgate: ${lines.map(plain).join('\n')}\n`);
  process.exit(EXIT.failed);
}
