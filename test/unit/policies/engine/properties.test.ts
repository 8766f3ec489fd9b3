import { expect, test } from 'vitest';
import { checkProperty } from '../../../support/model/properties.ts';

// After every step of each history: nothing is over quota, a fresh engine and the model agree on usage, every reason is
// true, and deciding everything again changes nothing. `make soak` runs the same properties on fresh seeds.

test.each([
  [
    'order',
    'on any tree, the engine releases what a naive model does',
    50,
    ['owned', 'borrowed', 'flavored', 'BehindEarlierWork'],
  ],
  [
    'victims',
    'every victim is allowed by a rule and needed, and evictions stop',
    60,
    ['lowerPriority', 'reclaim', 'fairShare', 'lowerPriorityBorrowers', 'needed'],
  ],
  [
    'wide',
    'rollouts, reserves, budgets, edits and failovers break nothing',
    70,
    ['surged', 'reserved', 'RolloutBlocked', 'UnknownQueue', 'AwaitingVictims'],
  ],
  [
    'placement',
    'no node is overbooked, no group half placed, and all that can run does in the end',
    80,
    ['NoRoom', 'NoSuchNodes', 'BlockedByServices', 'AwaitingVictims'],
  ],
  ['backfillKeepsEstimates', 'backfill never delays an overdue group beyond its estimate', 80, ['passed', 'promised']],
  ['estimatesHold', 'with no later arrivals, work starts by its estimate', 40, ['estimated', 'unlimited']],
  ['historyOnlyOrders', 'a lost or wrong history changes order only', 40, ['UserLimit', 'QuotaFull']],
  [
    'claimsAndCapacity',
    'shared claims and the autoscaler take nothing past its quota',
    50,
    ['AwaitingCapacity', 'QuotaFull'],
  ],
  [
    'interruptions',
    'interrupted work comes back whole, uncounted and in its place, and nothing is kept in vain',
    100,
    [
      ...['lowerPriority', 'recovery', 'pinLost', 'runLimit', 'fail', 'resume', 'reprieve', 'broken', 'Recovering'],
      ...['Held', 'kept', 'cameBack', 'behindInterrupted', 'lostWrite', 'failover', 'restart'],
    ],
  ],
  [
    'parkedWork',
    'parked work has a reason, evicts only through its pods, keeps to its `after`, and runs in the end',
    100,
    ['unpark', 'annotate', 'missingPods', 'evict', 'QuotaFull', 'NoRoom', 'AwaitingWork', 'DependencyFailed', 'Held'],
  ],
  ['nothingKeptInVain', 'nothing stays idle for a group that then does not use it', 40, ['BlockedByServices']],
  ['overdueWorkRuns', 'overdue work runs amid growing groups, light users and nodes that churn', 25, ['waited']],
  ['pausesHold', 'a release in doubt is not sent in a pause', 40, ['inDoubt']],
  ['cutShortGangsFinish', 'a gang that was cut short is finished, whatever the clocks say', 40, ['skewed', 'level']],
  ['noRingOfWaits', 'queues do not wait for each other while the quota is idle', 500, ['gaveWay']],
  ['boundedWait', 'amid any streams of work that ends, a group that can fit runs', 200, ['waited']],
])(
  '%s: %s',
  (name, _, runs, mustOccur) => {
    const seen = checkProperty(name, { seed: 4, numRuns: runs });
    for (const what of mustOccur) expect(seen[what], what).toBeGreaterThan(3);
  },
  300_000,
);
