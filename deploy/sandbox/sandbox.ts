import { dirname, join } from 'node:path';
import { bringUp } from './bring-up.ts';
import { podgateNamespace } from './chart.ts';
import { runInForeground } from './foreground.ts';
import { packageRoot } from './package-root.ts';
import { kubernetes } from './programs/catalog.ts';
import { ProgramFinder } from './programs/finder.ts';

const quoted = (text: string): string => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

await runInForeground(async (workspace) => {
  const kubectl = await new ProgramFinder(workspace).find(kubernetes('kubectl'));
  const { plane, podgate } = await bringUp(workspace, { controllerManager: true });
  console.log(`
The sandbox is up. In another terminal:

export KUBECONFIG=${quoted(plane.kubeconfig)}
export PATH=${quoted(dirname(kubectl))}:"$PATH"

kubectl create --filename ${quoted(join(packageRoot, 'deploy', 'examples', 'job.yaml'))}
kubectl get pods --watch
kubectl --namespace ${podgateNamespace} edit configmap podgate-policy
tail -f ${quoted(workspace.path('podgate.log'))}

To see the queues in a browser, run this and open the address that it prints:

node ${quoted(join(packageRoot, 'dist', 'server', 'main.js'))} ui

No container runs: a pod lasts as long as the "sleep N" in its command, or else 10 s.
Ctrl-C stops the sandbox and deletes its data.`);
  const ended = await Promise.race(podgate.replicas.map(({ process }) => process.exited.then(() => process)));
  throw ended.failure('ended while serving as podgate');
});
