import { pino } from 'pino';
import type { Pod } from '../../policies/kubernetes.ts';
import { hasCode } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import type { ControlPlane } from './control-plane.ts';
import { podPath, setPhase } from './pods.ts';

export interface KubeletOptions {
  name?: string;
  labels?: Record<string, string>;
  capacity?: Record<string, string>;
  /** How long a pod runs if its command has no `sleep N`. Default 10. With Infinity, the caller ends pods. */
  defaultSeconds?: number;
}

const roomy = { cpu: '1000', memory: '4Ti', 'ephemeral-storage': '100Ti', pods: '10000', 'nvidia.com/gpu': '64' };
const longestTimerMs = 2 ** 31 - 1;

/**
 * Registers a Node and writes the status that a kubelet would for the pods bound to it. It runs no container:
 * it reads `sleep N` and `exit N` from the command. A pod with restartPolicy Always runs until it is deleted.
 */
export async function startKubelet({ client, workspace }: ControlPlane, options: KubeletOptions = {}): Promise<void> {
  const { name = 'sandbox', defaultSeconds = 10 } = options;
  const capacity = { ...roomy, ...options.capacity };
  await client.create(resourcePath('v1/nodes'), {
    metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...options.labels } },
    status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
  });

  const log = pino(pino.destination({ dest: workspace.path('kubelet.log'), sync: true }));
  /** Each pod's next step, by UID. The change that a step makes comes back by watch and plans the one after. */
  const timers = new Map<string, NodeJS.Timeout>();
  const cancel = (uid: string): void => {
    clearTimeout(timers.get(uid));
    timers.delete(uid);
  };
  const plan = (uid: string, afterMs: number, step: () => Promise<unknown>): void => {
    const timer = setTimeout(() => {
      step().catch((error: unknown) => {
        if (hasCode(error, 404) || timers.get(uid) !== timer) return;
        log.warn({ err: error, uid }, 'Could not update a pod');
        plan(uid, 1000, step);
      });
    }, afterMs);
    timers.set(uid, timer);
  };

  const onPut = (pod: Pod): void => {
    const { uid = '', deletionTimestamp } = pod.metadata ?? {};
    const phase = pod.status?.phase;
    const finished = phase === 'Succeeded' || phase === 'Failed';
    cancel(uid);
    if (deletionTimestamp && finished) {
      const body = { gracePeriodSeconds: 0, preconditions: { uid } };
      plan(uid, 0, () => client.send({ method: 'DELETE', path: podPath(pod), body }));
    } else if (deletionTimestamp) {
      plan(uid, 0, () => setPhase(client, pod, 'Failed'));
    } else if (phase === 'Pending') {
      plan(uid, 0, () => setPhase(client, pod, 'Running'));
    } else if (!finished) {
      const end = plannedEnd(pod, defaultSeconds);
      if (end) plan(uid, end.afterMs, () => setPhase(client, pod, end.phase));
    }
  };

  const watcher = new Watcher<Pod>({
    client,
    log,
    path: resourcePath('v1/pods'),
    query: { fieldSelector: `spec.nodeName=${name}` },
    onPut,
    onRemove: ({ uid }) => cancel(uid),
  });
  workspace.onClose(() => {
    watcher.stop();
    for (const uid of timers.keys()) cancel(uid);
  });
  await watcher.start();
}

function plannedEnd(pod: Pod, defaultSeconds: number): { afterMs: number; phase: 'Succeeded' | 'Failed' } | undefined {
  const [container] = pod.spec?.containers ?? [];
  const command = [...(container?.command ?? []), ...(container?.args ?? [])].join(' ');
  const asked = /\bsleep +(\d+(?:\.\d+)?|infinity)/.exec(command)?.[1];
  const runMs = 1000 * (asked === 'infinity' ? Infinity : Number(asked ?? defaultSeconds));
  if (pod.spec?.restartPolicy === 'Always' || runMs > longestTimerMs) return undefined;
  const startedAt = pod.status?.containerStatuses?.[0]?.state?.running?.startedAt;
  const elapsedMs = startedAt ? Date.now() - Date.parse(startedAt) : 0;
  return { afterMs: Math.max(0, runMs - elapsedMs), phase: /\bexit +[1-9]/.test(command) ? 'Failed' : 'Succeeded' };
}
