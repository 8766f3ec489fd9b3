import { randomUUID } from 'node:crypto';

/** A record of a gang that succeeded, a second after the one before. */
export function runNumbered(i: number) {
  const time = (seconds) => new Date(Date.UTC(2030, 0) + seconds * 1000).toISOString();
  return {
    ...{ id: `${i}`, group: `${i}`, kind: 'Job', name: randomUUID(), namespace: 'team', queue: 'q', user: 'ada' },
    ...{ pods: 4, priority: 0, nodes: [0, 1, 2, 3].map((n) => `node-${(7 * i + n) % 500}`) },
    ...{ resources: { cpu: '32' }, hours: { cpu: i / 7 }, outcome: 'Succeeded' },
    ...{ submittedAt: time(i - 9), startedAt: time(i), endedAt: time(i + 1) },
  };
}
