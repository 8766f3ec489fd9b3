import type { Logger } from 'pino';
import type { KubeClient } from '../kube/client.ts';

/** What every part of the controller is given. */
export interface Context {
  readonly client: KubeClient;
  /** The namespace that podgate is installed in. */
  readonly namespace: string;
  readonly log: Logger;
}
