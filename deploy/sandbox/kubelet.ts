import { pino } from 'pino';
import { include } from '../../policies/collections.ts';
import type { KubeNode, Pod } from '../../policies/kubernetes.ts';
import type { KubeClient } from '../../server/kube/client.ts';
import { hasCode } from '../../server/kube/errors.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { Watcher } from '../../server/kube/watcher.ts';
import type { ControlPlane } from './control-plane.ts';
import { gpuServer, nodePath, ready, setReachable } from './nodes.ts';
import { podPath } from './pods.ts';

export interface KubeletOptions {
  /** How long a pod runs if its command has no `sleep N`. Default 10. With Infinity, the caller ends pods. */
  defaultSeconds?: number;
}

export interface Kubelet {
  /** Ends a running pod's process. The pod fails if its restartPolicy is Never. Otherwise its container restarts. */
  failPod(pod: Pod, exitCode?: number): Promise<void>;
  /** Makes a node unreachable. Its pods are no longer Ready, and stay as they are: one that is deleted hangs. */
  killNode(name: string): Promise<void>;
  reviveNode(name: string): Promise<void>;
}

type PodStatus = NonNullable<Pod['status']>;

/** When a container's process ends, in epoch milliseconds, and how. */
interface Exit {
  at: number;
  code: number;
}

const longestTimerMs = 2 ** 31 - 1;
/** Stands for CrashLoopBackOff, so that a container which fails at once does not flood the API server. */
const shortestRestartMs = 1000;
const terminatedCode = 143;
const killedCode = 137;

/**
 * Writes the status that a kubelet would, for every node without the label `kubelet=none`. It runs no container:
 * it reads `sleep N`, `exit N` and `trap '...' TERM` from the command. A pod with restartPolicy Always runs until it
 * is deleted, or until its `activeDeadlineSeconds` have passed.
 */
export async function startKubelet(
  { client, workspace }: ControlPlane,
  options: KubeletOptions = {},
): Promise<Kubelet> {
  const { defaultSeconds = 10 } = options;
  const log = pino(pino.destination({ dest: workspace.path('kubelet.log'), sync: true }));
  /** Each object's next step, by UID. The change that a step makes comes back by watch and plans the one after. */
  const timers = new Map<string, NodeJS.Timeout>();
  const cancel = (uid: string): void => {
    clearTimeout(timers.get(uid));
    timers.delete(uid);
  };
  const plan = (uid: string, afterMs: number, step: () => Promise<unknown>): void => {
    if (afterMs > longestTimerMs) return;
    const timer = setTimeout(
      () => {
        step().catch((error: unknown) => {
          // After a conflict, the newer version is on its way.
          if (hasCode(error, 404, 409) || timers.get(uid) !== timer) return;
          log.warn({ err: error, uid }, 'Could not update a status');
          plan(uid, 1000, step);
        });
      },
      Math.max(0, afterMs),
    );
    timers.set(uid, timer);
  };

  const served = new Set<string>();
  const dead = new Set<string>();
  const bound = new Map<string, Pod>();
  /** When each deleted pod got its SIGTERM, by UID. */
  const deletedAt = new Map<string, number>();
  const podsOn = (node: string): Pod[] => [...bound.values()].filter(({ spec }) => spec?.nodeName === node);

  const servePod = (pod: Pod): void => {
    const { uid = '', deletionTimestamp } = pod.metadata ?? {};
    const node = pod.spec?.nodeName ?? '';
    bound.set(uid, pod);
    cancel(uid);
    if (!served.has(node) || dead.has(node)) return;
    if (deletionTimestamp && !deletedAt.has(uid)) deletedAt.set(uid, Date.now());
    if (pod.status?.phase !== 'Succeeded' && pod.status?.phase !== 'Failed') {
      const { at, status } = nextStatus(pod, defaultSeconds, deletedAt.get(uid));
      plan(uid, at - Date.now(), () => writeStatus(client, pod, status()));
    } else if (deletionTimestamp) {
      const body = { gracePeriodSeconds: 0, preconditions: { uid } };
      plan(uid, 0, () => client.send({ method: 'DELETE', path: podPath(pod), body }));
    }
  };

  const setServed = (name: string, isServed: boolean): void => {
    if (served.has(name) === isServed) return;
    include(served, name, isServed);
    podsOn(name).forEach(servePod);
  };
  const serveNode = ({ metadata: { name = '', uid = '' } = {}, status }: KubeNode): void => {
    setServed(name, true);
    cancel(uid);
    if (status?.conditions?.some(({ type }) => type === 'Ready')) return;
    const capacity = { ...gpuServer, ...status?.capacity };
    const first = { capacity, allocatable: { ...capacity, ...status?.allocatable }, conditions: [ready] };
    plan(uid, 0, () => client.mergePatch(nodePath(name, 'status'), { status: first }));
  };

  const watchers = [
    new Watcher<KubeNode>({
      client,
      log,
      path: nodePath(),
      query: { labelSelector: 'kubelet!=none' },
      onPut: serveNode,
      onRemove: ({ name }) => setServed(name, false),
    }),
    new Watcher<Pod>({
      client,
      log,
      path: resourcePath('v1/pods'),
      query: { fieldSelector: 'spec.nodeName!=' },
      onPut: servePod,
      onRemove: ({ uid }) => {
        bound.delete(uid);
        deletedAt.delete(uid);
        cancel(uid);
      },
    }),
  ];
  workspace.onClose(() => {
    for (const watcher of watchers) watcher.stop();
    for (const uid of timers.keys()) cancel(uid);
  });
  await Promise.all(watchers.map((watcher) => watcher.start()));

  const setDead = async (name: string, isDead: boolean): Promise<void> => {
    include(dead, name, isDead);
    podsOn(name).forEach(servePod);
    await setReachable(client, name, !isDead);
    const pods = await client.list<Pod>(resourcePath('v1/pods'), { fieldSelector: `spec.nodeName=${name}` });
    await Promise.all(pods.map((pod) => changeIfRunning(client, pod, () => ({ conditions: readiness(!isDead) }))));
  };
  return {
    async failPod(pod, exitCode = 1) {
      if (!(await changeIfRunning(client, pod, (current) => afterExit(current, exitCode))))
        throw new Error(`Pod ${pod.metadata?.name ?? ''} is not running.`);
    },
    killNode: (name) => setDead(name, true),
    reviveNode: (name) => setDead(name, false),
  };
}

/** What becomes of an unfinished pod if nothing else happens to it, and when. That may be at Infinity. */
function nextStatus(pod: Pod, defaultSeconds: number, deletedAt = Infinity): { at: number; status: () => PodStatus } {
  if (pod.status?.phase === 'Pending')
    return { at: 0, status: () => (deletedAt < Infinity ? ended(pod, killedCode) : running(pod, 0)) };

  const { main, onTerm } = scriptOf(pod);
  const ownExit = exitOf(pod, main, defaultSeconds);
  const deadline = deadlineOf(pod);
  const signalledAt = Math.min(deletedAt, deadline);
  if (deletedAt === Infinity && ownExit.at <= deadline)
    return { at: ownExit.at, status: () => afterExit(pod, ownExit.code) };

  const graceSeconds = pod.metadata?.deletionGracePeriodSeconds ?? pod.spec?.terminationGracePeriodSeconds ?? 30;
  const killedAt = signalledAt + 1000 * graceSeconds;
  const code = onTerm === undefined ? terminatedCode : exitCodeIn(onTerm);
  // A handler that does not exit lets the command go on.
  const willing = code === undefined ? ownExit : { at: signalledAt + 1000 * (sleepIn(onTerm ?? '') ?? 0), code };
  const exit = willing.at <= killedAt ? willing : { at: killedAt, code: killedCode };
  const overdue = deadline <= exit.at ? { phase: 'Failed', reason: 'DeadlineExceeded' } : {};
  return { at: exit.at, status: () => ({ ...ended(pod, exit.code), ...overdue }) };
}

/** The first container's command, apart from its handler for SIGTERM. */
function scriptOf({ spec }: Pod): { main: string; onTerm?: string } {
  const [container] = spec?.containers ?? [];
  const command = [...(container?.command ?? []), ...(container?.args ?? [])].join(' ');
  const trap = /\btrap +(['"])(.*?)\1(?: +\w+)*? +(?:SIG)?TERM\b/s.exec(command);
  return trap ? { main: command.replace(trap[0], ''), onTerm: trap[2] } : { main: command };
}

function sleepIn(script: string): number | undefined {
  const seconds = /\bsleep +(\d+(?:\.\d+)?|infinity)/.exec(script)?.[1];
  return seconds === undefined ? undefined : Number(seconds.replace('infinity', 'Infinity'));
}

function exitCodeIn(script: string): number | undefined {
  const code = /\bexit +(\d+)/.exec(script)?.[1];
  return code === undefined ? undefined : Number(code);
}

function exitOf(pod: Pod, script: string, defaultSeconds: number): Exit {
  const code = exitCodeIn(script) ?? 0;
  if (pod.spec?.restartPolicy === 'Always') return { at: Infinity, code };
  const startedAt = pod.status?.containerStatuses?.[0]?.state?.running?.startedAt;
  const runMs = Math.max(1000 * (sleepIn(script) ?? defaultSeconds), restarts(pod, code) ? shortestRestartMs : 0);
  return { at: (startedAt ? Date.parse(startedAt) : Date.now()) + runMs, code };
}

function deadlineOf({ spec, status }: Pod): number {
  if (spec?.activeDeadlineSeconds === undefined || !status?.startTime) return Infinity;
  return Date.parse(status.startTime) + 1000 * spec.activeDeadlineSeconds;
}

function restarts({ metadata, spec }: Pod, exitCode: number): boolean {
  if (metadata?.deletionTimestamp) return false;
  return spec?.restartPolicy === 'Always' || (spec?.restartPolicy === 'OnFailure' && exitCode !== 0);
}

const restartsOf = ({ status }: Pod): number => status?.containerStatuses?.[0]?.restartCount ?? 0;

const afterExit = (pod: Pod, exitCode: number): PodStatus =>
  restarts(pod, exitCode) ? running(pod, restartsOf(pod) + 1) : ended(pod, exitCode);

const readiness = (isReady: boolean): PodStatus['conditions'] => [
  { type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime: new Date().toISOString() },
];

function running(pod: Pod, restartCount: number): PodStatus {
  const now = new Date().toISOString();
  const container = { imageID: '', ready: true, restartCount, state: { running: { startedAt: now } } };
  return {
    phase: 'Running',
    startTime: pod.status?.startTime ?? now,
    conditions: readiness(true),
    containerStatuses: pod.spec?.containers.map(({ name, image = '' }) => ({ name, image, ...container })),
  };
}

function ended(pod: Pod, exitCode: number): PodStatus {
  const terminated = { exitCode, reason: exitCode === 0 ? 'Completed' : 'Error', finishedAt: new Date().toISOString() };
  const container = { imageID: '', ready: false, restartCount: restartsOf(pod), state: { terminated } };
  return {
    phase: exitCode === 0 ? 'Succeeded' : 'Failed',
    conditions: readiness(false),
    containerStatuses: pod.spec?.containers.map(({ name, image = '' }) => ({ name, image, ...container })),
  };
}

/** Gives 409 if the pod has changed. A strategic merge keeps the conditions of others, such as DisruptionTarget. */
function writeStatus(client: KubeClient, pod: Pod, status: PodStatus): Promise<void> {
  const body = { metadata: { resourceVersion: pod.metadata?.resourceVersion }, status };
  const contentType = 'application/strategic-merge-patch+json';
  return client.send({ method: 'PATCH', path: podPath(pod, 'status'), body, contentType });
}

/** Writes over the pod's latest version, and returns whether that was running. */
async function changeIfRunning(client: KubeClient, pod: Pod, change: (current: Pod) => PodStatus): Promise<boolean> {
  for (;;) {
    const current = await client.find<Pod>(podPath(pod));
    if (current?.status?.phase !== 'Running' || current.metadata?.uid !== pod.metadata?.uid) return false;
    try {
      await writeStatus(client, current, change(current));
      return true;
    } catch (error) {
      if (!hasCode(error, 404, 409)) throw error;
    }
  }
}
