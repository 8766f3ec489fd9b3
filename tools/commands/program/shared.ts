import { Option, type Command } from 'commander';
import { clusterCommand } from '../../../server/command.ts';
import { OUTPUT_FORMATS } from '../terminal/output.ts';

export const POLICY_FILE = 'a policy or its ConfigMap, or - for standard input';
export const DRY_RUN = 'show what would happen, and change nothing';
export const PODS_NAMESPACE = "the pods' namespace (default: the context's for named pods, else all)";
export const HOME = 'where podgate is installed (default: where its webhooks point, or podgate-system)';

export const outputOption = (): Option =>
  new Option('-o, --output <format>', 'how to print the result').choices(OUTPUT_FORMATS).default('text');

export const reportingCommand = (parent: Command, name: string): Command =>
  clusterCommand(parent, name).addOption(outputOption());

export const NODE = "a node's name, or a label selector as in example.com/rack=r7";
