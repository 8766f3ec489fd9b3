import { setTimeout as sleep } from 'node:timers/promises';
import { materialOf, NEXT_STEP_AT, ROTATE, SECRET_NAME } from '../../server/certs/secret.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace } from './cluster.ts';
import { isEviction, isPodWatch, isRelease } from './relay.ts';

const leaseMs = 15_000;

/** A queue of one CPU that is paused, except while a successor's view is stale. */
export const baitQueue = 'bait';
/** Its pods never run. With more than a page of them, a successor does not list, and relies on its mark. */
export const crowdQueue = 'crowd';
export const withBait = (policy, paused = true) => ({
  ...policy,
  queues: {
    ...policy.queues,
    [baitQueue]: { namespaces: [baitQueue], quota: { cpu: 1 }, paused },
    [crowdQueue]: { namespaces: [baitQueue], quota: { cpu: 0 }, paused: true },
  },
});

export const leads = ({ replica }) =>
  replica.logs.findLast(({ msg }) => msg?.endsWith(' the leader'))?.msg === 'Became the leader';

const during = (fault, when?) =>
  async function ({ relay, ms }) {
    const { end } = relay.inject(fault, when);
    relay.cut();
    await sleep(ms);
    end();
  };

const ending = (signal) =>
  async function ({ replica, restart }) {
    replica.process.signal(signal);
    await replica.process.exited;
    await restart();
  };

async function freeze({ process }, ms) {
  process.signal('SIGSTOP');
  await sleep(ms);
  process.signal('SIGCONT');
}

/**
 * The followers' pod watches stand still while the leader gives the bait queue's one CPU to a pod that they have not
 * seen, and ends. Its successor sees an idle queue with a pod waiting, and goes over quota if it trusts that view.
 */
const staleSuccessor = (signal) =>
  async function ({ cluster, assigned, workload, policy, setPolicy, wait, ms, serial }) {
    const leader = await wait(() => assigned.find(leads), 'a leader');
    const followers = assigned.filter((seat) => seat !== leader);
    const [seen, unseen] = [`seen-${serial}`, `unseen-${serial}`];
    const seenRuns = await workload.addExtra(seen, baitQueue, 0);
    // A replica that is getting over the last fault may find the bait in a list, so it changes until each watch shows it.
    await wait(async () => {
      if (assigned.every(({ relay }) => relay.hasCarried(`"${seen}"`))) return true;
      const path = resourcePath('v1/pods', { namespace: baitQueue, name: seen });
      await workload.insist(() =>
        cluster.client.mergePatch(path, { metadata: { annotations: { nudged: `${Date.now()}` } } }),
      );
      return false;
    }, 'every replica to see the bait');
    const catchUps = followers.map(({ relay }) => relay.lagPodWatches());
    const unseenRuns = await workload.addExtra(unseen, baitQueue, 1);
    await wait(() => leader.relay.hasCarried(`"${unseen}"`), 'the leader to see the pod that goes first');
    await setPolicy(withBait(policy, false));
    await wait(() => unseenRuns() || seenRuns(), 'a release in the bait queue');

    leader.replica.process.signal(signal);
    await leader.replica.process.exited;
    await wait(() => followers.some(leads), 'a successor');
    await sleep(ms);
    for (const catchUp of catchUps) catchUp();
    await Promise.all([leader.restart(), workload.removeExtra(unseen, baitQueue)]);
    await wait(seenRuns, 'the successor to release the bait');
    await Promise.all([workload.removeExtra(seen, baitQueue), setPolicy(withBait(policy))]);
  };

/** Takes the CA through every step of a rotation, with the waits between them cut short. */
async function rotatedCertificate({ cluster: { client }, wait, ms }) {
  const path = resourcePath('v1/secrets', { namespace: podgateNamespace, name: SECRET_NAME });
  const stored = async () => materialOf(await client.get(path));
  const annotate = (annotations) => client.mergePatch(path, { metadata: { annotations } });
  const hurry = () => annotate({ [NEXT_STEP_AT]: new Date(Date.now() + ms / 2).toISOString() });
  const { cert } = await stored();
  await annotate({ [ROTATE]: 'now' });
  await wait(async () => (await stored()).nextStepAt, 'both CAs to be trusted');
  await hurry();
  await wait(async () => (await stored()).cert !== cert, 'a new certificate');
  await hurry();
  await wait(async () => !(await stored()).nextStepAt, 'the old CA to be dropped');
}

/** Lowers the quotas by a quarter, turns each queue's fairness between users over, and adds a queue. */
function edited({ queues, ...settings }) {
  const lower = ([resource, amount]) => [resource, typeof amount === 'number' ? Math.ceil(0.75 * amount) : amount];
  const changed = Object.entries(queues).map(([name, { quota, users, ...fields }]) => [
    name,
    {
      ...fields,
      quota: quota && Object.fromEntries(Object.entries(quota).map(lower)),
      users: users && { ...users, fair: !users.fair },
    },
  ]);
  return { ...settings, queues: { ...Object.fromEntries(changed), passing: { namespaces: ['passing'] } } };
}

/**
 * Each strikes one replica, its relay or the whole cluster. Those that last do so for `ms`.
 */
export const faults = {
  SIGKILL: ending('SIGKILL'),
  staleAfterSIGTERM: staleSuccessor('SIGTERM'),
  staleAfterSIGKILL: staleSuccessor('SIGKILL'),
  shortPause: ({ replica, ms }) => freeze(replica, Math.min(ms, leaseMs / 2)),
  longPause: ({ replica, ms }) => freeze(replica, leaseMs + ms),
  async slowWatch({ relay, ms }) {
    const catchUp = relay.lagPodWatches(ms / 3);
    await sleep(ms);
    catchUp();
  },
  async policyEdit({ policy, setPolicy, ms }) {
    await setPolicy(edited(policy));
    await sleep(ms);
    await setPolicy(policy);
  },
  SIGTERM: ending('SIGTERM'),
  async lostNodes({ nodes, loseNode, ms }) {
    await Promise.all(nodes.filter((_, index) => index % 3 === 0).map((node) => loseNode(node, ms)));
  },
  rotatedCertificate,
  async apiServerRestart({ cluster }) {
    await cluster.plane.apiServer.stop();
    await cluster.plane.apiServer.start();
  },
  droppedWatch: during('reset', isPodWatch),
  resets: during('reset'),
  429: during({ code: 429, retryAfter: 1 }),
  503: during({ code: 503 }),
  lostReplies: during('lostReply', (call) => isRelease(call) || isEviction(call)),
  410({ relay }) {
    relay.inject('expired', isPodWatch, 1);
    relay.cut();
  },
  async silence({ relay, ms }) {
    const { end } = relay.inject('silence');
    relay.stallWatches();
    await sleep(ms);
    end();
    relay.cut();
  },
  repeatedEvents: ({ relay }) => relay.repeatEvents(),
  rotatedToken: ({ relay }) => relay.rotateToken(),
};

export type FaultName = keyof typeof faults;
