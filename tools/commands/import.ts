import { importKueue, type Imported } from '../kueue/convert.ts';
import { KUEUE_CONFIGMAP } from '../kueue/devices.ts';
import { objectsIn, type Found } from '../kueue/documents.ts';
import { KUEUE_GROUP, KUEUE_VERSIONS, SPECS } from '../kueue/schema.ts';
import { LIMITS } from '../../policies/limits.ts';
import { withClient, type KubeClient } from '../../server/kube/client.ts';
import { hasCode } from '../../server/kube/errors.ts';
import type { ClusterChoice } from '../../server/kube/kubeconfig.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { ifAllowed } from './cluster/rights.ts';
import { nameOfFile, readInput } from './terminal/input.ts';
import { plain, print, printNotes } from './terminal/output.ts';
import { refuseToOverwrite } from './terminal/overwrite.ts';
import { save } from './terminal/save.ts';

export interface ImportOptions extends ClusterChoice {
  out?: string;
}

/** The import does without these, and has a note for each queue or flavor that needs one. */
const OPTIONAL_KINDS = ['AdmissionCheck', 'ProvisioningRequestConfig', 'Topology'];

/** The objects of one kind, in the newest version that the cluster serves. */
async function listKind(client: KubeClient, kind: string): Promise<Found[]> {
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie').replace(/s$/, 'se')}s`;
  for (const version of KUEUE_VERSIONS) {
    try {
      const items = await client.list<Found['object']>(resourcePath(`${KUEUE_GROUP}/${version}/${plural}`));
      return items.map((object) => ({ source: client.server, object }));
    } catch (error) {
      if (!hasCode(error, 404) && !(OPTIONAL_KINDS.includes(kind) && hasCode(error, 403))) throw error;
    }
  }
  return [];
}

async function findConfiguration(client: KubeClient): Promise<Found[]> {
  const object = await client.find<Found['object']>(resourcePath('v1/configmaps', KUEUE_CONFIGMAP));
  return object ? [{ source: client.server, object }] : [];
}

async function fromCluster(choice: ClusterChoice): Promise<Imported> {
  return withClient(choice, async (client) => {
    const [workloads, configuration, ...found] = await Promise.all([
      ifAllowed(listKind(client, 'Workload')),
      ifAllowed(findConfiguration(client)),
      ...Object.keys(SPECS).map((kind) => listKind(client, kind)),
    ]);
    const all = [...found.flat(), ...(workloads ?? []), ...(configuration ?? [])];
    const { policy, notes } = importKueue(all, `the cluster at ${client.server}`);
    const unseen = [
      ...(workloads ? [] : ['Input: you may not list Workloads, so kinds that podgate would not queue are not named.']),
      ...(configuration ? [] : ["Input: you may not read Kueue's ConfigMap, so no device class is carried over."]),
    ];
    return { policy, notes: [...unseen, ...notes] };
  });
}

async function fromFiles(files: readonly string[]): Promise<Imported> {
  const found: Found[][] = [];
  for (const file of files) found.push(objectsIn(await readInput(file, 'Name YAML or JSON files.'), nameOfFile(file)));
  return importKueue(found.flat(), files.map(nameOfFile).join(', '));
}

/** Changes nothing in the cluster, and writes nothing unless the whole policy is valid. */
export async function importFromKueue(files: readonly string[], options: ImportOptions): Promise<void> {
  refuseToOverwrite('--out', options.out, files);
  const { policy, notes } = await (files.length > 0 ? fromFiles(files) : fromCluster(options));
  const comments = notes.map((note) => `# ${plain(note)}\n`).join('');
  // Comments count towards a policy's size.
  const text = Buffer.byteLength(comments + policy) <= LIMITS.policyBytes ? comments + policy : policy;
  if (options.out !== undefined) await save(options.out, text);
  else print({ data: {}, lines: text.trimEnd().split('\n'), complete: true }, { output: 'text' });
  printNotes(notes);
}
