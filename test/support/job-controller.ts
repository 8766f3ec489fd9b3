import type { ControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { kubernetes } from '../../deploy/sandbox/programs/catalog.ts';
import { ProgramFinder } from '../../deploy/sandbox/programs/finder.ts';

/** Starts the Job controller alone, so that nothing collects the pods of an owner or a node that does not exist. */
export async function startJobController({ workspace, version, kubeconfig }: ControlPlane) {
  const program = await new ProgramFinder(workspace).find(kubernetes('kube-controller-manager', version));
  const flags = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0', '--controllers=job'];
  flags.push('--kube-api-qps=200', '--kube-api-burst=400');
  workspace.start(program, flags, { logFile: workspace.path('job-controller.log') });
}
