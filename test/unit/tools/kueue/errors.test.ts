import { expect, test } from 'vitest';
import { importKueue } from '../../../../tools/kueue/convert.ts';
import { objectsIn } from '../../../../tools/kueue/documents.ts';

const object = (kind, name, spec = {}) => ({ apiVersion: 'kueue.x-k8s.io/v1beta1', kind, metadata: { name }, spec });
const queue = (name, names) =>
  object('ClusterQueue', name, {
    namespaceSelector: {},
    resourceGroups: [{ flavors: [{ name: 'any', resources: names.map((each) => ({ name: each, nominalQuota: 1 })) }] }],
  });
const many = (make) => Array.from({ length: 46 }, (_, i) => make(i));

function errorOf(...objects) {
  try {
    importKueue(objectsIn(JSON.stringify([object('ResourceFlavor', 'any'), ...objects]), 'in.yaml'), 'in.yaml');
  } catch (error) {
    return error.message;
  }
  return '';
}

test.each([
  [
    'one ClusterQueue',
    [
      queue(
        'q',
        many((i) => `licence-${i}`),
      ),
    ],
    /ClusterQueue "q": .* 46 of its .* and 41 more/,
  ],
  ['46 ClusterQueues', many((i) => queue(`q${i}`, [`licence-${i}`])), /ClusterQueue "q0": .* and 42 more too/],
])('46 resource names with no domain in %s make a short error that gives its remedy once', (_, queues, cause) => {
  const message = errorOf(...queues);
  expect(message).toMatch(cause);
  expect(message.match(/full name such as/g)).toHaveLength(1);
  expect(message.length).toBeLessThan(400);
});

test('many faults of another kind make an error that fits on a screen too', () => {
  const message = errorOf(
    queue(
      'q',
      many((i) => `example.com/no good ${i}`),
    ),
  );
  expect(message).toContain('there are more errors');
  expect(message.length).toBeLessThan(1600);
});
