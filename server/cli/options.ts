import { InvalidArgumentError, Option, type Command } from 'commander';
import { OUTPUT_FORMATS } from './output.ts';

/** An unset shell variable must not widen what a command acts on. */
export function nonEmpty(text: string): string {
  if (text !== '') return text;
  throw new InvalidArgumentError('Write a name.');
}

export function clusterCommand(parent: Command, name: string): Command {
  return parent
    .command(name)
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: as kubectl, or the cluster that it runs in)')
    .option('--context <name>', "the kubeconfig's context to use");
}

export function reportingCommand(parent: Command, name: string): Command {
  return clusterCommand(parent, name).addOption(outputOption());
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'how to print the result').choices(OUTPUT_FORMATS).default('text');
}

export function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError('Write a port from 0 to 65535.');
}
