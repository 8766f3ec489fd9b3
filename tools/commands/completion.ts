import type { Argument, Command, Option } from 'commander';
import { printText } from './terminal/output.ts';

// A shell's script knows no command. At each Tab it passes the words so far to `podgate completion SHELL -- WORD...`,
// which answers with a line that says "files" or "words", and then a word and its description on each line.

const SCRIPTS = {
  bash: `# Add to ~/.bashrc: eval "$(podgate completion bash)"
_podgate() {
  local kind word rest
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word rest; do COMPREPLY+=("$word"); done
  } < <(podgate completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  [[ $kind == files ]] || compopt +o default 2>/dev/null
  return 0
}
complete -o default -F _podgate podgate
`,
  zsh: `#compdef podgate
# Add to ~/.zshrc, after compinit: eval "$(podgate completion zsh)"
_podgate() {
  local -a lines found
  lines=("\${(@f)$(podgate completion zsh -- "\${(@)words[2,CURRENT]}" 2>/dev/null)}")
  found=("\${(@)\${(@)lines[2,-1]}/$'\\t'/:}")
  compset -P 1 '--*='
  if [[ $lines[1] == files ]]; then _files; else _describe podgate found; fi
}
if [[ $funcstack[1] == _podgate ]]; then _podgate "$@"; else compdef _podgate podgate; fi
`,
  fish: `# Add to ~/.config/fish/config.fish: podgate completion fish | source
function __podgate
    set -l current (commandline -ct)
    set -l lines (podgate completion fish -- (commandline -opc)[2..] "$current" 2>/dev/null)
    if test "$lines[1]" = files
        __fish_complete_path "$current"
    else
        set -l flag (string match -r -- '^--[^=]+=' "$current")
        string join \\n -- "$flag"$lines[2..]
    end
end
complete -c podgate -f -a '(__podgate)'
`,
};

export type Shell = keyof typeof SCRIPTS;

export interface Completion {
  /** Whether the shell should offer the names of files. */
  readonly files: boolean;
  readonly words: (readonly [word: string, description: string])[];
}

/** Where the finished words of a command line leave off. */
interface Position {
  command: Command;
  /** The flag whose value comes next. */
  flag: Option | undefined;
  operands: number;
}

const flagOf = ({ options }: Command, word: string): Option | undefined =>
  options.find(({ long, short }) => word === long || word === short);

function positionAfter(root: Command, words: readonly string[]): Position {
  const at: Position = { command: root, flag: undefined, operands: 0 };
  for (const word of words) {
    const child = at.command.commands.find((command) => command.name() === word);
    // bash makes three words of --flag=value.
    if (at.flag) at.flag = word === '=' ? at.flag : undefined;
    else if (child) at.command = child;
    else if (/^-./.test(word)) at.flag = flagOf(at.command, word)?.required ? flagOf(at.command, word) : undefined;
    else if (word !== 'help' || at.command.commands.length === 0) at.operands++;
  }
  return at;
}

function valuesOf(taker: Option | Argument | undefined): Completion {
  const placeholder = taker && ('flags' in taker ? taker.flags : `<${taker.name()}>`);
  return {
    files: /<(file|folder)>/.test(placeholder ?? ''),
    words: (taker?.argChoices ?? []).map((choice) => [choice, '']),
  };
}

function offersAt({ command, flag, operands }: Position, typed: string): Completion {
  if (flag) return valuesOf(flag);
  const help = command.createHelp();
  if (typed.startsWith('-'))
    return { files: false, words: help.visibleOptions(command).map((one) => [one.long ?? one.flags, one.description]) };
  const children = operands === 0 ? help.visibleCommands(command) : [];
  if (children.length > 0) return { files: false, words: children.map((one) => [one.name(), one.description()]) };
  const takers = command.registeredArguments;
  return valuesOf(takers[operands] ?? takers.find(({ variadic }) => variadic));
}

/** What the last of `words` could become. It may be empty. */
export function complete(root: Command, words: readonly string[]): Completion {
  const last = words.at(-1) ?? '';
  const [, flag, value = last === '=' ? '' : last] = /^(--[^=]+)=(.*)/.exec(last) ?? [];
  const offers = offersAt(positionAfter(root, [...words.slice(0, -1), ...(flag ? [flag] : [])]), value);
  return { ...offers, words: offers.words.filter(([word]) => word.startsWith(value)) };
}

function answerOf({ files, words }: Completion): string {
  const lines = words.map(([word, description]) => (description ? `${word}\t${description}` : word));
  return `${[files ? 'files' : 'words', ...lines].join('\n')}\n`;
}

export function completion(root: Command, shell: Shell, words: readonly string[]): void {
  printText(words.length === 0 ? SCRIPTS[shell] : answerOf(complete(root, words)));
}
