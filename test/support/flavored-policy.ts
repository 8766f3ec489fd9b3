const flavors = ['a', 'b', 'c'];

/** A root and its leaves `team-N`, each with three resources in three flavors. No anchor shortens the text. */
export function flavoredPolicy(queues: number, namespace: string, edition = 0) {
  const quota = (n) => `{cpu: ${10 + (n % 89)},memory: ${1 + (n % 311)}Gi,nvidia.com/gpu: ${n % 9}}`;
  const leaf = (_, index) => {
    const quotas = flavors.map((name, turn) => `{name: ${name},quota: ${quota(3 * index + turn + edition)}}`);
    return `  team-${index}: {parent: root,namespaces: [${namespace}],flavors: [${quotas.join()}]}\n`;
  };
  const labels = flavors.map((name) => `${name}: {nodeLabels: {type: ${name}}}`);
  return `version: 1\nflavors: {${labels.join()}}\nqueues:\n  root: {}\n${Array.from({ length: queues - 1 }, leaf).join('')}`;
}
