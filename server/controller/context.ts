import type { Logger } from 'pino';
import type { KubeClient } from '../kube/client.ts';
import type { Engine } from '../../policies/engine/engine.ts';
import type { Input } from '../../policies/engine/input.ts';
import type { View } from '../../policies/engine/view.ts';

/** What every part of the controller is given. */
export interface Context {
  readonly client: KubeClient;
  /** The namespace that podgate is installed in. */
  readonly namespace: string;
  readonly log: Logger;
}

/** The engine, as the parts of the controller reach it. */
export interface EngineFeed {
  view(): View;
  /** Gives it an input, and has it take a step soon. */
  tell(input: Input): void;
  /** The same, but with a step only if a node or what it holds has changed. Most inputs about them are heartbeats. */
  tellOfNodes(input: Input): void;
  /** Asks for a step. */
  wake(): void;
}

export function feedOf(engine: Engine, now: () => number, wake: () => void): EngineFeed {
  return {
    view: () => engine.view(),
    tell(input) {
      engine.apply(input, now());
      wake();
    },
    tellOfNodes(input) {
      const before = engine.view().nodesVersion;
      engine.apply(input, now());
      if (engine.view().nodesVersion !== before) wake();
    },
    wake,
  };
}
