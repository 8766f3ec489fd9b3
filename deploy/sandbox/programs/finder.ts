import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, isAbsolute, join, resolve } from 'node:path';
import { describeError } from '../errors.ts';
import type { Workspace } from '../workspace.ts';
import type { Platform, Program } from './catalog.ts';
import { unpackDebian } from './debian.ts';
import { download } from './download.ts';

interface FinderOptions {
  env?: NodeJS.ProcessEnv;
  platform?: Platform;
  progress?: (line: string) => void;
}

/** One way to get a program. `fill` makes a folder that holds it in bin/, which is then cached under `key`. */
interface Source {
  name: string;
  key: string;
  fill(folder: string): Promise<void>;
}

/** Finds a program in the user's folder, else in the cache, else on conda-forge or in Debian, else at its makers'. */
export class ProgramFinder {
  readonly #workspace: Workspace;
  readonly #env: NodeJS.ProcessEnv;
  readonly #platform: Platform;
  readonly #progress: (line: string) => void;
  readonly #cache: string;

  constructor(workspace: Workspace, { env = process.env, platform, progress }: FinderOptions = {}) {
    this.#workspace = workspace;
    this.#env = env;
    this.#platform = platform ?? { os: process.platform, arch: process.arch === 'x64' ? 'amd64' : process.arch };
    this.#progress = progress ?? ((line) => console.error(line));
    const home = env.XDG_CACHE_HOME ?? '';
    this.#cache = join(isAbsolute(home) ? home : join(homedir(), '.cache'), 'podgate');
  }

  async find(program: Program): Promise<string> {
    const { condaPackage, debianPackages, companions = [] } = program;
    const sources = [
      ...(condaPackage ? [this.#conda(condaPackage)] : []),
      ...(debianPackages ? [this.#debian(program, debianPackages)] : []),
      ...(program.release ? [this.#makers(program)] : []),
    ];
    const cached = ({ key }: Source): string => join(this.#cache, key, 'bin', program.file);
    const present = [...this.#usersOwn(program), ...sources.map(cached)].find(isExecutable);
    if (present) return present;

    const failures: string[] = [];
    for (const source of sources) {
      try {
        await this.#install(source, program);
        return cached(source);
      } catch (error) {
        failures.push(`  ${source.name}: ${describeError(error)}`);
      }
    }
    throw new Error(
      [
        `Could not get ${program.name} ${program.version}.`,
        ...failures,
        `${condaPackage ? 'Install micromamba, mamba or conda, or put' : 'Put'} ${[program.name, ...companions].join(', ')} in a folder and name that folder in PODGATE_TOOLS.`,
      ].join('\n'),
    );
  }

  #usersOwn({ name }: Program): string[] {
    const folder = this.#env.PODGATE_TOOLS;
    if (!folder) return [];
    if (!existsSync(folder)) throw new Error(`PODGATE_TOOLS names ${folder}, which does not exist.`);
    return [resolve(folder, name), resolve(folder, 'bin', name)];
  }

  /** The folder enters the cache in one rename, so an interrupted or concurrent run never leaves half a program. */
  async #install(source: Source, { file }: Program): Promise<void> {
    await mkdir(this.#cache, { recursive: true });
    const staging = await mkdtemp(join(this.#cache, 'partial-'));
    const discard = (): Promise<void> => rm(staging, { recursive: true, force: true, maxRetries: 3 });
    this.#workspace.onClose(discard);
    const filled = join(staging, source.key);
    const home = join(this.#cache, source.key);
    const holdsProgram = (folder: string): boolean => isExecutable(join(folder, 'bin', file));
    try {
      await source.fill(filled);
      if (!holdsProgram(filled)) throw new Error(`what it gave has no ${file}`);
      if (existsSync(home) && !holdsProgram(home)) await rm(home, { recursive: true, force: true });
      await rename(filled, home).catch((error: unknown) => {
        if (!holdsProgram(home)) throw error;
      });
    } finally {
      await discard();
    }
  }

  #conda(condaPackage: string): Source {
    return {
      name: 'conda-forge',
      key: `conda-${condaPackage.replace('=', '-')}`,
      fill: async (folder) => {
        const path = (this.#env.PATH ?? '').split(delimiter).filter(Boolean);
        // A shell function often stands in for these programs, and then only a variable says where they are.
        const client = ['micromamba', 'mamba', 'conda']
          .flatMap((name) => path.map((entry) => resolve(entry, name)))
          .concat(this.#env.MAMBA_EXE ?? [], this.#env.CONDA_EXE ?? [])
          .find(isExecutable);
        if (!client) throw new Error('none of micromamba, mamba and conda is on PATH');
        this.#progress(
          `Installing ${condaPackage} from conda-forge with ${basename(client)}, once, into ${this.#cache}`,
        );
        const args = ['create', '--yes', '--prefix', folder, '--override-channels', '--channel', 'conda-forge'];
        let seconds = 0;
        const ticker = setInterval(() => this.#progress(`  still installing, ${(seconds += 10)} s`), 10_000);
        await this.#workspace
          .run(client, [...args, condaPackage], { env: this.#env })
          .finally(() => clearInterval(ticker));
      },
    };
  }

  #debian({ file, companions = [] }: Program, packages: string[]): Source {
    return {
      name: 'apt',
      key: `debian-${file}`,
      fill: (folder) => {
        this.#progress(`Fetching ${file} with apt-get, once, into ${this.#cache}`);
        return unpackDebian(packages, [file, ...companions], join(folder, 'bin'), this.#workspace);
      },
    };
  }

  #makers(program: Program): Source {
    const { os, arch } = this.#platform;
    const mirror = this.#env.PODGATE_MIRROR?.replace(/\/+$/, '');
    const via = (url: string): string => (mirror ? `${mirror}/${url.replace('https://', '')}` : url);
    return {
      name: 'release download',
      key: `${program.file}-${program.version}-${os}-${arch}`,
      fill: async (folder) => {
        const release = program.release?.(this.#platform);
        if (!release) throw new Error(`its makers publish no build for ${os}/${arch}`);
        const mirrored = { ...release, url: via(release.url), checksums: via(release.checksums) };
        this.#progress(`Downloading ${mirrored.url}, once, into ${this.#cache}`);
        await download(mirrored, join(folder, 'bin', program.file), this.#workspace, this.#progress);
      },
    };
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
