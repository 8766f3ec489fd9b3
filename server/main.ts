#!/usr/bin/env node
import { plain } from '../policies/errors.ts';
import { EXIT } from './exit.ts';
import { messageOf } from './kube/errors.ts';

try {
  // The server's process loads none of the tools.
  const isServer = process.argv[2] === 'serve';
  const { program } = await (isServer ? import('./command.ts') : import('../tools/commands/program.ts'));
  await program().parseAsync();
} catch (error) {
  // Only a policy's problems take a line each: in any other message, a line break may be a tenant's.
  // The build gives each bundle its own copy of a class, so `instanceof Refusal` would miss a command's.
  const isPolicy = error instanceof Error && 'code' in error && error.code === 'InvalidPolicy';
  const lines = isPolicy ? error.message.split('\n') : [messageOf(error)];
  process.stderr.write(`podgate: ${lines.map(plain).join('\n')}\n`);
  process.exit(EXIT.failed);
}
