import { setTimeout as sleep } from 'node:timers/promises';
import { isEviction, isPodWatch, isRelease } from './relay.ts';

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

/** Each strikes one replica or its relay. Those that last do so for `ms`. */
export const faults = {
  SIGKILL: ending('SIGKILL'),
  SIGTERM: ending('SIGTERM'),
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
  async apiServerRestart({ cluster }) {
    await cluster.plane.stopApiServer();
    await cluster.plane.startApiServer();
  },
};

export type FaultName = keyof typeof faults;
